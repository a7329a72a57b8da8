"""The field's representation: a stream function and a potential, each a B-spline on square cells.

With ψ and φ the two, the displacement is (∂ψ/∂row + ∂φ/∂column, ∂φ/∂row - ∂ψ/∂column), in cells. A flow without
in-plane divergence needs only ψ, so half of the noise can be left out of it.
"""

import math

import numpy as np

from lumipiv.kernels.team import ZERO, Array, Real, inline, lanes
from lumipiv.planar.field import CELL

ORDER = 7
PAD = ORDER // 2  # coefficients beyond the cells on each side
MARGIN = ORDER - 1  # zeros above and to the left of an array that a filter reads
CENTRE = CELL  # the row of the tables for a cell's centre; the rows before it are for its pixels


def _basis(places: np.ndarray, order: int) -> np.ndarray:
    pieces = ((-1) ** k * math.comb(order, k) * (places + order / 2 - k).clip(0) ** (order - 1) for k in range(order))
    return np.where(abs(places) < order / 2, sum(pieces), 0) / math.factorial(order - 1)


_places = np.append((np.arange(CELL) + 0.5) / CELL - 0.5, 0)[:, None] - np.arange(-PAD, PAD + 1)
VALUE = _basis(_places, ORDER).astype(np.float32)
SLOPE = (_basis(_places + 0.5, ORDER - 1) - _basis(_places - 0.5, ORDER - 1)).astype(np.float32)
CURVE = np.diff([_basis(_places + k, ORDER - 2) for k in (-1, 0, 1)], 2, axis=0)[0].astype(np.float32)
# The same spline on cells half as wide has coefficient 2j + k - MARGIN made of REFINE[k] times coefficient j.
REFINE = np.array([math.comb(ORDER, k) / 2 ** (ORDER - 1) for k in range(ORDER + 1)], np.float32)


@inline
def filter_rows(scratch: Array, potentials: Array, n: int, row: int, place: int, left: int, width: int) -> None:
    """The first half of evaluating a row of cells, into rows 0 to 3 of `scratch`. `displacement` is the second."""
    for i in lanes(width + 8):
        x = MARGIN + left + i
        stream = stream_slope = potential = potential_slope = ZERO
        for k in range(ORDER):
            psi, phi = potentials[n, 0, MARGIN + row + k, x], potentials[n, 1, MARGIN + row + k, x]
            stream += VALUE[place, k] * psi
            stream_slope += SLOPE[place, k] * psi
            potential += VALUE[place, k] * phi
            potential_slope += SLOPE[place, k] * phi
        scratch[0, i], scratch[1, i], scratch[2, i], scratch[3, i] = stream, stream_slope, potential, potential_slope


@inline
def displacement(scratch: Array, cell: int, place: int) -> tuple[Real, Real]:
    right = down = ZERO
    for k in range(ORDER):
        right += VALUE[place, k] * scratch[1, cell + k] + SLOPE[place, k] * scratch[2, cell + k]
        down += VALUE[place, k] * scratch[3, cell + k] - SLOPE[place, k] * scratch[0, cell + k]
    return right, down
