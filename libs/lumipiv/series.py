"""Gathers a job's fields in memory or in a file, and judges the run as a whole."""

import logging
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.io.netcdf import ResultWriter
from lumipiv.io.output import publish, writing
from lumipiv.io.parts import Parts
from lumipiv.job import Job, Outcome
from lumipiv.lost_frames import POINTS, failure_of, sampled, wrong_delays
from lumipiv.planar.field import Status
from lumipiv.recording import noun_for
from lumipiv.results import DTYPES, VECTOR_BYTES, Field, failed_field, measured_share
from lumipiv.wording import counted, listed

if TYPE_CHECKING:
    import xarray as xr

log = logging.getLogger(__name__)

Progress = Callable[[int, int], None]  # called with the pairs done and the pairs in all


class Tally:
    """The little that is remembered of each pair: enough to judge the run and to sum it up."""

    def __init__(self, job: Job, progress: Progress | None) -> None:
        count = len(job.recording)
        self._job, self._progress, self._done = job, progress, 0
        self.failures = [""] * count
        self._shares = np.zeros((count, 2))  # measured, and inferred
        self._noun = noun_for(job.recording.pairing)
        self._velocities = np.empty((count, 2, POINTS**2), np.float32)

    def add(self, outcome: Outcome) -> None:
        position, field, failure = outcome
        self._velocities[position] = sampled(field)
        self._shares[position] = [measured_share(field["status"], how) for how in (Status.MEASURED, Status.INFERRED)]
        if failure:
            self._fail(position, failure)
        self._done += 1
        if self._progress:
            self._progress(self._done, len(self.failures))

    def _fail(self, position: int, failure: str) -> None:
        self.failures[position] = failure
        if len(self.failures) > 1:  # a lone pair's failure is the run's error
            log.warning("%s %d failed (%s): %s", self._noun, position, self._name(position), failure)

    def _name(self, position: int) -> str:
        return self._job.recording.name(self._job.recording.pairs[position])

    def conclude(self) -> list[int]:
        """The pairs that turn out, beside their neighbours, to have failed. Raises if none is usable."""
        recording = self._job.recording
        usable = [position for position, failure in enumerate(self.failures) if not failure]
        if not usable:
            faults = [f"{self._name(position)}: {failure}" for position, failure in enumerate(self.failures)]
            raise LumipivError(f"no {self._noun} could be measured. {listed(faults, 3, '; ')}")
        if not recording.may_hide_lost_frames:
            return []
        wrong = wrong_delays(self._job.layout.grid.in_pixels(self._velocities), usable)
        for position, multiple in wrong.items():
            self._fail(position, failure_of(multiple))
        return list(wrong)

    def summary(self) -> dict[str, Any]:
        recording = self._job.recording
        usable = np.array([not failure for failure in self.failures])
        speeds = np.hypot(*self._velocities[usable].swapaxes(0, 1))
        speeds = speeds[np.isfinite(speeds)]
        return {
            "pairing": recording.pairing,
            "pairs": len(recording),
            "failed": [
                {
                    "pair": position,
                    "frames": [recording.frames.names[at] for at in recording.pairs[position][:2]],
                    "reason": failure,
                }
                for position, failure in enumerate(self.failures)
                if failure
            ],
            "image": {"columns": recording.shape[1], "rows": recording.shape[0]},
            "vectors": {"x": len(self._job.layout.grid.x), "y": len(self._job.layout.grid.y)},
            "measured": float(self._shares[usable, 0].mean()),
            "inferred": float(self._shares[usable, 1].mean()),
            "typical_speed": float(np.median(speeds)) if speeds.size else None,
            "units": self._job.layout.grid.speed_unit,
            "device": self._job.device,
        }


