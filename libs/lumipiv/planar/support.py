"""Decides where the images support the field: which vectors are measured, and why the others are not.

A cell is *matched* if it holds a spot on which the warped frames agree far better than they disagree nearby. Gaps
between matched cells are normal, so only a gap too wide for the recording's seeding counts. No grey value is compared
with a fixed number, so dim particles count as much as bright ones.
"""

import math

from lumipiv.kernels.filters import blur, totals
from lumipiv.kernels.kernel import kernel
from lumipiv.kernels.team import (
    HALF,
    ONE,
    ZERO,
    Array,
    Real,
    f32,
    inline,
    lanes,
    larger,
    rough_log2,
    smaller,
    sum_of_four,
    sync,
)
from lumipiv.kernels.workspace import Workspace
from lumipiv.planar.field import CELL, Status
from lumipiv.planar.lighting import CONTRAST, FLOOR
from lumipiv.planar.spline import CENTRE, displacement, filter_rows
from lumipiv.planar.warp import RIM

LEVEL = 1  # support is judged on the halved images, where noise is weaker. Its cells are the blocks of `lighting`.
MEASURED, HIDDEN, FAILED = int(Status.MEASURED), int(Status.HIDDEN), int(Status.FAILED)
SEEN, AGREEMENT, DISAGREEMENT, POWER = range(4)  # channels, each weighted by the share of the cell that is seen
COUNT, LOG_POWER, FLOORS = range(3)  # sums over a pair's matched cells
TILE = 128

MATCH_RATIO = f32(2.5)  # of agreement to disagreement, which noise alone reaches in about one cell of a hundred
LEAST_INFORMATION = f32(0.3)  # px⁻², in a cell's worst direction: an edge or a streak has less
LEAST_CORRELATION, LEAST_NEARBY = f32(0.3), f32(0.25)  # over σ of 18 px, and of 8
FAINT_CORRELATION, RIM_CORRELATION = f32(0.6), f32(0.7)
GAP_SHARE = f32(0.1)  # of the usual share of matched cells
LEAST_MATCHED = f32(0.05)
CROWDED = f32(0.1)
ISLAND = f32(2.5)  # what has this many times more gap than match around it has matched by chance
BLANK = f32(1e-2)  # a frame with this share of the other's contrast shows nothing
LEAST_SEEN, LEAST_SEEN_IF_UNUSABLE = f32(0.1), f32(0.25)  # of the pixels nearby
STILL = f32(0.5)  # px
# As log2 of a power over the particles' usual one.
FAINT, DARK, GLARE = f32(-3.5), f32(-1.7), f32(4)


@kernel(tile=TILE, scratch=(5, CELL * TILE), weight=4)
def _compare(
    n: int, row: int, left: int, width: int, scratch: Array, warped: Array, lighting: Array, cells: Array
) -> None:
    for i in lanes(CELL * width):
        count = means = differences = squared_means = squared_differences = ZERO
        for line in range(CELL):
            y, x = RIM + CELL * row + line, RIM + CELL * left + i
            mean, difference = warped[n, 0, y, x], warped[n, 1, y, x]
            count += ONE if mean != ZERO else ZERO
            means, squared_means = means + mean, squared_means + mean * mean
            differences, squared_differences = differences + difference, squared_differences + difference * difference
        scratch[0, i], scratch[1, i], scratch[2, i] = count, means, squared_means
        scratch[3, i], scratch[4, i] = differences, squared_differences
    sync()
    for i in lanes(width):
        x, count = left + i, sum_of_four(scratch, 0, i)
        common = (sum_of_four(scratch, 2, i) - sum_of_four(scratch, 1, i) ** 2 / (count + f32(1e-6))) * f32(1 / 16)
        apart = (sum_of_four(scratch, 4, i) - sum_of_four(scratch, 3, i) ** 2 / (count + f32(1e-6))) * f32(1 / 64)
        limit = ONE / (ONE + common + apart)  # one bright speck must not speak for its surroundings
        contrasts = abs(lighting[n, CONTRAST, row, x]), abs(lighting[n, CONTRAST + 1, row, x])
        if smaller(contrasts[0], contrasts[1]) < BLANK * larger(contrasts[0], contrasts[1]):
            common = apart
        cells[n, SEEN, row, x] = count * f32(1 / 16)
        cells[n, AGREEMENT, row, x], cells[n, DISAGREEMENT, row, x] = (common - apart) * limit, apart * limit
        cells[n, POWER, row, x] = abs(common + apart) * contrasts[0] * contrasts[1]


