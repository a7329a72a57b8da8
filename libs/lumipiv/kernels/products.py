"""Matrix products. A BLAS would bring a second pool of spinning threads, and sums that depend on their number."""

from lumipiv.kernels.kernel import kernel
from lumipiv.kernels.team import ZERO, Array, Real, inline, lanes

BLOCK = 4  # rows of the result made at once, and terms added at once


@inline
def _four(matrix: Array, row: int, at: int) -> tuple[Real, Real, Real, Real]:
    return matrix[row, at], matrix[row, at + 1], matrix[row, at + 2], matrix[row, at + 3]


@inline
def _add_dot(total: Real, a: tuple[Real, Real, Real, Real], b: tuple[Real, Real, Real, Real]) -> Real:
    return total + a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@kernel(tile=512, scratch=(BLOCK, 512), weight=16)
def _multiply(_: int, block: int, left: int, width: int, sums: Array, a: Array, b: Array, result: Array) -> None:
    top = BLOCK * block
    for j in lanes(width):
        sums[0, j] = sums[1, j] = sums[2, j] = sums[3, j] = ZERO
    for k in range(0, a.shape[1], BLOCK):
        a0, a1, a2, a3 = _four(a, top, k), _four(a, top + 1, k), _four(a, top + 2, k), _four(a, top + 3, k)
        for j in lanes(width):
            column = b[k, left + j], b[k + 1, left + j], b[k + 2, left + j], b[k + 3, left + j]
            sums[0, j] = _add_dot(sums[0, j], a0, column)
            sums[1, j] = _add_dot(sums[1, j], a1, column)
            sums[2, j] = _add_dot(sums[2, j], a2, column)
            sums[3, j] = _add_dot(sums[3, j], a3, column)
    for row in range(BLOCK):
        for j in lanes(width):
            result[top + row, left + j] = sums[row, j]


def multiply(a: Array, b: Array, result: Array) -> None:
    """result = a @ b. Both sides of `a` are multiples of `BLOCK`."""
    _multiply((1, a.shape[0] // BLOCK, b.shape[1]), a, b, result)
