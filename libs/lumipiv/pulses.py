"""Tells from the images whether numbered frames are evenly spaced in time, or come in double pulses.

A link joins a frame to the next. In an even recording, neighbouring links show the same step. In a double-pulsed
one, every other link shows a longer step, or nothing that matches.
"""

import logging
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lumipiv.io.images import UnreadableFrame
from lumipiv.io.sources import Pair, Source
from lumipiv.planar.field import Settings

log = logging.getLogger(__name__)

CROP = 384  # side of the part that is looked at first: room for a 48 px step
SAMPLES = 7  # places in the recording, of four frames each
UNEQUAL = 1.12  # ratio of two steps beyond which their delays differ
MOVING = 0.12  # px. What moves less may be a wall or a reflection, which matches across any delay.
SMALLEST_SHARE = 0.03  # of a link's vectors, to count as evidence
POINTS = 24  # vectors kept along each side, since a long recording's links are all remembered


class Link(NamedTuple):
    steps: np.ndarray  # (2, points), NaN where not measured

    @property
    def moving(self) -> np.ndarray:
        return np.hypot(*self.steps) > MOVING

    @property
    def alive(self) -> bool:
        return bool(self.moving.mean() >= SMALLEST_SHARE)


def delay_ratio(first: Link | None, second: Link | None) -> float | None:
    """The second link's delay over the first's: 1 if alike, 0 or infinite if only one matches, None if unknown."""
    if first is None or second is None or not (first.alive or second.alive):
        return None
    common = np.isfinite(first.steps[0] + second.steps[0]) & (first.moving | second.moving)
    counts = first.moving.sum(), second.moving.sum()
    if common.sum() < 0.25 * max(counts):
        return 1.0 if min(counts) > 0.5 * max(counts) else math.inf if counts[0] > counts[1] else 0.0
    one, other = first.steps[:, common], second.steps[:, common]
    sizes = np.hypot(*one), np.hypot(*other)
    ratio = float(np.median(sizes[1] / np.maximum(sizes[0], 1e-6)))
    if 1 / UNEQUAL < ratio < UNEQUAL or abs(sizes[0].mean() - sizes[1].mean()) < MOVING:
        return 1.0
    small, large = (one, other) if ratio > 1 else (other, one)
    along = (small * large).sum() / np.hypot(*large).sum()
    if np.median(np.hypot(*small)) < MOVING and along < MOVING / 4:
        return 0.0 if ratio > 1 else math.inf  # the smaller step is no step: it matched only what stands still
    return ratio


class Links:
    """The links of a recording, measured quickly on one part of the image and only when asked for."""

    def __init__(self, source: Source, shape: tuple[int, int], box: tuple[slice, slice], device: str) -> None:
        from lumipiv.planar.background import still_background

        self._source, self._shape, self._box, self._device = source, shape, box, device
        self._known: dict[int, Link | None] = {}
        self._crop = lru_cache(maxsize=2)(self._read)
        spread = np.unique(np.linspace(0, len(source.frames) - 1, 12).astype(int))
        still = still_background(frame for index in spread if (frame := self._read(index)) is not None)
        self._background = None if still is None else np.stack([still, still]).astype(np.float32)

    def _read(self, index: int) -> np.ndarray | None:
        try:
            frame = self._source.frames.read(index)
        except UnreadableFrame:
            return None
        if frame.shape != self._shape or frame[self._box].min() == frame[self._box].max():
            return None
        return frame[self._box].copy()

    def __getitem__(self, index: int) -> Link | None:
        """The link from frame `index` to the next, or None where a frame is missing, blank or unreadable."""
        from lumipiv.planar.estimator import estimate

        ticks = self._source.ticks
        if not 0 <= index < len(ticks) - 1 or ticks[index + 1] != ticks[index] + 1:
            return None
        if index not in self._known:
            first, second = self._crop(index), self._crop(index + 1)
            self._known[index] = None
            if first is not None and second is not None:
                frames = np.stack([first, second])[None]
                fields = estimate(frames, Settings(preset="fast"), background=self._background, device=self._device)
                rows, columns = (math.ceil(size / POINTS) for size in fields.status.shape[1:])
                self._known[index] = Link(fields.displacement[0, :, ::rows, ::columns].reshape(2, -1).copy())
        return self._known[index]


@dataclass(frozen=True)
class Rhythm:
    """What the samples showed."""

    links: Links
    double: bool | None  # None if nothing moved or nothing matched
    ratio: float = math.inf  # of the delay between pairs to the delay within one


