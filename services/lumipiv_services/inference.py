"""The inference service: stateless replicas that measure batches of pairs."""

import asyncio
import time
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from ray.serve import metrics

from lumipiv.meter import Meter
from lumipiv.options import check_options
from lumipiv.results import measured_share
from lumipiv.shots import Shot
from lumipiv.v1 import inference_pb2
from lumipiv.v1.replica_pb2 import LoadModelRequest, LoadModelResponse, MeasureBatchRequest, MeasureBatchResponse
from lumipiv.v1.replica_pb2_grpc import add_ReplicaServiceServicer_to_server
from lumipiv.wire.inference import EXCLUSIONS, Row, Setup, decode_shots, encode_rows
from lumipiv.wire.models import BY_DIGEST
from lumipiv_services.replica import Replica
from lumipiv_services.shelf import Shelf, weight_of
from lumipiv_services.worker import status_of

SETUP_BYTES = 2**30  # of masks, backgrounds and models remembered: more than the largest message can hold
RESPONSE_BYTES = 3 * 2**20  # within the default limit of any gRPC client, unless one field is larger


class Inference(Replica):
    async def __init__(self, cpus: float, threads: int, storage: str) -> None:  # type: ignore[misc]
        super().__init__(cpus, threads, SETUP_BYTES, _setup_bytes)
        self._shelf = Shelf()
        self._pairs = metrics.Counter("lumipiv_replica_pairs", "Pairs measured, by outcome.", ("outcome",))
        self._busy = metrics.Counter("lumipiv_replica_busy_seconds", "Time spent measuring.")
        self._shares = metrics.Counter("lumipiv_replica_measured_share", "Sum of the shares of vectors measured.")
        await asyncio.wrap_future(self.engine.submit(_warm_up))
        await self.listen(add_ReplicaServiceServicer_to_server)

    async def MeasureBatch(self, request: MeasureBatchRequest, context: Any) -> MeasureBatchResponse:
        measured = await self.answer(request, context, self._setup, _measure)
        asyncio.get_running_loop().call_soon(self._count, measured)  # once the answer is on its way
        return measured

    async def LoadModel(self, request: LoadModelRequest, context: Any) -> LoadModelResponse:
        try:
            if request.content:
                await self._shelf.put(request.sha256, request.content)
            else:
                self._shelf.get(request.sha256)
            return LoadModelResponse()
        except Exception as error:
            code, details = status_of(error)
        return await context.abort(code, details)

    def _setup(self, told: inference_pb2.Setup) -> Setup:
        sha256 = told.options.model.removeprefix(BY_DIGEST)
        return Setup.read(told, self._shelf.get(sha256) if sha256 else None)

    def _count(self, measured: MeasureBatchResponse) -> None:
        self._busy.inc(measured.seconds)
        if measured.shares:
            self._pairs.inc(len(measured.shares), {"outcome": "measured"})
            self._shares.inc(sum(measured.shares))
        if measured.failed:
            self._pairs.inc(measured.failed, {"outcome": "failed"})


def _setup_bytes(setup: Setup) -> int:
    model = setup.options.model
    return 2**18 + sum(image.nbytes for image in setup.images.values()) + (weight_of(model) if model else 0)


def _measure(setup: Setup, request: MeasureBatchRequest) -> MeasureBatchResponse:
    return _measure_pairs(setup, decode_shots(request.pairs.arrow_ipc, 0))


def _measure_pairs(setup: Setup, pairs: Sequence[Shot]) -> MeasureBatchResponse:
    started = time.perf_counter()
    image = pairs[0].pixels.shape[1:]
    meter, box = Meter(setup.options, image), setup.options.box(image)
    rows: list[Row] = []
    for start in range(0, len(pairs), meter.batch_size):
        batch = pairs[start : start + meter.batch_size]
        excluded = {}
        for name in EXCLUSIONS:
            still = setup.images.get(name)
            if getattr(batch[0], name) is not None:
                regions = [np.logical_or(getattr(pair, name), False if still is None else still) for pair in batch]
                excluded[name] = [region[:, *box] for region in regions]
            elif still is not None:
                excluded[name] = [still[None, *box]]
        frames = [pair.pixels[:, *box] for pair in batch]
        readings = meter.measure(frames, excluded, setup.images.get("background"))
        rows += [
            Row(pair.sequence, pair.timestamp, one.failure, one.field)
            for pair, one in zip(batch, readings, strict=True)
        ]
    size = max(1, RESPONSE_BYTES // sum(values.nbytes for values in rows[0].field.values()))
    measured = MeasureBatchResponse(shares=[measured_share(row.field["status"]) for row in rows if not row.failure])
    for start in range(0, len(rows), size):
        measured.fields.add(arrow_ipc=encode_rows(rows[start : start + size]))
    measured.failed, measured.seconds = len(rows) - len(measured.shares), time.perf_counter() - started
    return measured


def _warm_up() -> None:
    """Compiles or loads the usual kernels, so that a camera's first pair does not wait for them."""
    noise = np.random.default_rng(0).integers(0, 256, (2, 128, 128))
    for preset, dtype in product(("fast", "balanced"), (np.uint8, np.uint16)):
        _measure_pairs(Setup(check_options({"preset": preset}), {}), [Shot(noise.astype(dtype), 0)])
