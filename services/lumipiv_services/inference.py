"""The inference service: stateless replicas that measure batches of pairs."""

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import NamedTuple

import numpy as np
from ray.serve import metrics

from lumipiv.meter import Meter
from lumipiv.options import check_options
from lumipiv.results import measured_share
from lumipiv.shots import Shot
from lumipiv.wire.inference import EXCLUSIONS, Row, Setup, encode_rows
from lumipiv_services.worker import settle_in

RESPONSE_BYTES = 3 * 2**20  # within the default limit of any gRPC client, unless one field is larger


class Measured(NamedTuple):
    fields: list[bytes]  # the rows in order, as Arrow
    shares: list[float]  # of the vectors that are measured, for each pair that did not fail
    seconds: float


class Inference:
    def __init__(self, cpus: float) -> None:
        settle_in(cpus)
        self._engine = ThreadPoolExecutor(1, "lumipiv-engine")
        self._pairs = metrics.Counter("lumipiv_replica_pairs", "Pairs measured, by outcome.", ("outcome",))
        self._busy = metrics.Counter("lumipiv_replica_busy_seconds", "Time spent measuring.")
        self._shares = metrics.Counter("lumipiv_replica_measured_share", "Sum of the shares of vectors measured.")
        _warm_up()

    async def measure(self, setup: Setup, pairs: Sequence[Shot]) -> Measured:
        measured = await asyncio.wrap_future(self._engine.submit(measure_pairs, setup, pairs))
        self._count(measured, len(pairs))
        return measured

    def _count(self, measured: Measured, pairs: int) -> None:
        self._busy.inc(measured.seconds)
        if measured.shares:
            self._pairs.inc(len(measured.shares), {"outcome": "measured"})
            self._shares.inc(sum(measured.shares))
        if failed := pairs - len(measured.shares):
            self._pairs.inc(failed, {"outcome": "failed"})


def measure_pairs(setup: Setup, pairs: Sequence[Shot]) -> Measured:
    """A pair's pixels may be a tuple of its two frames."""
    started = time.perf_counter()
    image = pairs[0].pixels[0].shape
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
        frames = [np.stack([frame[box] for frame in pair.pixels]) for pair in batch]
        readings = meter.measure(frames, excluded, setup.images.get("background"))
        rows += [
            Row(pair.sequence, pair.timestamp, one.failure, one.field)
            for pair, one in zip(batch, readings, strict=True)
        ]
    size = max(1, RESPONSE_BYTES // sum(values.nbytes for values in rows[0].field.values()))
    fields = [encode_rows(rows[start : start + size]) for start in range(0, len(rows), size)]
    shares = [measured_share(row.field["status"]) for row in rows if not row.failure]
    return Measured(fields, shares, time.perf_counter() - started)


def _warm_up() -> None:
    """Compiles or loads the usual kernels, so that a camera's first pair does not wait for them."""
    noise = np.random.default_rng(0).integers(0, 256, (2, 128, 128))
    for preset, dtype in product(("fast", "balanced"), (np.uint8, np.uint16)):
        measure_pairs(Setup(check_options({"preset": preset}), {}), [Shot(noise.astype(dtype), 0)])
