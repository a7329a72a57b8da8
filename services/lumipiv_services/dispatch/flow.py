"""One stream's way through the replicas: many calls at once, answers in order, and bounded memory."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from lumipiv.results import VECTOR_BYTES, Grid
from lumipiv.shots import Shot
from lumipiv.v1.replica_pb2 import MeasureBatchRequest, MeasureBatchResponse
from lumipiv.wire.arrow import MOST_ROWS
from lumipiv.wire.inference import MOST_MESSAGE_BYTES, Setup, check_shot, encode_shots
from lumipiv.wire.models import BY_DIGEST
from lumipiv.wire.status import Code, Refusal
from lumipiv_services.dispatch.models import hand_over, with_model
from lumipiv_services.dispatch.pairing import Pairer
from lumipiv_services.dispatch.pool import CALLS_A_REPLICA, Pool, Remembered

# A call costs milliseconds, so it should carry much more work than that, but no stream should wait long for another.
BATCH_SECONDS, LIVE_BATCH_SECONDS = 0.08, 0.01
BATCH_BYTES = 2**25
MOST_NOTES = 100_000  # skipped or unpaired numbers that wait for a client to read them


class Waiting(NamedTuple):
    pair: Shot
    since: float


class Piece(NamedTuple):
    """The next part of the answer."""

    pairs: list[Waiting]
    measured: MeasureBatchResponse
    skipped: list[int]
    unpaired: list[int]


class Flow:
    grid: Grid  # from the first shot on

    def __init__(self, pool: Pool, setup: Setup) -> None:
        self._pool, self.setup = pool, setup
        self.held = 0  # pairs that are received and not yet answered
        self._waiting: deque[Waiting] = deque()
        self._skipped: deque[int] = deque()
        self._unpaired: deque[int] = deque()
        self._calls: deque[asyncio.Task[Piece]] = deque()
        self._changed = asyncio.Event()
        self._seconds_a_pair = math.inf
        self._most_in_a_batch = 1

    async def run(self, messages: AsyncIterator[list[Shot]], stop: asyncio.Event) -> AsyncGenerator[Piece, None]:
        """Whatever goes wrong with a message is raised after the answers before it. So is `stop`."""
        reading = asyncio.create_task(self._read(messages))
        sending = asyncio.create_task(self._send(reading))
        stopping = asyncio.create_task(stop.wait())
        stopping.add_done_callback(lambda _: reading.cancel())
        for task in reading, sending:
            task.add_done_callback(lambda _: self._changed.set())
        try:
            while True:
                await self._until(lambda: bool(self._calls) or sending.done())
                if not self._calls:
                    break
                piece = await self._calls[0]
                yield piece
                self._calls.popleft()
                self.held -= len(piece.pairs)
                self._changed.set()
            sending.result()
            if reading.cancelled():
                raise Refusal("the server is shutting down", Code.UNAVAILABLE)
            reading.result()
        finally:
            for unfinished in reading, sending, stopping, *self._calls:
                unfinished.cancel()
                unfinished.add_done_callback(lambda task: task.cancelled() or task.exception())  # no one will ask

    async def _until(self, holds: Callable[[], bool]) -> None:
        while not holds():
            self._changed.clear()
            await self._changed.wait()

    @property
    def _lanes(self) -> int:
        """The most calls at once. A live pair should not queue behind its own stream's."""
        return self._pool.replicas * (1 if self.setup.live else CALLS_A_REPLICA)

    @property
    def _batch(self) -> int:
        seconds = LIVE_BATCH_SECONDS if self.setup.live else BATCH_SECONDS
        return max(1, min(int(seconds / self._seconds_a_pair), self._most_in_a_batch))

    def _has_room(self) -> bool:
        notes = len(self._skipped) + len(self._unpaired)
        return notes < MOST_NOTES and (self.setup.live or len(self._waiting) < self._batch * self._pool.replicas)

    async def _read(self, messages: AsyncIterator[list[Shot]]) -> None:
        last = pairer = None
        if model := self.setup.options.model:  # now, while it holds no turn that another stream could use
            await self._pool.call_each(lambda replica: hand_over(replica, model))
        async for shots in messages:
            for shot in shots:
                check_shot(shot, last)
                last = shot
            pairer = pairer or self._begin(shots[0])
            pairs, unpaired = pairer.add(shots)
            now = time.monotonic()
            self._waiting += (Waiting(pair, now) for pair in pairs)
            self._unpaired += unpaired
            self.held += len(pairs)
            self._keep_newest(self._batch * self._lanes)
            self._changed.set()
            await self._until(self._has_room)
        self._unpaired += pairer.left_over() if pairer else []

    def _begin(self, first: Shot) -> Pairer:
        self.grid = self.setup.fit(first.pixels.shape[-2:])
        field_bytes = math.prod(self.grid.shape) * VECTOR_BYTES
        if field_bytes > MOST_MESSAGE_BYTES:
            raise Refusal("one field would be larger than a message. Lower the overlap", Code.RESOURCE_EXHAUSTED)
        self._most_in_a_batch = min(BATCH_BYTES // max(first.pixels.nbytes, field_bytes), MOST_ROWS)
        told = replace(self.setup, name="", live=False).message()
        if model := self.setup.options.model:
            told.options.model = f"{BY_DIGEST}{model.sha256}"
        self._told = Remembered(told)
        return Pairer(self.setup.options, first)

    def _keep_newest(self, count: int) -> None:
        while self.setup.live and len(self._waiting) > count:
            self._skipped.append(self._waiting.popleft().pair.sequence)
            self.held -= 1

    async def _send(self, reading: asyncio.Task[None]) -> None:
        while True:
            await self._until(lambda: bool(self._waiting or self._unpaired) or reading.done())
            if not (self._waiting or self._unpaired):
                return
            # Finished calls wait for the one before them, and for the client to read.
            await self._until(lambda: self._running() < self._lanes and len(self._calls) < 2 * self._lanes)
            await self._pool.take_turn()
            free = max(1, self._lanes - self._running())
            self._keep_newest(self._batch * free)
            count = min(self._batch, math.ceil(len(self._waiting) / free))
            pairs = [self._waiting.popleft() for _ in range(count)]
            # A client lets go of all before the highest number that it hears of, so no note may run ahead.
            following = self._waiting[0].pair.sequence if self._waiting else math.inf
            notes = (_take_below(numbers, following) for numbers in (self._skipped, self._unpaired))
            call = asyncio.create_task(self._measure(pairs, *notes))
            call.add_done_callback(self._end_turn)
            self._calls.append(call)
            self._changed.set()

    def _running(self) -> int:
        return sum(not call.done() for call in self._calls)

    def _end_turn(self, _: object) -> None:
        self._pool.end_turn()
        self._changed.set()

    async def _measure(self, pairs: list[Waiting], skipped: list[int], unpaired: list[int]) -> Piece:
        measured = MeasureBatchResponse()
        if pairs:
            request = MeasureBatchRequest()
            # One other call is no sign of a backlog, and halving the threads for it would start one.
            request.alone = self._pool.busy <= (2 if len(pairs) == 1 else 1) and not self._waiting
            request.pairs.arrow_ipc = encode_shots([waiting.pair for waiting in pairs])
            measured = await self._pool.call(partial(self._ask, request))
            self._seconds_a_pair = measured.seconds / len(pairs)
        return Piece(pairs, measured, skipped, unpaired)

    async def _ask(self, request: MeasureBatchRequest, replica: Any) -> MeasureBatchResponse:
        ask = partial(self._told.ask, replica.MeasureBatch, request)
        return await with_model(replica, self.setup.options.model, ask)


def _take_below(numbers: deque[int], end: float) -> list[int]:
    taken = []
    while numbers and numbers[0] < end:
        taken.append(numbers.popleft())
    return taken
