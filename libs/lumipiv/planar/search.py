"""The first guess, from cross-correlation of blocks in images reduced four times. It gives the method its reach.

One block alone is easily fooled, so each hands its correlations on to its neighbours, which may differ a little from
it, before any peak is chosen (semi-global matching).
"""

import math

from lumipiv.kernels.kernel import kernel
from lumipiv.kernels.team import HALF, ONE, TWO, ZERO, Array, Real, clamp, f32, inline, lanes, larger, sync
from lumipiv.kernels.workspace import Workspace
from lumipiv.planar.frames import size_of
from lumipiv.planar.lighting import BORDER
from lumipiv.planar.solver import Evidence, Solver, store_pull

LEVEL = 3  # a block is one of this level's cells
REDUCTION = 4
BLOCK = 8
REACH = 16  # in reduced pixels
SPAN = 2 * REACH + 1
# A block's correlations lie in one row, STRIDE to each shift down. The spare ones keep the rows of shifts apart.
STRIDE = BLOCK + 2 * REACH
SHIFTS = -(-SPAN * STRIDE // 16) * 16
GUARD = 2 * STRIDE + 16
NEVER = f32(-4)
CLEAR_PEAK, TRUST = f32(5), f32(3)  # a shared peak this high gives its block this much information, in px⁻²
FAINT = f32(15)  # a block with less speckle than this, such as one that is mostly masked, has less say
MEMORY = f32(0.85)  # how much of what a block was handed it hands on
SMALL_CHANGE, LARGE_CHANGE = f32(0.115), f32(0.24)  # the cost of differing by one reduced pixel, and by two


@kernel()
def _speckle(plane: int, row: int, left: int, width: int, scratch: Array, image: Array, speckle: Array) -> None:
    """Each pixel's difference from its surroundings, limited so that every particle counts about the same."""
    n, pulse, y = plane >> 1, plane & 1, BORDER + row
    for i in lanes(width):
        x = BORDER + left + i
        middle, excess = image[n, pulse, y, x], ZERO
        for other in (
            image[n, pulse, y - 2, x], image[n, pulse, y + 2, x], image[n, pulse, y, x - 2], image[n, pulse, y, x + 2]
        ):  # fmt: skip
            excess += middle - other if other == other else ZERO
        excess = excess * f32(1 / 4) if excess == excess else ZERO
        speckle[n, pulse, REACH + row, REACH + left + i] = excess / math.sqrt(ONE + excess * excess)


@inline
def _add_products(scratch: Array, speckle: Array, n: int, top: int, start: int, backward: bool) -> None:
    """Half of a block's rows are sought in the next frame and half in the previous, so a step belongs to its middle."""
    own, other = (1, 0) if backward else (0, 1)
    for y in range(STRIDE):
        for i in lanes(STRIDE):
            down, right = (STRIDE - 1 - y, STRIDE - 1 - i) if backward else (y, i)
            scratch[0, y * STRIDE + i] = speckle[n, other, top + down, start + right]
    for y in range(BLOCK):
        for i in lanes(BLOCK):
            down, right = (BLOCK - 1 - y, BLOCK - 1 - i) if backward else (y, i)
            scratch[3, y * BLOCK + i] = speckle[n, own, REACH + top + down, REACH + start + right]
    sync()
    for y in range(0, BLOCK, 4):
        for i in lanes(SHIFTS):
            total = scratch[1, i]
            for x in range(BLOCK):
                total += scratch[3, y * BLOCK + x] * scratch[0, y * STRIDE + x + i]
                total += scratch[3, (y + 2) * BLOCK + x] * scratch[0, (y + 2) * STRIDE + x + i]
            scratch[1, i] = total
    sync()


@kernel(tile=16, scratch=(4, STRIDE * STRIDE + 32), weight=1000)
def _correlate(n: int, row: int, left: int, width: int, scratch: Array, speckle: Array, scores: Array) -> None:
    for i in lanes(32):
        scratch[0, STRIDE * STRIDE + i] = ZERO
    for y in range(SPAN + 1):
        for i in lanes(STRIDE):
            # Of two equal peaks, as where there is nothing to see, the shorter step wins.
            distance = f32(abs(i - REACH) + abs(y - REACH))
            scratch[2, y * STRIDE + i] = f32(-1e-3) * distance if (i < SPAN) & (y < SPAN) else NEVER
    for column in range(left, left + width):
        top, start, energy = BLOCK * row, BLOCK * column, FAINT
        for y in range(BLOCK):
            for x in range(BLOCK):
                energy += speckle[n, 0, REACH + top + y, REACH + start + x] ** 2
                energy += speckle[n, 1, REACH + top + y, REACH + start + x] ** 2
        for i in lanes(SHIFTS):
            scratch[1, i] = ZERO
        _add_products(scratch, speckle, n, top, start, False)
        _add_products(scratch, speckle, n, top, start, True)
        gain = TWO / energy
        for i in lanes(SHIFTS):
            scores[n, row, column, i] = scratch[1, i] * gain + scratch[2, i]


@inline
def _best_nearby(scratch: Array, row: int, at: int, step: int) -> Real:
    near = larger(scratch[row, at - step], scratch[row, at + step]) - SMALL_CHANGE
    far = larger(scratch[row, at - 2 * step], scratch[row, at + 2 * step]) - LARGE_CHANGE
    return larger(larger(near, far), scratch[row, at])


@kernel(scratch=(3, SHIFTS + 2 * GUARD), weight=10_000)
def _hand_on(
    n: int, line: int, left: int, width: int, scratch: Array, scores: Array, shared: Array, along_rows: bool
) -> None:
    """Carries the scores along one line of blocks, and back."""
    count = scores.shape[2] if along_rows else scores.shape[1]
    for back in range(2):
        for i in lanes(SHIFTS + 2 * GUARD):
            scratch[0, i] = scratch[1, i] = ZERO
        for step in range(count):
            place = count - 1 - step if back else step
            row, column = (line, place) if along_rows else (place, line)
            sync()
            for i in lanes(SHIFTS):
                scratch[1, GUARD + i] = _best_nearby(scratch, 0, GUARD + i, 1)
            sync()
            for i in lanes(SHIFTS):
                scratch[2, i] = MEMORY * _best_nearby(scratch, 1, GUARD + i, STRIDE)
                scratch[0, GUARD + i] = scratch[2, i] + scores[n, row, column, i]
            if back:
                for i in lanes(SHIFTS):
                    shared[n, row, column, i] += HALF * scratch[2, i]
            else:
                for i in lanes(SHIFTS):
                    shared[n, row, column, i] = scratch[0, GUARD + i] - HALF * scratch[2, i]
        sync()


@inline
def _vertex(before: Real, peak: Real, after: Real) -> Real:
    return clamp(HALF * (after - before) / (TWO * peak - before - after + f32(1e-6)), -HALF, HALF)


@kernel(tile=16, scratch=(1, STRIDE), weight=100)
def _pick(n: int, row: int, left: int, width: int, scratch: Array, scores: Array, peaks: Array) -> None:
    for column in range(left, left + width):
        for i in lanes(STRIDE):
            scratch[0, i] = NEVER
        for y in range(1, SPAN - 1):
            for i in lanes(STRIDE):
                scratch[0, i] = larger(scores[n, row, column, y * STRIDE + i], scratch[0, i])
        sync()
        for _ in lanes(1):
            x, y = REACH, REACH
            for other in range(1, SPAN - 1):
                x = other if scratch[0, other] > scratch[0, x] else x
            for other in range(1, SPAN - 1):
                y = other if scores[n, row, column, other * STRIDE + x] == scratch[0, x] else y
            at, peak = y * STRIDE + x, scratch[0, x]
            right = f32(x - REACH) + _vertex(scores[n, row, column, at - 1], peak, scores[n, row, column, at + 1])
            down = f32(y - REACH) + _vertex(
                scores[n, row, column, at - STRIDE], peak, scores[n, row, column, at + STRIDE]
            )
            peaks[n, 0, row, column], peaks[n, 1, row, column], peaks[n, 2, row, column] = right, down, peak
        sync()


@inline
def _trust(peak: Real) -> Real:
    return TRUST * clamp(peak / CLEAR_PEAK, f32(0.03), ONE) ** 2


@kernel()
def _average(n: int, component: int, left: int, width: int, scratch: Array, peaks: Array, mean: Array) -> None:
    for _ in lanes(1):
        total = weights = ZERO
        for row in range(peaks.shape[2]):
            for column in range(peaks.shape[3]):
                total += _trust(peaks[n, 2, row, column]) * peaks[n, component, row, column]
                weights += _trust(peaks[n, 2, row, column])
        mean[n, component] = f32(REDUCTION) * total / weights


@kernel()
def _as_evidence(
    n: int, row: int, left: int, width: int, scratch: Array, peaks: Array, mean: Array, information: Array, pull: Array
) -> None:
    for i in lanes(width):
        column = left + i
        weight = _trust(peaks[n, 2, row, column])
        information[n, 0, row, column], information[n, 1, row, column] = weight, ZERO
        information[n, 2, row, column] = weight
        right, down = (
            f32(REDUCTION) * peaks[n, 0, row, column] - mean[n, 0],
            f32(REDUCTION) * peaks[n, 1, row, column] - mean[n, 1],
        )
        store_pull(pull, n, row, column, weight * right, weight * down, weight)


def search(work: Workspace, image: Array, solver: Solver) -> None:
    """Starts the solver from the mean step in the reduced image, with the blocks' own steps as its evidence."""
    level = solver.levels[LEVEL]
    pairs, (rows, columns) = image.shape[0], level.cells
    speckle = work.array("speckle", pairs, 2, BLOCK * rows + 2 * REACH, BLOCK * columns + 2 * REACH)
    scores, shared = (work.array(name, pairs, rows, columns, SHIFTS) for name in ("scores", "shared scores"))
    peaks = work.array("peaks", pairs, 3, rows, columns)
    _speckle((2 * pairs, *size_of(image)), image, speckle)
    _correlate((pairs, rows, columns), speckle, scores)
    _hand_on((pairs, rows, 1), scores, shared, True)
    _hand_on((pairs, columns, 1), shared, scores, False)
    _pick((pairs, rows, columns), scores, peaks)
    work.release(scores, shared)
    evidence = Evidence.of(work, level)
    mean = work.array("mean step", pairs, 2)
    _average((pairs, 2, 1), peaks, mean)
    _as_evidence((pairs, rows, columns), peaks, mean, evidence.information, evidence.pull)
    solver.start_uniform(mean)
    solver.take(LEVEL, evidence)
