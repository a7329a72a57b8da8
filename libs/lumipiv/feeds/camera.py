"""Frames that are still coming: their pairing and background are settled from the first few."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, Protocol

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.feeds.feed import Feed, Frame
from lumipiv.feeds.pairing import Arrived, paired
from lumipiv.io.sources import BACKGROUND_FRAMES, Pair, Source
from lumipiv.job import Job
from lumipiv.options import Options, check_options
from lumipiv.recording import PAIRING_OPTIONS, Recording, open_recording
from lumipiv.single_images import with_pairing
from lumipiv.wording import sized

log = logging.getLogger(__name__)

FEWEST_FRAMES = 6  # give three votes on the pairing, and a background for each pulse
GATHERING = 2.0  # seconds to wait for more than the fewest
MOST_HELD_BYTES = 2**30


class Camera(Protocol):
    origin: dict[str, Any]
    paired_by: str  # what marks the pulses, if anything, once a frame has come. A first pulse then has an even tick

    def frames(self) -> Iterator[Frame | None]:
        """In order, as they come. None says that there is none yet."""


def follow(camera: Camera, given: Mapping[str, Any], *, live: bool) -> Feed:
    """Waits for the first frames. None of them is lost, unless `live`."""
    given = {"background": False, **given} if live else given  # the rig may be moving
    options = with_pairing(check_options(given))
    if options.range:
        raise LumipivError("range is for a finished recording, not for frames that are still coming")
    frames = camera.frames()
    held, recording = _settle(camera, frames, options, live)
    job = Job(recording, check_options({name: value for name, value in given.items() if name not in PAIRING_OPTIONS}))
    if moving := [name for name, exclusion in job.exclusions.items() if exclusion.moves]:
        raise LumipivError(f"{moving[0]}: frames that are still coming take one mask for all")
    log.info("frames of %s, %s", sized(recording.shape), recording.reason)
    return Feed(job, paired(chain(_drained(held), filter(None, frames)), recording), camera.origin)


def _drained(held: list[Frame]) -> Iterator[Frame]:
    held.reverse()
    while held:
        yield held.pop()


def _settle(
    camera: Camera, frames: Iterator[Frame | None], options: Options, live: bool
) -> tuple[list[Frame], Recording]:
    """Looks at one batch after another until the images tell how they pair: the laser may not be on yet."""
    held: list[Frame] = []
    recording = earlier = None
    while batch := _gather(camera, frames, options):
        held = batch if live else held + batch
        source = _source(batch, camera.paired_by)
        if options.pairing == "single" or _has_a_pair(source, options.skip):
            is_first, recording = recording is None, open_recording(source, options)
            rhythm = recording.rhythm
            if options.pairing != "auto" or rhythm is None or _comes_in_twos(source.ticks):
                break
            if rhythm.double is not None and (rhythm.clear or rhythm.double == earlier):
                break
            earlier = rhythm.double
            if is_first and earlier is None:
                log.info("waiting for particles that move, to tell how the frames pair. Set pairing to begin at once")
        if _bytes(held) > MOST_HELD_BYTES:
            raise LumipivError(
                f"{len(held)} frames have not shown how they pair. Set pairing to consecutive or double"
                if recording
                else f"no two of {len(held)} frames make a pair"
            )
    if not held:
        raise LumipivError("no frames came")
    return held, recording or open_recording(_source(held, camera.paired_by), options)


def _gather(camera: Camera, frames: Iterator[Frame | None], options: Options) -> list[Frame]:
    batch, started = [], 0.0
    for frame in frames:
        if frame:
            batch.append(frame)
            started = started or time.monotonic()
        if batch and options.pairing == "single":
            break
        is_told = camera.paired_by or options.pairing == "consecutive"
        fewest = options.skip + (2 if is_told and not options.background else FEWEST_FRAMES)
        wants_more = options.background and len(batch) < 2 * BACKGROUND_FRAMES and _bytes(batch) < MOST_HELD_BYTES / 2
        if len(batch) >= fewest and not (wants_more and time.monotonic() - started < GATHERING):
            break
    return batch


def _source(batch: Sequence[Frame], paired_by: str) -> Source:
    ticks = [frame.tick for frame in batch]
    firsts = [index for index, (tick, later) in enumerate(pairwise(ticks)) if tick % 2 == 0 and later == tick + 1]
    pairs = [Pair(index, index + 1, ticks[index] // 2) for index in firsts] if paired_by else None
    return Source(Arrived(batch), ticks, pairs, paired_by, growing=True)


def _has_a_pair(source: Source, skip: int) -> bool:
    return (
        bool(source.pairs)
        if source.paired_by
        else not {tick + skip + 1 for tick in source.ticks}.isdisjoint(source.ticks)
    )


def _comes_in_twos(ticks: Sequence[int]) -> bool:
    """Whether time stamps have already parted the pairs."""
    adjacent = np.diff(ticks) == 1
    return bool(adjacent.sum() >= 2 and (adjacent[1:] != adjacent[:-1]).all())


def _bytes(frames: Sequence[Frame]) -> int:
    return sum(frame.pixels.nbytes for frame in frames if frame.pixels is not None)
