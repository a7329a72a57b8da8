"""Pairs frames as they come, in the way that the first of them settled."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from lumipiv import pulses
from lumipiv.feeds.feed import Frame, Take
from lumipiv.io.frames import ArrayFrames
from lumipiv.io.sources import Source
from lumipiv.recording import Recording
from lumipiv.wording import listed

log = logging.getLogger(__name__)

BEHIND = 6  # frames that are kept to compare the next pair with
MOST_NOTICES = 10
NAMED = 64  # frames before the first pair, or after the last


class Arrived(ArrayFrames):
    def __init__(self, frames: Sequence[Frame]) -> None:
        super().__init__(list(frames))
        self.names = [frame.name for frame in frames]

    def pixels(self, index: int) -> np.ndarray:
        return self._arrays[index].read()


def paired(frames: Iterator[Frame], recording: Recording) -> Iterator[Take]:
    """`recording` is that of some early frames."""
    was_skipping, last, notices = False, None, 0
    recent: deque[Frame] = deque(maxlen=NAMED)

    def noted() -> Iterator[Frame]:
        nonlocal was_skipping
        for frame in frames:
            was_skipping |= frame.after_skip
            recent.append(frame._replace(pixels=None))
            yield frame

    takes: Iterator[Take]
    if recording.pairing == "single":
        takes = (Take(frame.tick, frame, frame) for frame in noted())
    elif recording.pairing == "consecutive":
        takes = _consecutive(noted(), recording.chosen_by["skip"] + 1)
    elif recording.rhythm is None or recording.rhythm.double is False:
        takes = (
            take._replace(sequence=take.sequence // 2) for take in _consecutive(noted(), 1) if take.sequence % 2 == 0
        )
    else:
        takes = _double_pulsed(noted(), recording.rhythm, recording.pairs[0].first)
    for take in takes:
        if not last:
            _left_out([frame for frame in recent if frame.tick < take.first.tick])
        elif take.sequence > last.sequence + 1:
            if was_skipping:
                take, was_skipping = take._replace(skipped=tuple(range(last.sequence + 1, take.sequence))), False
            elif (notices := notices + 1) <= MOST_NOTICES:
                more = ". Later gaps show only in t" if notices == MOST_NOTICES else ""
                log.warning("frames are missing after %s; no pair is measured across the gap%s", last.second.name, more)
        yield (last := take)
    _left_out([frame for frame in recent if not last or frame.tick > last.second.tick])


def _left_out(frames: Sequence[Frame]) -> None:
    if frames:
        log.warning("left out, for want of a partner: %s", listed([frame.name for frame in frames]))


def _consecutive(frames: Iterator[Frame], step: int) -> Iterator[Take]:
    recent: deque[Frame] = deque(maxlen=step)
    for frame in frames:
        yield from (Take(first.tick, first, frame) for first in recent if first.tick + step == frame.tick)
        recent.append(frame)


def _double_pulsed(frames: Iterator[Frame], rhythm: pulses.Rhythm, first: int) -> Iterator[Take]:
    """Every pair is checked against the images, since a frame that is lost without a trace shifts all that follow."""
    rhythm = rhythm if rhythm.double else replace(rhythm, ratio=2)  # nothing had moved yet
    window: list[Frame] = []
    firsts: list[int] = []
    index, beat, last = 0, rhythm.links.source.ticks[first], None
    rhythm.links.slide(Source(Arrived([]), []), len(rhythm.links.source.ticks))
    for frame in chain(frames, [None]):
        dropped = max(0, index - BEHIND)
        window = window[dropped:] + ([frame] if frame else [])
        index, firsts = index - dropped, [place - dropped for place in firsts if place >= dropped]
        rhythm.links.slide(Source(Arrived(window), [one.tick for one in window]), dropped)
        while index + 1 < len(window):
            tick = window[index].tick
            verdict = pulses.starts_a_pair(rhythm, index, firsts, on_beat=(tick - beat) % 2 == 0, ended=frame is None)
            if verdict is None:
                break
            if verdict:
                last = tick // 2 if last is None else last + (tick - beat + 1) // 2
                beat = tick
                firsts.append(index)
                yield Take(last, window[index], window[index + 1])
            index += 1 + verdict
