"""InferenceService, as the gateway serves it."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable
from contextlib import aclosing
from functools import partial
from typing import Any

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.learning.model import Model
from lumipiv.options import Options
from lumipiv.results import VECTOR_BYTES, Grid
from lumipiv.shots import Shot
from lumipiv.v1.inference_pb2 import MeasureRequest, MeasureResponse, StreamRequest, StreamResponse
from lumipiv.wire.inference import (
    MOST_MESSAGE_BYTES,
    Setup,
    check_shot,
    decode_rows,
    decode_shots,
    encode_rows,
    grid_message,
)
from lumipiv.wire.status import Code, Refusal
from lumipiv_services.dispatch.flow import Flow, Piece
from lumipiv_services.dispatch.pool import Pool
from lumipiv_services.gateway.board import Board, View
from lumipiv_services.gateway.metrics import Metrics
from lumipiv_services.jobs.models import ModelStore

MOST_STREAMS = 64


class InferenceServicer:
    def __init__(self, pool: Pool, board: Board, metrics: Metrics, draining: asyncio.Event, models: ModelStore) -> None:
        self._models = models
        self._pool, self._board, self._metrics, self._draining = pool, board, metrics, draining
        self._flows: set[Flow] = set()
        self._streams = 0
        metrics.queued.set_function(lambda: sum(flow.held for flow in list(self._flows)))
        metrics.streams.set_function(lambda: self._streams)

    async def Measure(self, request: MeasureRequest, context: Any) -> MeasureResponse:
        setup = await self._setup(request)
        if setup.live:
            raise LumipivError("live is for streams")
        shots = _shots(request, None)
        check_shot(shots[0], None)
        if len(shots) * math.prod(setup.fit(shots[0].pixels.shape[-2:]).shape) * VECTOR_BYTES > MOST_MESSAGE_BYTES:
            raise Refusal("the fields would be larger than a message. Use Stream", Code.RESOURCE_EXHAUSTED)

        async def message() -> AsyncIterator[list[Shot]]:
            yield shots

        flow = Flow(self._pool, setup)
        async with aclosing(self._run(flow, message(), asyncio.Event())) as running:
            pieces = [piece async for piece in running]
        fields = [one.arrow_ipc for piece in pieces for one in piece.measured.fields]
        if not fields:
            raise LumipivError("no two of the frames make a pair")
        response = MeasureResponse(grid=grid_message(flow.grid), unpaired=[n for one in pieces for n in one.unpaired])
        joined = fields[0] if len(fields) == 1 else encode_rows([row for data in fields for row in decode_rows(data)])
        response.fields.arrow_ipc = joined
        response.MergeFrom(MeasureResponse(**_naming(setup.options.model)))
        return response

    async def _setup(self, request: MeasureRequest | StreamRequest) -> Setup:
        """The call keeps this model to its end, whatever is published meanwhile."""
        told = request.setup.options
        model = await asyncio.to_thread(self._models.load, told.model) if told.HasField("model") else None
        return Setup.read(request.setup, model)

    async def Stream(self, requests: AsyncIterator[StreamRequest], context: Any) -> None:
        if self._streams >= MOST_STREAMS:
            raise Refusal(f"the gateway has its limit of {MOST_STREAMS} open streams", Code.RESOURCE_EXHAUSTED)
        self._streams += 1
        try:
            await context.send_initial_metadata([("lumipiv-stream", "open")])
            if (first := await self._unless_draining(anext(requests, None))) is not None:
                await self._stream(Flow(self._pool, await self._setup(first)), _messages(first, requests), context)
        finally:
            self._streams -= 1

    async def _unless_draining(self, reading: Awaitable[StreamRequest | None]) -> StreamRequest | None:
        read, stop = asyncio.ensure_future(reading), asyncio.ensure_future(self._draining.wait())
        try:
            await asyncio.wait([read, stop], return_when=asyncio.FIRST_COMPLETED)
            if not read.done():
                raise Refusal("the server is shutting down", Code.UNAVAILABLE)
            return read.result()
        finally:
            read.cancel()
            stop.cancel()

    async def _stream(self, flow: Flow, messages: AsyncIterator[list[Shot]], context: Any) -> None:
        card = self._board.open(flow.setup.name, live=flow.setup.live)
        grid, naming = None, _naming(flow.setup.options.model)
        try:
            async with aclosing(self._run(flow, messages, self._draining)) as pieces:
                async for piece in pieces:
                    grid = grid or grid_message(flow.grid)
                    responses = [StreamResponse(grid=grid, fields=one, **naming) for one in piece.measured.fields]
                    responses = responses or [StreamResponse()]
                    responses[-1].skipped.extend(piece.skipped)
                    responses[-1].unpaired.extend(piece.unpaired)
                    for response in responses:
                        await context.write(response)
                    card.skipped, card.waiting = card.skipped + len(piece.skipped), flow.held - len(piece.pairs)
                    if piece.pairs:
                        failed, latency = piece.measured.failed, time.monotonic() - piece.pairs[0].since
                        card.deliver(
                            len(piece.pairs), failed, latency, partial(_view, flow.grid, flow.setup.options, piece)
                        )
        finally:
            self._board.close(card)

    async def _run(
        self, flow: Flow, messages: AsyncIterator[list[Shot]], stop: asyncio.Event
    ) -> AsyncGenerator[Piece, None]:
        self._flows.add(flow)
        try:
            async with aclosing(flow.run(messages, stop)) as pieces:
                async for piece in pieces:
                    yield piece
                    self._count(piece)
        finally:
            self._flows.remove(flow)

    def _count(self, piece: Piece) -> None:
        metrics, now = self._metrics, time.monotonic()
        metrics.measured.inc(len(piece.measured.shares))
        metrics.failed.inc(piece.measured.failed)
        metrics.skipped.inc(len(piece.skipped))
        for waiting in piece.pairs:
            metrics.latency.observe(now - waiting.since)
        for share in piece.measured.shares:
            metrics.share.observe(share)


def _naming(model: Model | None) -> dict[str, Any]:
    return {"model": model.name, "model_sha256": model.sha256} if model else {}


def _shots(request: MeasureRequest | StreamRequest, last: Shot | None) -> list[Shot]:
    if not request.HasField("frames"):
        raise LumipivError("the request has no frames")
    return decode_shots(request.frames.arrow_ipc, 0 if last is None else last.sequence + 1)


async def _messages(first: StreamRequest, rest: AsyncIterator[StreamRequest]) -> AsyncIterator[list[Shot]]:
    shots = _shots(first, None) if first.HasField("frames") else []
    if shots:
        yield shots
    async for request in rest:
        if request.HasField("setup"):
            raise LumipivError("only the first message may have a setup. Open a new stream to change it")
        shots = _shots(request, shots[-1] if shots else None)
        yield shots


def _view(grid: Grid, options: Options, piece: Piece) -> View:
    row = decode_rows(piece.measured.fields[-1].arrow_ipc)[-1]
    frames = np.asarray(piece.pairs[-1].pair.pixels)
    return View(row.sequence, frames, row.field, row.failure, grid, options)
