"""What the networks see of a solve: ratios of signal to noise at each level, never the images or the flow itself.

For each steered level, and for the stream function and the potential, they see the energy that has been fitted and the
force that the images still exert, over what noise alone would exert. They also see the images' information across and
down. Each is averaged over a tile and over three wider windows.
"""

from lumipiv.kernels.filters import blur
from lumipiv.kernels.kernel import kernel
from lumipiv.kernels.team import ZERO, Array, f32, lanes, sum_of_four, sync
from lumipiv.kernels.workspace import Workspace
from lumipiv.planar.solver import COEFFICIENT, FORCE, INFORMATION, PRIOR_CELLS, STEERED, Solver
from lumipiv.planar.spline import PAD

ACROSS, DOWN = 4 * STEERED, 4 * STEERED + 1  # the channels of the information
CHANNELS, WINDOWS = DOWN + 1, 4
FEATURES = CHANNELS * WINDOWS
TILE = 128


@kernel(tile=TILE, scratch=(4, PRIOR_CELLS * TILE), weight=4)
def _pool_level(
    n: int, row: int, left: int, width: int, scratch: Array, state: Array, depth: int, pooled: Array
) -> None:
    span = max(PRIOR_CELLS >> depth, 1)
    top, start = PAD + (PRIOR_CELLS * row >> depth), PRIOR_CELLS * left >> depth
    count = (PRIOR_CELLS * (left + width - 1) >> depth) + span - start
    least = f32(1e-3) * f32(4**depth)
    for line in range(span):
        for c in range(2):
            for i in lanes(count):
                x = PAD + start + i
                force = state[n, FORCE + c, top + line, x] ** 2 / (abs(state[n, INFORMATION, top + line, x]) + least)
                energy = state[n, COEFFICIENT + c, top + line, x] ** 2
                scratch[c, i] = force + (scratch[c, i] if line else ZERO)
                scratch[2 + c, i] = energy + (scratch[2 + c, i] if line else ZERO)
    sync()
    for c in range(4):
        if depth == 0:
            for i in lanes(width):
                pooled[n, c, row, left + i] = sum_of_four(scratch, c, i) * f32(1 / 16)
        elif depth == 1:
            for i in lanes(width):
                pooled[n, 4 + c, row, left + i] = (scratch[c, 2 * i] + scratch[c, 2 * i + 1]) * f32(1 / 4)
        else:
            for i in lanes(width):
                pooled[n, 4 * depth + c, row, left + i] = scratch[c, (left + i >> depth - 2) - start]


@kernel(tile=TILE, scratch=(1, PRIOR_CELLS * TILE))
def _pool_information(
    n: int, row: int, left: int, width: int, scratch: Array, information: Array, pooled: Array
) -> None:
    top, start = PRIOR_CELLS * row, PRIOR_CELLS * left
    for c in range(2):
        for i in lanes(PRIOR_CELLS * width):
            scratch[0, i] = ZERO
        for y in range(top, min(top + PRIOR_CELLS, information.shape[2])):
            for i in lanes(min(PRIOR_CELLS * width, information.shape[3] - start)):
                scratch[0, i] += information[n, 2 * c, y, start + i]
        sync()
        for i in lanes(width):
            pooled[n, ACROSS + c, row, left + i] = sum_of_four(scratch, 0, i) * f32(1 / 16) + f32(1e-3)
        sync()


def describe(work: Workspace, solver: Solver) -> Array:
    """The features, (WINDOWS, N, CHANNELS, tile rows, tile columns)."""
    levels = solver.levels[solver.finest :][:STEERED]
    pairs, tiles = levels[0].grid[0], [-(-cells // PRIOR_CELLS) for cells in levels[0].cells]
    grid = pairs, tiles[0], tiles[1]
    features = work.array("features", WINDOWS, pairs, CHANNELS, *tiles)
    pooled, near, middle, far = (features[window] for window in range(WINDOWS))
    for depth, level in enumerate(levels):
        _pool_level(grid, level.state, depth, pooled)
    _pool_information(grid, solver.evidence.information, pooled)
    blur(blur(pooled, near, 1), middle, 2)
    blur(blur(middle, work.array("spare features", *pooled.shape), 4), far, 8)
    return features