@kernel(tile=512, scratch=(1, 512))
def _match(
    n: int,
    row: int,
    left: int,
    width: int,
    scratch: Array,
    cells: Array,
    near: Array,
    information: Array,
    lighting: Array,
    matched: Array,
) -> None:
    for i in lanes(width):
        x, seen = left + i, cells[n, SEEN, row, left + i]
        noise = near[n, DISAGREEMENT, row, x] / (near[n, SEEN, row, x] + f32(1e-6)) + f32(1e-3)
        across, mixed, down = information[n, 0, row, x], information[n, 1, row, x], information[n, 2, row, x]
        worst = HALF * (across + down) - math.sqrt((HALF * (across - down)) ** 2 + mixed * mixed)
        agrees = cells[n, AGREEMENT, row, x] > MATCH_RATIO * noise * seen
        scratch[0, i] = seen if agrees & (worst > LEAST_INFORMATION) else ZERO
    for i in lanes(width):
        # What the user masked says nothing about its surroundings, but what is unusable is part of a gap.
        counted = cells[n, SEEN, row, left + i] if lighting[n, CONTRAST, row, left + i] > ZERO else ONE
        matched[n, 0, row, left + i], matched[n, 1, row, left + i] = scratch[0, i], counted


@inline
def _unlike(cells: Array, n: int, row: int, x: int, least: Real) -> bool:
    agreement, disagreement = cells[n, AGREEMENT, row, x], cells[n, DISAGREEMENT, row, x]
    return agreement < least * (agreement + disagreement + disagreement)


@inline
def _log_power(cells: Array, n: int, row: int, x: int) -> Real:
    return rough_log2(cells[n, POWER, row, x] / (cells[n, SEEN, row, x] + f32(1e-6)))


@kernel()
def _sum_matched(
    plane: int, row: int, left: int, width: int, scratch: Array, matched: Array, cells: Array, lighting: Array
) -> Real:
    n, which, total = plane // 3, plane % 3, ZERO
    for i in lanes(width):
        power, floor = _log_power(cells, n, row, left + i), lighting[n, FLOOR, row, left + i]
        total += matched[n, 0, row, left + i] * (power if which == LOG_POWER else floor if which == FLOORS else ONE)
    return total


@inline
def _usual(sums: Array, n: int, which: int) -> Real:
    return sums[3 * n + which, 0] / (sums[3 * n + COUNT, 0] + f32(1e-6))


@inline
def _badly_lit(cells: Array, lighting: Array, sums: Array, n: int, row: int, x: int, darkness: Real) -> bool:
    power, excess = _usual(sums, n, LOG_POWER), lighting[n, FLOOR, row, x] - _usual(sums, n, FLOORS)
    glaring = (excess > ZERO) & (rough_log2(excess * excess) > power + GLARE)
    return glaring | (_log_power(cells, n, row, x) < power + darkness)


@kernel(tile=TILE, scratch=(5, TILE + 16))
def _drop_doubtful(
    n: int, row: int, left: int, width: int, scratch: Array,
    potentials: Array, cells: Array, near: Array, lighting: Array, sums: Array, matched: Array,
) -> None:  # fmt: skip
    """In the dark or in glare, what stands still or hardly matches is the sensor's own pattern, or a surface."""
    filter_rows(scratch, potentials, n, row, CENTRE, left, width)
    sync()
    for i in lanes(width):
        right, down = displacement(scratch, i, CENTRE)
        scratch[4, i] = right * right + down * down
    for i in lanes(width):
        x = left + i
        doubtful = (scratch[4, i] < STILL * STILL) | _unlike(near, n, row, x, FAINT_CORRELATION)
        scratch[4, i] = ZERO if doubtful & _badly_lit(cells, lighting, sums, n, row, x, FAINT) else ONE
    for i in lanes(width):
        matched[n, 0, row, left + i] *= scratch[4, i]


@kernel()
def _sum_crowding(plane: int, row: int, left: int, width: int, scratch: Array, matched: Array, wide: Array) -> Real:
    """The two sums whose ratio is the share of matched cells around a typical matched one."""
    n, total = plane >> 1, ZERO
    for i in lanes(width):
        share = wide[n, 0, row, left + i] / (wide[n, 1, row, left + i] + f32(1e-6))
        total += matched[n, 0, row, left + i] * (ONE if plane & 1 else share)
    return total


