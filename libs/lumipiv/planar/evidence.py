"""Turns what is left between the warped frames into evidence about each cell's displacement."""

from lumipiv.kernels.filters import blur
from lumipiv.kernels.kernel import kernel
from lumipiv.kernels.team import HALF, ZERO, Array, Real, f32, inline, lanes, sum_of_four, sync
from lumipiv.kernels.workspace import Workspace
from lumipiv.planar.field import CELL
from lumipiv.planar.solver import Evidence, Level, store_pull
from lumipiv.planar.spline import MARGIN
from lumipiv.planar.warp import RIM

TILE = 64
PIXELS = CELL * TILE + 16
# Rows of the scratch space: four quantities on each of six pixel rows, four column sums, seven running sums.
MEAN, DIFFERENCE, ACROSS, DOWN, COLUMNS, SUMS, LIGHT = 0, 6, 12, 18, 24, 28, 34
SIDE = f32(0.75)  # weight of a neighbouring pixel in the fit of a particle's change in brightness
FAINT = f32(1.0)  # light whose square is below this is not worth such a fit
TYPICAL_SHARE = f32(0.6)  # of the surroundings' mismatch, added to a cell's so that a lucky match cannot dominate
NOISE_LIGHT = f32(1.5)  # a cell with no more light than this, over its mismatch, holds mostly noise
EDGE = f32(0.025)  # texture less round than this (a spot has 1/4) is the edge of a body or of glare
LEAST_MISMATCH = f32(2e-3)


@inline
def _down_sum(scratch: Array, quantity: int, line: int, i: int) -> Real:
    outer = scratch[MEAN + line, i] * scratch[quantity + line, i]
    outer += scratch[MEAN + line + 2, i] * scratch[quantity + line + 2, i]
    return SIDE * outer + scratch[MEAN + line + 1, i] * scratch[quantity + line + 1, i]


@inline
def _across_sum(scratch: Array, row: int, i: int) -> Real:
    return SIDE * (scratch[row, i] + scratch[row, i + 2]) + scratch[row, i + 1]


@inline
def _add_line(scratch: Array, line: int, count: int) -> None:
    for i in lanes(count + 8):
        scratch[COLUMNS, i] = _down_sum(scratch, MEAN, line, i)
        scratch[COLUMNS + 1, i] = _down_sum(scratch, DIFFERENCE, line, i)
        scratch[COLUMNS + 2, i] = _down_sum(scratch, ACROSS, line, i)
        scratch[COLUMNS + 3, i] = _down_sum(scratch, DOWN, line, i)
    sync()
    for i in lanes(count):
        # A particle that crosses the sheet changes brightness, which beside another looks like motion.
        # So whatever a local change of brightness could explain is taken out of the difference and the slopes.
        share = scratch[MEAN + line + 1, i + 1] / (_across_sum(scratch, COLUMNS, i) + FAINT)
        difference = scratch[DIFFERENCE + line + 1, i + 1] - share * _across_sum(scratch, COLUMNS + 1, i)
        across = scratch[ACROSS + line + 1, i + 1] - share * _across_sum(scratch, COLUMNS + 2, i)
        down = scratch[DOWN + line + 1, i + 1] - share * _across_sum(scratch, COLUMNS + 3, i)
        products = across * across, across * down, down * down, across * difference, down * difference, difference**2
        for k in range(6):
            scratch[SUMS + k, i] = products[k] + (scratch[SUMS + k, i] if line else ZERO)
        scratch[LIGHT, i] = scratch[MEAN + line + 1, i + 1] ** 2 + (scratch[LIGHT, i] if line else ZERO)
    sync()


@kernel(tile=TILE, scratch=(LIGHT + 1, PIXELS), weight=20)
def _sum_cells(
    n: int, row: int, left: int, width: int, scratch: Array, warped: Array, sums: Array, mismatch: Array
) -> None:
    count = CELL * width
    for line in range(CELL + 2):
        y = RIM - 1 + CELL * row + line
        for i in lanes(count + 8):
            x = RIM - 1 + CELL * left + i
            scratch[MEAN + line, i] = warped[n, 0, y, x]
            scratch[DIFFERENCE + line, i] = warped[n, 1, y, x]
            scratch[ACROSS + line, i] = HALF * (warped[n, 0, y, x + 1] - warped[n, 0, y, x - 1])
            scratch[DOWN + line, i] = HALF * (warped[n, 0, y + 1, x] - warped[n, 0, y - 1, x])
    _add_line(scratch, 0, count)
    _add_line(scratch, 1, count)
    _add_line(scratch, 2, count)
    _add_line(scratch, 3, count)
    for k in range(5):
        for i in lanes(width):
            sums[n, k, row, left + i] = sum_of_four(scratch, SUMS + k, i)
    for i in lanes(width):
        sums[n, 5, row, left + i] = sum_of_four(scratch, LIGHT, i) * f32(1 / CELL**2)
    for i in lanes(width):
        mismatch[n, 0, row, left + i] = sum_of_four(scratch, SUMS + 5, i) * f32(1 / CELL**2)


