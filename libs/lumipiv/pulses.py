"""Tells from the images whether numbered frames are evenly spaced in time, or come in double pulses.

A link joins a frame to the next. In an even recording, neighbouring links show the same step. In a double-pulsed
one, every other link shows a longer step, or nothing that matches.
"""

import logging
import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from lumipiv.io.sources import BACKGROUND_FRAMES, Pair, Source, evenly
from lumipiv.links import SMALLEST_SHARE, Link, Links, delay_ratio, step_ratio

log = logging.getLogger(__name__)

CROP = 384  # side of the part that is looked at first: room for a 48 px step
SAMPLES = 7  # places in the recording, of four frames each
GRADUAL = 2.2  # the most that a step changes over two frames when it is the flow that speeds up or slows down


@dataclass(frozen=True)
class Rhythm:
    """What the samples showed."""

    links: Links
    double: bool | None  # None if nothing moved or nothing matched
    clear: bool  # whether enough samples all said the same
    ratio: float = math.inf  # of the delay between pairs to the delay within one


def find_rhythm(source: Source, shape: tuple[int, int], box: tuple[slice, slice], device: str) -> Rhythm:
    """Looks quickly at the middle of the image, and wider or closer only if that does not settle the matter."""
    rows, columns = (
        slice(span.start + margin, span.stop - margin)
        for span in box
        for margin in [max(0, (span.stop - span.start - CROP) // 2)]
    )
    middle = Links(source, shape, (rows, columns), "fast", device)
    rhythm = _sample(middle, source.ticks, SAMPLES)
    if not rhythm.clear:
        rhythm = _sample(middle, source.ticks, 4 * SAMPLES)
    if rhythm.double is None and (rows, columns) != box:
        rhythm = _sample(Links(source, shape, box, "fast", device), source.ticks, SAMPLES)
    if rhythm.double is None:
        rhythm = _sample(Links(source, shape, (rows, columns), "balanced", device), source.ticks, SAMPLES)
    return rhythm


def _sample(links: Links, ticks: Sequence[int], samples: int) -> Rhythm:
    """Three links in a row cast one vote."""
    even = 0
    alternating: list[float] = []
    lone: list[float] = []
    for index in evenly([index for index in range(len(ticks) - 2) if ticks[index + 2] == ticks[index] + 2], samples):
        one, two = (delay_ratio(links[at], links[at + 1]) for at in (index, index + 1))
        if one is None or two is None:
            lone += [ratio for ratio in (one, two) if ratio is not None]
        elif (one > 1 > two) or (one < 1 < two):
            if not any(_turns(links, at) for at in range(index, index + 3)):
                alternating.append(_at_least_one(one))
        elif 1 in (one, two) and (one > 1 or two < 1):  # two long links in a row: double pulses that lost a frame?
            lone.append(one * two)
        else:
            even += 1 in (one, two) or 1 / GRADUAL < one * two < GRADUAL
    clear = even + len(alternating) >= 3 and not (even and alternating)
    if not even and not alternating:  # too few usable frames in a row
        even, alternating = lone.count(1), [_at_least_one(ratio) for ratio in lone if ratio != 1]
    if len(alternating) > even:
        # On the low side, since every lost frame makes a delay look longer.
        return Rhythm(links, True, clear, sorted(alternating)[(len(alternating) - 1) // 4])
    return Rhythm(links, False if even else None, clear)


def _turns(links: Links, index: int) -> bool:
    """Whether the flow reverses during this link, whose step is then no measure of its delay."""
    if (link := links[index]) is None or link.measured < SMALLEST_SHARE:
        return False
    before, after = links[index - 1], links[index + 1]
    if before is None or after is None or min(before.measured, after.measured) < 0.75 * link.measured:
        return False  # chance matches point anywhere
    opposed = before.moving & after.moving & ((before.steps * after.steps).sum(axis=0) < 0)
    return bool(opposed.mean() >= max(SMALLEST_SHARE, min(before.moving.mean(), after.moving.mean()) / 2))


def _at_least_one(ratio: float) -> float:
    return max(ratio, 1 / ratio) if ratio else math.inf


def double_pulses(rhythm: Rhythm, ticks: Sequence[int]) -> list[Pair]:
    """Pairs each first pulse with its second. Every link is looked at, since a lost frame shifts all that follow."""
    if len(ticks) > 200:
        log.info("checking that none of %d double-pulsed frames was lost", len(ticks))
    sure: list[int] = []
    index = 0
    while index < len(ticks) - 1:
        if _beats_neighbours(rhythm, index, follows_a_pair=sure[-1:] == [index - 2]):
            sure.append(index)
            index += 1
        index += 1
    confirmed = [index for index in sure if not _is_long(rhythm, index, sure, rhythm.ratio**0.8)]
    longest = min(rhythm.ratio**0.8, 2)
    between = [index for index in _fill_between(confirmed, ticks) if not _is_long(rhythm, index, confirmed, longest)]
    return number_pairs(sorted(confirmed + between), ticks)


def sample_pairs(rhythm: Rhythm, ticks: Sequence[int]) -> list[Pair]:
    """A few sure pairs from all over a double-pulsed recording, without looking at the rest."""
    firsts = {
        index
        for place in evenly(range(len(ticks) - 2), BACKGROUND_FRAMES)
        for index in (place, place + 1)
        if _beats_neighbours(rhythm, index, follows_a_pair=False)
    }
    return number_pairs(sorted(firsts), ticks)


def starts_a_pair(rhythm: Rhythm, index: int, firsts: Sequence[int], *, on_beat: bool, ended: bool) -> bool | None:
    """For frames that are still coming, after the pairs that start at `firsts`. None if it takes another to tell."""
    links, ticks = rhythm.links, rhythm.links.source.ticks
    if ticks[index + 1] != ticks[index] + 1 or _is_long(rhythm, index, firsts, rhythm.ratio**0.8):
        return False
    follows_a_pair = on_beat and index - 2 in firsts
    has_next = ended or index + 2 < len(ticks)
    is_comparable = has_next or (follows_a_pair and links[index - 1] is not None)
    if is_comparable and _beats_neighbours(rhythm, index, follows_a_pair=follows_a_pair):
        return True
    if not has_next:
        return None
    # Where the images show nothing against it, as in fluid at rest, the beat goes on.
    ratios = (delay_ratio(links[index], links[index + side]) for side in (-1, 1))
    return on_beat and all(ratio is None or ratio >= 1 for ratio in ratios)


def _beats_neighbours(rhythm: Rhythm, index: int, *, follows_a_pair: bool) -> bool:
    if (link := rhythm.links[index]) is None or not link.alive:
        return False
    if follows_a_pair and rhythm.ratio == math.inf and _alike(rhythm.links[index - 2], rhythm.links[index]):
        return True  # spares measuring the links between pairs, where these show nothing
    ratios = [delay_ratio(rhythm.links[index], rhythm.links[index + side]) for side in (-1, 1)]
    known = [ratio for ratio in ratios if ratio is not None]
    # To break the beat takes more: where the flow is near rest, a long delay can show the smaller step.
    least = 1 if follows_a_pair else min(math.sqrt(rhythm.ratio), 1.35)
    return not known or (min(known) >= least and max(known) > 1 and not _turns(rhythm.links, index))


def _alike(first: Link | None, second: Link | None) -> bool:
    ratio = delay_ratio(first, second)
    return ratio is not None and 0.7 < ratio < 1.4


def _is_long(rhythm: Rhythm, index: int, sure: Sequence[int], longest: float) -> bool:
    """Whether a link's step is too long beside the sure pairs on either side, as when it joins two lone frames."""
    if (link := rhythm.links[index]) is None or not link.alive:
        return False
    nearest = sure[max(0, bisect_left(sure, index) - 1) : bisect_right(sure, index) + 1]
    ratios = [step_ratio(rhythm.links[other], link) for other in nearest if other != index]
    finite = [ratio for ratio in ratios if ratio is not None and 0 < ratio < math.inf]
    return bool(finite) and min(finite) > longest


def _fill_between(sure: list[int], ticks: Sequence[int]) -> list[int]:
    """The pairs that the images could not confirm, where the pairs around them leave no doubt of their place."""
    taken = {index + side for index in sure for side in (0, 1)}
    runs: list[list[int]] = []
    for index in range(len(ticks)):
        if index not in taken:
            if runs and runs[-1][-1] == index - 1 and ticks[index] == ticks[index - 1] + 1:
                runs[-1].append(index)
            else:
                runs.append([index])
    firsts: list[int] = []
    for run in runs:
        start, stop = run[0], run[-1] + 1
        after_a_pair = start - 1 in taken and ticks[start] == ticks[start - 1] + 1
        before_a_pair = stop in taken and ticks[stop] == ticks[stop - 1] + 1
        if len(run) % 2 and after_a_pair == before_a_pair:
            continue
        start += len(run) % 2 if before_a_pair else 0
        firsts += range(start, stop - 1, 2)
    return firsts


def number_pairs(firsts: Sequence[int], ticks: Sequence[int]) -> list[Pair]:
    """A pair that lost a frame still takes up its turn."""
    pairs = [Pair(first, first + 1, ticks[first] // 2) for first in firsts[:1]]
    for earlier, first in pairwise(firsts):
        pairs.append(Pair(first, first + 1, pairs[-1].tick + (ticks[first] - ticks[earlier] + 1) // 2))
    return pairs
