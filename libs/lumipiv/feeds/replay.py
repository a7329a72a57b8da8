"""A recording, replayed at its rate."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from functools import lru_cache
from itertools import count

import numpy as np

from lumipiv import units
from lumipiv.feeds.feed import Feed, Frame, Take
from lumipiv.io.images import UnreadableFrame
from lumipiv.io.video import VideoFrames
from lumipiv.job import Job

log = logging.getLogger(__name__)

LIVE_RATE = 25  # pairs a second, where the recording's own is unknown


def replay(job: Job, stop: threading.Event, *, speed: float, loop: bool, live: bool) -> Feed:
    log.info("%s", job.recording)
    times = _times(job)
    if math.isnan(times[0, 0]) and math.isfinite(speed):
        needed = "dt" if job.recording.pairing == "consecutive" else "rate"
        pace = f"at {LIVE_RATE * speed:g} pairs a second" if live else "as fast as the server takes it"
        log.info("with no %s, the recording's rate is unknown. It goes %s", needed, pace)
    takes = _takes(job, times, stop, speed, loop, live)
    return Feed(job, takes, job.recording.frames.origin(), has_holes=loop or live or has_stride(job))


def has_stride(job: Job) -> bool:
    return (job.recording.chosen_by["range"] or (0, 0, 1))[2] > 1


def _times(job: Job) -> np.ndarray:
    """Seconds at which each pair's two frames were taken, or NaN."""
    times, frames = job.layout.times(), job.recording.frames
    if times.attrs["units"] == "s":
        has_delay = job.options.dt and job.recording.pairing != "single"
        delay = units.seconds(job.options.dt or "") * (job.options.skip + 1) if has_delay else 0
        return times.values[:, None] + [-delay / 2, delay / 2]
    if isinstance(frames, VideoFrames):
        return np.array([[frames.times[pair.first], frames.times[pair.second]] for pair in job.recording.pairs])
    return np.full((len(job.recording), 2), math.nan)


def _takes(job: Job, times: np.ndarray, stop: threading.Event, speed: float, loop: bool, live: bool) -> Iterator[Take]:
    pairs, read = job.recording.pairs, _Reader(job)
    # Each lap starts after a gap, since the last frame does not pair with the first.
    lap_ticks = pairs[-1].tick - pairs[0].tick + (2 if job.recording.pairing == "consecutive" else 1)
    tick_seconds = np.ptp(times[:, 0]) / (pairs[-1].tick - pairs[0].tick) if len(pairs) > 1 else np.ptp(times)
    started, skipped = time.monotonic(), []
    for lap in count() if loop else [0]:
        moments = times + lap * lap_ticks * tick_seconds
        dues = started + (moments[:, 1] - times[0, 1]) / (speed if math.isfinite(speed) else math.nan)
        if live and math.isnan(times[0, 0]) and math.isfinite(speed):  # nothing else would slow it
            dues = started + (lap * len(pairs) + np.arange(len(pairs))) / (LIVE_RATE * speed)
        for position, pair in enumerate(pairs):
            sequence = pair.tick + lap * lap_ticks
            if live and (lap or position) and position + 1 < len(pairs) and dues[position + 1] < time.monotonic():
                skipped.append(sequence)
                continue
            take = read(position, sequence, moments[position])._replace(skipped=tuple(skipped))
            if stop.wait(np.fmax(0, dues[position] - time.monotonic())):
                return
            skipped = []
            yield take


class _Reader:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._frame = lru_cache(maxsize=2)(self._read)  # consecutive pairs share a frame
        moving = {name: exclusion for name, exclusion in job.exclusions.items() if exclusion.moves}
        self._excluded = {name: one.of_pair(job.recording.all_pairs[0]) for name, one in moving.items()}

    def __call__(self, position: int, sequence: int, times: np.ndarray) -> Take:
        pair = self._job.recording.pairs[position]
        first, second = self._frame(pair.first), self._frame(pair.second)
        try:
            self._excluded = {name: self._job.exclusions[name].of_pair(pair) for name in self._excluded}
        except UnreadableFrame as fault:
            first = first._replace(pixels=None, fault=str(fault))
        first, second = first._replace(timestamp=times[0]), second._replace(timestamp=times[1])
        return Take(sequence, first, second, excluded=self._excluded)

    def _read(self, index: int) -> Frame:
        frames = self._job.recording.frames
        try:
            return Frame(frames.read(index), index, math.nan, frames.names[index])
        except UnreadableFrame as fault:
            return Frame(None, index, math.nan, frames.names[index], str(fault))