@kernel(tile=512, scratch=(1, 512))
def _weigh_cells(
    n: int, row: int, left: int, width: int, scratch: Array,
    sums: Array, mismatch: Array, nearby: Array, typical: Array, information: Array, pull: Array, pixel: float,
) -> None:  # fmt: skip
    """Discounts cells that match badly, such as those with a particle that has left the sheet."""
    size = f32(pixel)
    for i in lanes(width):
        x = left + i
        own = f32(0.45) * mismatch[n, 0, row, x] + f32(0.55) * nearby[n, 0, row, x]
        mismatched = own + TYPICAL_SHARE * typical[n, 0, row, x] + LEAST_MISMATCH
        light = sums[n, 5, row, x]
        across, mixed, down = sums[n, 0, row, x], sums[n, 1, row, x], sums[n, 2, row, x]
        roundness = abs(across * down - mixed * mixed) / ((across + down) ** 2 + f32(1e-12))
        particle = light / (light + NOISE_LIGHT * mismatched) * roundness / (roundness + EDGE)
        scratch[0, i] = particle / mismatched / size
    for k in range(3):
        for i in lanes(width):
            information[n, k, row, left + i] = sums[n, k, row, left + i] * scratch[0, i] / size
    for i in lanes(width):
        x, weight = left + i, scratch[0, i]
        mean = HALF * (sums[n, 0, row, x] + sums[n, 2, row, x]) * weight / size
        store_pull(pull, n, row, x, sums[n, 3, row, x] * weight, sums[n, 4, row, x] * weight, mean)


def gather_evidence(work: Workspace, warped: Array, level: Level, pixel: float) -> Evidence:
    """One Gauss-Newton linearisation. `pixel` is the size of the warped images' pixels."""
    pairs = warped.shape[0]
    grid = pairs, *level.cells
    sums = work.array("cell sums", pairs, 6, *level.cells)
    mismatch, nearby, typical = (work.array(name, pairs, 1, *level.cells) for name in ("mismatch", "nearby", "typical"))
    _sum_cells(grid, warped, sums, mismatch)
    blur(blur(mismatch, nearby, 1), typical, 3)
    evidence = Evidence.of(work, level)
    _weigh_cells(grid, sums, mismatch, nearby, typical, evidence.information, evidence.pull, pixel)
    return evidence


@kernel(tile=512, scratch=(6, 512))
def _merge_cells(
    n: int, row: int, left: int, width: int, scratch: Array,
    fine_information: Array, fine_pull: Array, information: Array, pull: Array,
) -> None:  # fmt: skip
    rows, columns = fine_information.shape[2:]
    for c in range(3):
        for i in lanes(width):
            scratch[c, i] = scratch[3 + c, i] = ZERO
        for y in range(2 * row, min(2 * row + 2, rows)):
            for i in lanes(width):
                x = 2 * (left + i)
                second = fine_information[n, c, y, min(x + 1, columns - 1)] if x + 1 < columns else ZERO
                scratch[c, i] += fine_information[n, c, y, x] + second
            for i in lanes(width):
                x = MARGIN + 2 * (left + i)
                scratch[3 + c, i] += fine_pull[n, c, MARGIN + y, x] + fine_pull[n, c, MARGIN + y, x + 1]
        for i in lanes(width):
            information[n, c, row, left + i] = scratch[c, i]
    for i in lanes(width):
        store_pull(pull, n, row, left + i, scratch[3, i], scratch[4, i], scratch[5, i])


def coarsen(work: Workspace, fine: Evidence, level: Level) -> Evidence:
    """The same evidence on the next level's cells, where solving costs a quarter."""
    pairs = level.grid[0]
    # This level's own information is still needed, to judge the support.
    coarse = Evidence(work.array("merged", pairs, 3, *level.cells), Evidence.of(work, level).pull)
    _merge_cells((pairs, *level.cells), fine.information, fine.pull, coarse.information, coarse.pull)
    return coarse
