"""Takes out of the warped frames' difference the part that comes from warping the particles themselves.

The warp stretches each frame, one against the other, but a particle's image keeps its shape. For Gaussian images of
variance σ² the difference that this leaves is σ² E:∇∇S, with E the strain and S the mean frame, plus a change of
brightness. Left in, it blurs the field by the particles' size. σ² is fitted to each pair.
"""

from lumipiv.kernels.filters import totals
from lumipiv.kernels.kernel import kernel
from lumipiv.kernels.team import TWO, ZERO, Array, Real, clamp, f32, inline, lanes, sync
from lumipiv.kernels.workspace import Workspace
from lumipiv.planar.field import CELL
from lumipiv.planar.spline import CENTRE, CURVE, MARGIN, ORDER, SLOPE, VALUE
from lumipiv.planar.warp import RIM

TILE = 128
SAMPLED = 3  # σ² is fitted to one row of cells in this many
UNDERSHOOT = f32(1.2)  # errors in the strain shrink the fit by about this much
LARGEST_VARIANCE = f32(8)


@kernel(tile=2 * TILE, scratch=(6, 2 * TILE + 16))
def _strain(
    n: int, row: int, left: int, width: int, scratch: Array, potentials: Array, strain: Array, cell: float
) -> None:
    """∂u/∂x, ∂v/∂y and ∂u/∂y + ∂v/∂x at each cell."""
    for c in range(2):
        for i in lanes(width + 8):
            value = slope = curve = ZERO
            for k in range(ORDER):
                coefficient = potentials[n, c, MARGIN + row + k, MARGIN + left + i] / f32(cell)
                value += VALUE[CENTRE, k] * coefficient
                slope += SLOPE[CENTRE, k] * coefficient
                curve += CURVE[CENTRE, k] * coefficient
            scratch[3 * c, i], scratch[3 * c + 1, i], scratch[3 * c + 2, i] = value, slope, curve
    sync()
    for i in lanes(width):
        twist = across = down = shear = ZERO
        for k in range(ORDER):
            twist += SLOPE[CENTRE, k] * scratch[1, i + k]
            across += CURVE[CENTRE, k] * scratch[3, i + k]
            down += VALUE[CENTRE, k] * scratch[5, i + k]
            shear += VALUE[CENTRE, k] * scratch[2, i + k] - CURVE[CENTRE, k] * scratch[0, i + k]
            shear += TWO * SLOPE[CENTRE, k] * scratch[4, i + k]
        x = left + i
        strain[n, 0, row, x], strain[n, 1, row, x], strain[n, 2, row, x] = across + twist, down - twist, shear


@inline
def _spread(scratch: Array, strain: Array, n: int, row: int, left: int, width: int) -> None:
    for c in range(3):
        for i in lanes(width):
            value = strain[n, c, row, left + i]
            for place in range(CELL):
                scratch[c, CELL * i + place] = value
    sync()


@inline
def _stretching(scratch: Array, warped: Array, n: int, y: int, x: int, i: int) -> Real:
    middle = TWO * warped[n, 0, y, x]
    across = warped[n, 0, y, x - 1] + warped[n, 0, y, x + 1] - middle
    down = warped[n, 0, y - 1, x] + warped[n, 0, y + 1, x] - middle
    twist = (
        warped[n, 0, y - 1, x - 1]
        + warped[n, 0, y + 1, x + 1]
        - warped[n, 0, y - 1, x + 1]
        - warped[n, 0, y + 1, x - 1]
    )
    stretching = scratch[0, i] * across + scratch[1, i] * down + scratch[2, i] * twist * f32(1 / 4)
    return stretching if middle != ZERO else ZERO


@kernel(tile=TILE, scratch=(3, CELL * TILE), weight=4)
def _fit_size(plane: int, row: int, left: int, width: int, scratch: Array, warped: Array, strain: Array) -> Real:
    """The two sums of a least-squares fit: an even plane has its numerator, and the next its denominator."""
    n, total = plane >> 1, ZERO
    _spread(scratch, strain, n, SAMPLED * row, left, width)
    for y in range(RIM + CELL * SAMPLED * row, RIM + CELL * SAMPLED * row + CELL):
        for i in lanes(CELL * width):
            x = RIM + CELL * left + i
            stretching, difference = _stretching(scratch, warped, n, y, x, i), warped[n, 1, y, x]
            total += stretching * (stretching if plane & 1 else difference)
    return total


@kernel(tile=TILE, scratch=(4, CELL * TILE), weight=4)
def _subtract(
    n: int, row: int, left: int, width: int, scratch: Array, warped: Array, strain: Array, sums: Array
) -> None:
    variance = clamp(UNDERSHOOT * sums[2 * n, 0] / (sums[2 * n + 1, 0] + f32(1e-12)), ZERO, LARGEST_VARIANCE)
    _spread(scratch, strain, n, row, left, width)
    for y in range(RIM + CELL * row, RIM + CELL * row + CELL):
        for i in lanes(CELL * width):
            scratch[3, i] = _stretching(scratch, warped, n, y, RIM + CELL * left + i, i)
        for i in lanes(CELL * width):
            warped[n, 1, y, RIM + CELL * left + i] -= variance * scratch[3, i]


def keep_particles_rigid(work: Workspace, warped: Array, potentials: Array, cells: tuple[int, int], level: int) -> None:
    pairs, (rows, columns) = warped.shape[0], cells
    strain = work.array("strain", pairs, 3, rows, columns)
    sums = totals(work, "size sums", 2 * pairs)
    _strain((pairs, rows, columns), potentials, strain, float(CELL << level))
    _fit_size.sum(sums, 0, (2 * pairs, -(-rows // SAMPLED), columns), warped, strain)
    _subtract((pairs, rows, columns), warped, strain, sums)