@inline
def _gap_window(crowding: Array, n: int) -> tuple[int, Real]:
    """The narrowest window that is hardly ever empty by chance, and the share of matched cells that is empty."""
    share = crowding[2 * n, 0] / (crowding[2 * n + 1, 0] + f32(1e-6))
    return 0 if share > f32(0.75) else 1 if share > f32(0.25) else 2, GAP_SHARE * share


@kernel()
def _find_gaps(
    n: int,
    row: int,
    left: int,
    width: int,
    scratch: Array,
    windows: Array,
    near: Array,
    middle: Array,
    crowding: Array,
    gaps: Array,
) -> None:
    window, least = _gap_window(crowding, n)
    for i in lanes(width):
        x = left + i
        empty = windows[window, n, 0, row, x] < least * windows[window, n, 1, row, x]
        empty |= windows[2, n, 0, row, x] < LEAST_MATCHED * windows[2, n, 1, row, x]
        # The narrow window holds too few particles to judge by, unless it is full of ones that do not match.
        crowded = near[n, DISAGREEMENT, row, x] > CROWDED * near[n, SEEN, row, x]
        unlike = _unlike(middle, n, row, x, LEAST_CORRELATION) | (crowded & _unlike(near, n, row, x, LEAST_NEARBY))
        gaps[n, 0, row, x] = ONE if empty | unlike else ZERO
        gaps[n, 1, row, x] = ZERO if empty | unlike else near[n, SEEN, row, x]


@kernel()
def _judge(
    n: int, row: int, left: int, width: int, scratch: Array,
    gaps: Array, beside: Array, windows: Array, near: Array, lighting: Array,
    sums: Array, crowding: Array, status: Array,
) -> None:  # fmt: skip
    window, least = _gap_window(crowding, n)
    for i in lanes(width):
        x = left + i
        # A window is empty only well inside a gap, so the gap is grown back out to where the matched cells begin.
        thin = windows[0, n, 0, row, x] < f32(4.5) * least * windows[0, n, 1, row, x]
        in_gap = (gaps[n, 0, row, x] > ZERO) | ((beside[window, n, 0, row, x] > f32(0.05)) & thin)
        in_gap |= beside[2, n, 0, row, x] > ISLAND * beside[2, n, 1, row, x]
        unusable = lighting[n, CONTRAST, row, x] < ZERO
        unseen = near[n, SEEN, row, x] < (LEAST_SEEN_IF_UNUSABLE if unusable else LEAST_SEEN)
        # At the rim of a shadow, the few particles that can be seen do match.
        mismatched = _unlike(near, n, row, x, RIM_CORRELATION) & ~_badly_lit(near, lighting, sums, n, row, x, DARK)
        why = FAILED if (unseen | mismatched) & ~unusable else HIDDEN
        status[n, row, x] = why if in_gap | unseen else MEASURED


def _windows(work: Workspace, name: str, planes: Array) -> Array:
    """The planes averaged with σ of 8, 18 and 37 pixels."""
    windows = work.array(name, 3, *planes.shape)
    blur(blur(blur(planes, windows[0], 1), windows[1], 2), windows[2], 4)
    return windows


def judge_support(work: Workspace, warped: Array, information: Array, potentials: Array, lighting: Array) -> Array:
    """The status of each cell of level `LEVEL`, from that level's last pass and the frames' `lighting`."""
    pairs, _, rows, columns = lighting.shape
    grid = pairs, rows, columns
    cells, near, middle = (work.array(name, pairs, 4, rows, columns) for name in ("compared", "near", "middle"))
    matched, gaps = work.array("matched", pairs, 2, rows, columns), work.array("gaps", pairs, 2, rows, columns)
    sums, crowding = totals(work, "matched sums", 3 * pairs), totals(work, "crowding", 2 * pairs)
    status = work.array("support", pairs, rows, columns, dtype="uint8")
    _compare(grid, warped, lighting, cells)
    blur(blur(cells, near, 1), middle, 2)
    _match(grid, cells, near, information, lighting, matched)
    _sum_matched.sum(sums, 0, (3 * pairs, rows, columns), matched, cells, lighting)
    _drop_doubtful(grid, potentials, cells, near, lighting, sums, matched)
    windows = _windows(work, "matched windows", matched)
    _sum_crowding.sum(crowding, 0, (2 * pairs, rows, columns), matched, windows[2])
    _find_gaps(grid, windows, near, middle, crowding, gaps)
    _judge(grid, gaps, _windows(work, "gap windows", gaps), windows, near, lighting, sums, crowding, status)
    return status
