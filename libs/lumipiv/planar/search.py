"""The first guess, from cross-correlation of blocks in images reduced four times. It gives the method its reach.

One block alone is easily fooled, so each hands its correlations on to its neighbours, which may differ a little from
it, before any peak is chosen (semi-global matching).
"""

import math

from lumipiv.kernels.kernel import kernel
from lumipiv.kernels.team import HALF, ONE, TWO, ZERO, Array, Real, clamp, f32, inline, lanes, larger, sync
from lumipiv.kernels.workspace import Workspace
from lumipiv.planar.frames import BORDER, size_of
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
CHANCE_PEAK = f32(0.25)
FAINT = f32(15)  # a block with less speckle than this, such as one that is mostly masked, has less say
MEMORY = f32(0.8)  # how much of what a block was handed it hands on
SMALL_CHANGE, LARGE_CHANGE = f32(0.18), f32(0.55)  # the cost of differing by one reduced pixel, and by two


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


@kernel(tile=16, scratch=(3, STRIDE * STRIDE + 32))
def _correlate(n: int, row: int, left: int, width: int, scratch: Array, speckle: Array, scores: Array) -> None:
    top = BLOCK * row
    for i in lanes(32):
        scratch[0, STRIDE * STRIDE + i] = ZERO
    for i in lanes(SHIFTS):
        # Of two equal peaks, as where there is nothing to see, the shorter step wins.
        distance = f32(abs(i % STRIDE - REACH) + abs(i // STRIDE - REACH))
        scratch[2, i] = f32(-1e-3) * distance if i % STRIDE < SPAN and i < SPAN * STRIDE else NEVER
    for column in range(left, left + width):
        start = BLOCK * column
        for y in range(STRIDE):
            for i in lanes(STRIDE):
                scratch[0, y * STRIDE + i] = speckle[n, 1, top + y, start + i]
        energy = FAINT
        for y in range(BLOCK):
            for x in range(BLOCK):
                energy += speckle[n, 0, REACH + top + y, REACH + start + x] ** 2
                energy += speckle[n, 1, REACH + top + y, REACH + start + x] ** 2
        for i in lanes(SHIFTS):
            scratch[1, i] = ZERO
        sync()
        for y in range(BLOCK // 2):
            for i in lanes(SHIFTS):
                total = scratch[1, i]
                for x in range(BLOCK):
                    at = 2 * y * STRIDE + x + i
                    total += speckle[n, 0, REACH + top + 2 * y, REACH + start + x] * scratch[0, at]
                    total += speckle[n, 0, REACH + top + 2 * y + 1, REACH + start + x] * scratch[0, at + STRIDE]
                scratch[1, i] = total
        gain = TWO / energy
        for i in lanes(SHIFTS):
            scores[n, row, column, i] = scratch[1, i] * gain + scratch[2, i]
        sync()


@kernel(scratch=(3, SHIFTS + 2 * GUARD))
def _hand_on(
    n: int, line: int, left: int, width: int, scratch: Array, scores: Array, shared: Array, along_rows: bool
) -> None:
    """Carries the scores along one line of blocks, and back."""
    count = scores.shape[2] if along_rows else scores.shape[1]
    for back in range(2):
        for k in range(3):
            for i in lanes(SHIFTS + 2 * GUARD):
                scratch[k, i] = ZERO
        sync()
        for step in range(count):
            place = count - 1 - step if back else step
            row, column = (line, place) if along_rows else (place, line)
            for i in lanes(SHIFTS):
                at = GUARD + i
                scratch[1, at] = larger(larger(scratch[0, at - 1], scratch[0, at + 1]), scratch[0, at])
                scratch[2, at] = larger(larger(scratch[0, at - 2], scratch[0, at + 2]), scratch[1, at])
            sync()
            for i in lanes(SHIFTS):
                at = GUARD + i
                near = larger(larger(scratch[1, at - STRIDE], scratch[1, at + STRIDE]), scratch[1, at])
                far = larger(larger(scratch[2, at - STRIDE], scratch[2, at + STRIDE]), scratch[2, at])
                far = larger(larger(scratch[2, at - 2 * STRIDE], scratch[2, at + 2 * STRIDE]), far)
                handed = MEMORY * larger(larger(near - SMALL_CHANGE, far - LARGE_CHANGE), scratch[0, at])
                own = scores[n, row, column, i]
                scratch[0, at] = own + handed
                shared[n, row, column, i] = HALF * handed + (shared[n, row, column, i] if back else HALF * own)
            sync()


@inline
def _vertex(before: Real, peak: Real, after: Real) -> Real:
    return clamp(HALF * (after - before) / (TWO * peak - before - after + f32(1e-6)), -HALF, HALF)


@kernel(tile=16, scratch=(1, STRIDE))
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
            down = f32(y - REACH) + _vertex(scores[n, row, column, at - STRIDE], peak, scores[n, row, column, at + STRIDE])
            peaks[n, 0, row, column], peaks[n, 1, row, column], peaks[n, 2, row, column] = right, down, peak
        sync()


@inline
def _trust(peak: Real) -> Real:
    return clamp(peak - CHANCE_PEAK, f32(0.03), ONE) ** 2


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
        # A block's shift belongs half a step downstream of it.
        x = clamp(int(f32(column) + HALF - peaks[n, 0, row, column] * f32(0.5 / BLOCK)), 0, peaks.shape[3] - 1)
        y = clamp(int(f32(row) + HALF - peaks[n, 1, row, column] * f32(0.5 / BLOCK)), 0, peaks.shape[2] - 1)
        weight = _trust(peaks[n, 2, y, x])
        information[n, 0, row, column], information[n, 1, row, column] = weight, ZERO
        information[n, 2, row, column] = weight
        right, down = f32(REDUCTION) * peaks[n, 0, y, x] - mean[n, 0], f32(REDUCTION) * peaks[n, 1, y, x] - mean[n, 1]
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
    evidence = Evidence.of(work, level)
    mean = work.array("mean step", pairs, 2)
    _average((pairs, 2, 1), peaks, mean)
    _as_evidence((pairs, rows, columns), peaks, mean, evidence.information, evidence.pull)
    solver.start_uniform(mean)
    solver.take(LEVEL, evidence)