def find_rhythm(source: Source, shape: tuple[int, int], box: tuple[slice, slice], device: str) -> Rhythm:
    """Looks at the middle of the image, and at all of it if the middle does not settle the matter."""
    rows, columns = (
        slice(span.start + margin, span.stop - margin)
        for span in box
        for margin in [max(0, (span.stop - span.start - CROP) // 2)]
    )
    rhythm = _sample(Links(source, shape, (rows, columns), device), source.ticks)
    if rhythm.double is None and (rows, columns) != box:
        rhythm = _sample(Links(source, shape, box, device), source.ticks)
    return rhythm


def _sample(links: Links, ticks: Sequence[int]) -> Rhythm:
    starts = [index for index in range(len(ticks) - 2) if ticks[index + 2] == ticks[index] + 2]
    for samples in SAMPLES, 4 * SAMPLES:
        spread = (
            [starts[place] for place in np.unique(np.linspace(0, len(starts) - 1, samples).astype(int))]
            if starts
            else []
        )
        even = 0
        alternating: list[float] = []
        lone: list[float] = []
        for index in spread:
            one, two = (delay_ratio(links[at], links[at + 1]) for at in (index, index + 1))
            if one is None or two is None:
                lone += [ratio for ratio in (one, two) if ratio is not None]
            elif (one > 1 > two) or (one < 1 < two):
                alternating.append(_at_least_one(one))
            elif not (one > 1 == two or one == 1 > two):  # two long links in a row are a double pulse that lost a frame
                even += 1
        if even + len(alternating) >= min(3, len(starts)):
            break
    if not even and not alternating:  # too few frames in a row for three links
        even, alternating = lone.count(1), [_at_least_one(ratio) for ratio in lone if ratio != 1]
    if len(alternating) > even:
        return Rhythm(links, True, statistics.median_low(alternating))
    return Rhythm(links, False if even else None)


def _at_least_one(ratio: float) -> float:
    return max(ratio, 1 / ratio) if ratio else math.inf


def double_pulses(rhythm: Rhythm, ticks: Sequence[int]) -> list[Pair]:
    """Pairs each first pulse with its second. Every link is looked at, since a lost frame shifts all that follow."""
    if len(ticks) > 200:
        log.info("checking that none of %d double-pulsed frames was lost", len(ticks))
    links = rhythm.links
    sure: list[int] = []
    index = 0
    while index < len(ticks) - 1:
        link = links[index]
        if (
            link is not None
            and link.alive
            and _beats_neighbours(rhythm, index, follows_a_pair=sure[-1:] == [index - 2])
        ):
            sure.append(index)
            index += 1
        index += 1
    too_long = {
        index for place, index in enumerate(sure) if _is_long(rhythm, index, sure[max(0, place - 3) : place + 4])
    }
    firsts = _fill_between([index for index in sure if index not in too_long], too_long, ticks)
    return number_pairs(firsts, ticks)


def _beats_neighbours(rhythm: Rhythm, index: int, *, follows_a_pair: bool) -> bool:
    if follows_a_pair and rhythm.ratio == math.inf and _alike(rhythm.links[index - 2], rhythm.links[index]):
        return True  # spares measuring the links between pairs, where these show nothing
    ratios = [delay_ratio(rhythm.links[index], rhythm.links[index + side]) for side in (-1, 1)]
    known = [ratio for ratio in ratios if ratio is not None]
    return not known or (min(known) >= 1 and max(known) > 1)


def _alike(first: Link | None, second: Link | None) -> bool:
    ratio = delay_ratio(first, second)
    return ratio is not None and 0.7 < ratio < 1.4


def _is_long(rhythm: Rhythm, index: int, nearby: Sequence[int]) -> bool:
    """Whether a link that beat its neighbours still spans the long delay, as when both of them lost a frame."""
    ratios = [delay_ratio(rhythm.links[other], rhythm.links[index]) for other in nearby if other != index]
    finite = [ratio for ratio in ratios if ratio is not None and 0 < ratio < math.inf]
    return bool(finite) and statistics.median_low(finite) > rhythm.ratio**0.8


def _fill_between(sure: list[int], too_long: set[int], ticks: Sequence[int]) -> list[int]:
    """Adds the pairs that the images could not confirm, where the pairs around them leave no doubt of their place."""
    taken = {index + side for index in sure for side in (0, 1)}
    runs: list[list[int]] = []
    for index in range(len(ticks)):
        if index not in taken:
            if runs and runs[-1][-1] == index - 1 and ticks[index] == ticks[index - 1] + 1:
                runs[-1].append(index)
            else:
                runs.append([index])
    firsts = list(sure)
    for run in runs:
        start, stop = run[0], run[-1] + 1
        after_a_pair = start - 1 in taken and ticks[start] == ticks[start - 1] + 1
        before_a_pair = stop in taken and ticks[stop] == ticks[stop - 1] + 1
        if len(run) % 2 and after_a_pair == before_a_pair:
            continue
        start += len(run) % 2 if before_a_pair else 0
        firsts += [index for index in range(start, stop - 1, 2) if index not in too_long]
    return sorted(firsts)


def number_pairs(firsts: Sequence[int], ticks: Sequence[int]) -> list[Pair]:
    """A pair that lost a frame still takes up its turn."""
    pairs = [Pair(first, first + 1, ticks[first] // 2) for first in firsts[:1]]
    for earlier, first in pairwise(firsts):
        pairs.append(Pair(first, first + 1, pairs[-1].tick + (ticks[first] - ticks[earlier] + 1) // 2))
    return pairs


def wrong_delays(steps: np.ndarray, usable: Sequence[int]) -> dict[int, int]:
    """Among consecutive pairs, those whose step is a whole multiple of their steady neighbours', and that multiple.

    That is a frame lost (2, 3, ...) or repeated (0) with no trace in the numbering. `steps` is (pairs, 2, points).
    """
    found: dict[int, int] = {}
    for place, index in enumerate(usable if len(usable) >= 3 else []):
        start = min(max(place - 2, 0), max(len(usable) - 5, 0))
        around = steps[[other for other in usable[start : start + 5] if other != index]]
        common = np.isfinite(around.sum(axis=(0, 1)) + steps[index, 0])
        if common.sum() < 4:
            continue
        around, own = around[..., common], steps[index][:, common]
        usual = np.sort(around, axis=0)[(len(around) - 1) // 2 : len(around) // 2 + 1].mean(axis=0)
        size = math.sqrt((usual**2).sum(axis=0).mean())
        if size < 2 * MOVING:
            continue
        multiple = round(float((own * usual).sum() / (usual**2).sum()))
        if multiple < 0 or multiple == 1:
            continue
        # One of four neighbours may itself have lost a frame.
        unsteady = sum(np.median(np.hypot(*(other - usual))) > 0.15 * size for other in around)
        if unsteady <= len(around) // 4 and np.median(np.hypot(*(own - multiple * usual))) < 0.12 * size * max(
            multiple, 0.5
        ):
            found[index] = multiple
    return found