def measure_in_memory(job: Job, progress: Progress | None) -> "xr.Dataset":
    if not job.recording.is_series:  # the path of a live loop, which has no time for tallies
        ((_, field, failure),) = job.outcomes([0], None)
        if failure:
            name = job.recording.name(job.recording.pairs[0])
            raise LumipivError(f"no {noun_for(job.recording.pairing)} could be measured. {name}: {failure}")
        if progress:
            progress(1, 1)
        return job.layout.dataset(field, [""])
    tally = Tally(job, progress)
    try:
        values: dict[str, np.ndarray] = {name: np.empty(job.layout.shape, dtype) for name, dtype in DTYPES.items()}
    except MemoryError:
        raise LumipivError("the result is too large for memory. Give output, to stream it to a file") from None
    for outcome in job.outcomes(range(len(job.recording)), job.find_background()):
        for name, array in values.items():
            array[outcome.position] = outcome.field[name]
        tally.add(outcome)
    for position in tally.conclude():
        for name, array in failed_field(values["status"][position] == Status.MASKED).items():
            values[name][position] = array
    return job.layout.dataset(values, tally.failures)


def measure_to_file(job: Job, parts: Parts, progress: Progress | None, *, overwrite: bool) -> dict[str, Any]:
    """Each pair goes into the draft that becomes the output, and its checksum into a part. Returns a summary."""
    count, output = len(job.recording), parts.output
    tally = Tally(job, progress)
    with writing(output):
        earlier = parts.adopt(job.plan(), overwrite=overwrite)
        pair_bytes = int(np.prod(job.layout.grid.shape)) * VECTOR_BYTES + 4096
        parts.check_room(count * pair_bytes + 8 * int(np.prod(job.recording.shape)))
        background = _settled_background(job, parts)
        with closing(ResultWriter(parts.draft, job.layout)) as result:
            if earlier:
                log.info("resuming, with %d of %s already measured", earlier, counted(count, "pair"))
            restored = set(_restore(count, parts, result, tally))
            remaining = [position for position in range(count) if position not in restored]
            _stream(job.outcomes(remaining, background), job.batch_size, parts, result, tally)
            try:
                late_failures = tally.conclude()
            except LumipivError:
                parts.clear()
                raise
            for position in late_failures:
                result.write(position, failed_field(result.read(position)["status"] == Status.MASKED))
            result.finish(tally.failures)
        publish(parts.draft, output, overwrite=overwrite)
        parts.clear()
    return {"output": str(output), **tally.summary(), "resumed": count - len(remaining)}


def _settled_background(job: Job, parts: Parts) -> np.ndarray | None:
    stored = parts.load("background")
    if stored is None:
        background = job.find_background()
        stored = {} if background is None else {"background": background}
        parts.store("background", stored)
    return stored.get("background")


def _checksums(field: Field) -> list[int]:
    return [zlib.crc32(np.ascontiguousarray(field[name], dtype).data) for name, dtype in DTYPES.items()]


def _restore(count: int, parts: Parts, result: ResultWriter, tally: Tally) -> Iterator[int]:
    """Copies the pairs that the last run finished. One that failed is tried again: its file may be readable now."""
    if not parts.earlier.exists():
        return
    with parts.earlier.open("rb") as earlier:
        for position in range(count):
            if (part := parts.load(position)) is not None:
                field = result.read(position, earlier)
                if np.array_equal(part.get("checksums", []), _checksums(field)):
                    result.write(position, field)
                    tally.add(Outcome(position, field))
                    yield position
    parts.earlier.unlink()


def _stream(measured: Iterator[Outcome], backlog: int, parts: Parts, result: ResultWriter, tally: Tally) -> None:
    def keep(outcome: Outcome) -> None:
        result.write(outcome.position, outcome.field)
        if not outcome.failure:
            parts.store(outcome.position, {"checksums": _checksums(outcome.field)})

    pending: deque[Future[None]] = deque()
    with ThreadPoolExecutor(1, "lumipiv-write") as writer:
        for outcome in measured:
            pending.append(writer.submit(keep, outcome))
            while len(pending) > backlog + 1:  # a slow disk holds up the engine, and not the memory
                pending.popleft().result()
            tally.add(outcome)
        for write in pending:
            write.result()
