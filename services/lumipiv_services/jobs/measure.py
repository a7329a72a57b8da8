"""The job that measures a whole recording. Its pairs are read here and spread over the inference replicas."""

import asyncio
import math
import time
import zlib
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.io.parts import Parts
from lumipiv.job import Loaded, Outcome
from lumipiv.learning.model import Model
from lumipiv.options import Options
from lumipiv.series import measure_to_file
from lumipiv.shots import Shot
from lumipiv.v1.jobs_pb2 import MeasureJob
from lumipiv.wire.arrow import MOST_ROWS
from lumipiv.wire.inference import EXCLUSIONS, Row, Setup, decode_rows, encode_rows, read_options
from lumipiv.wire.remote import RemoteJob
from lumipiv_services.dispatch.flow import Flow
from lumipiv_services.jobs.files import LONGEST_PATH
from lumipiv_services.jobs.kinds import Bench, Kind
from lumipiv_services.jobs.models import ModelStore
from lumipiv_services.training.crew import Crew

PART_SECONDS, PART_BYTES = 2, 2**26


def _check(work: MeasureJob) -> list[str]:
    if len(work.model_label) > LONGEST_PATH:
        raise LumipivError(f"the model's label is longer than {LONGEST_PATH:,} characters")
    if not work.inputs:
        raise LumipivError("the job names no inputs")
    return [*work.inputs, *work.mask, *work.hidden]


def _settle(work: MeasureJob, store: ModelStore, crew: Crew) -> None:
    """The job keeps to the version that is the newest now."""
    if model := _model(work, store):
        work.options.model = model.name
    read_options(work.options, model)


def _model(work: MeasureJob, store: ModelStore) -> Model | None:
    return store.load(work.options.model) if work.options.HasField("model") else None


def _run(work: MeasureJob, bench: Bench) -> dict[str, Any]:
    model, given = _model(work, ModelStore(bench.storage)), {}
    model = model and replace(model, name=work.model_label or model.name)
    for name in EXCLUSIONS:
        if paths := [bench.path(one) for one in getattr(work, name)]:
            given[name] = paths if len(paths) > 1 else paths[0]
    job = _ResumingJob([bench.path(name) for name in work.inputs], read_options(work.options, model, **given), bench)
    for name in "settings", "sources":
        job.layout.attrs[name] = bench.as_on_the_client(job.layout.attrs[name])
    with closing(Parts(bench.output)) as parts:
        progress = partial(bench.progress, unit="pairs")
        return measure_to_file(job, parts, progress, overwrite=False) | {"resumed": job.resumed}


MEASURE = Kind(("inference",), _check, _run, _settle)


class _ResumingJob(RemoteJob):
    """Keeps its fields in storage as they come. Each part is named for its first pair, and ends in its checksum."""

    def __init__(self, source: Any, options: Options, bench: Bench) -> None:
        super().__init__(source, options, self._through_replicas, "the server")
        self._bench, self.resumed = bench, 0

    def outcomes(self, positions: Sequence[int], background: np.ndarray | None) -> Iterator[Outcome]:
        storage, folder = self._bench.storage, self._bench.parts
        while (part := storage.read(f"{folder}/{self.resumed}")) and _checksum(part[:-4]) == part[-4:]:
            for row in decode_rows(part[:-4]):
                self.resumed += 1
                yield Outcome(row.sequence, row.field, row.failure)
        rows: list[Row] = []
        due = time.monotonic() + PART_SECONDS
        for outcome in super().outcomes(positions[self.resumed :], background):
            rows.append(Row(outcome.position, math.nan, outcome.failure, outcome.field))
            size = len(rows) * sum(values.nbytes for values in outcome.field.values())
            if time.monotonic() > due or size > PART_BYTES or len(rows) == MOST_ROWS:
                part = encode_rows(rows)
                storage.write(f"{folder}/{rows[0].sequence}", part + _checksum(part))
                rows, due = [], time.monotonic() + PART_SECONDS
            yield outcome

    def unread(self, pair: Loaded) -> Outcome:
        return super().unread(pair._replace(failure=self._bench.as_on_the_client(pair.failure)))

    def _through_replicas(self, setup: Setup, shots: Iterable[Shot]) -> Iterator[Row]:
        async def messages(remaining: Iterator[Shot]) -> AsyncIterator[list[Shot]]:
            while shot := await asyncio.to_thread(next, remaining, None):
                yield [shot]

        pieces = Flow(self._bench.pools["inference"], setup).run(messages(iter(shots)), asyncio.Event())

        async def next_piece() -> Any:
            return await anext(pieces, None)

        while piece := asyncio.run_coroutine_threadsafe(next_piece(), self._bench.loop).result():
            for fields in piece.measured.fields:
                yield from decode_rows(fields.arrow_ipc)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
