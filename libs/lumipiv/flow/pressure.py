"""Solves Poisson's equation directly: eigenvectors across the stream and along the span, tridiagonal downstream."""

import numpy as np

from lumipiv.flow.mesh import Mesh, spacings
from lumipiv.kernels.kernel import kernel
from lumipiv.kernels.products import multiply
from lumipiv.kernels.team import ZERO, Array, lanes
from lumipiv.kernels.workspace import Workspace


@kernel(tile=80, scratch=(1, 80), weight=200)
def _sweep(k: int, _: int, left: int, width: int, last: Array, values: Array, pivots: Array, weights: Array) -> None:
    """Thomas's algorithm along x, for each mode."""
    rows = values.shape[1]
    for j in lanes(width):
        last[0, j] = ZERO
    for i in range(rows):
        behind = weights[1, i + 1]
        for j in lanes(width):
            last[0, j] = (values[k, i, left + j] - behind * last[0, j]) * pivots[k, i, left + j]
            values[k, i, left + j] = last[0, j]
    for i in range(rows - 2, -1, -1):
        ahead = weights[2, i + 1]
        for j in lanes(width):
            last[0, j] = values[k, i, left + j] - ahead * pivots[k, i, left + j] * last[0, j]
            values[k, i, left + j] = last[0, j]


def _modes(second_derivative: np.ndarray, widths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The eigenvalues, the constant's first, and the matrices to and from the modes."""
    root = np.sqrt(widths)
    values, vectors = np.linalg.eigh(-second_derivative * root[:, None] / root)
    values[0] = 0
    vectors[abs(vectors) < 1e-12] = 0  # denormal products would cost a hundred times as much
    return -values, vectors.T * root, vectors / root[:, None]


class Poisson:
    """With no flux through the ends or the sides. Fill `values`, then `solve` in place."""

    def __init__(self, work: Workspace, mesh: Mesh) -> None:
        def upload(values: np.ndarray) -> Array:
            return work.upload(np.ascontiguousarray(values, np.float32))

        planes, rows, columns = mesh.shape
        _, below, above = spacings(mesh.y, False)[:, 1:-1]
        across = np.diag(below[1:], -1) - np.diag(below + above) + np.diag(above[:-1], 1)
        same = np.eye(planes)
        along = (np.roll(same, 1, 0) - 2 * same + np.roll(same, -1, 0)) / mesh.dz**2
        y_values, to_y, from_y = _modes(across, np.diff(mesh.y))
        z_values, to_z, from_z = _modes(along, np.ones(planes))
        self._to_y, self._from_y, self._to_z, self._from_z = map(upload, (to_y.T, from_y.T, to_z, from_z))

        weights = spacings(mesh.x, False)
        pivots, last = np.empty(mesh.shape, np.float32), np.zeros((planes, columns))
        for i in range(1, rows + 1):
            diagonal = z_values[:, None] + y_values - weights[1, i] - weights[2, i]
            diagonal -= weights[1, i] * weights[2, i - 1] * last
            if i == rows:
                diagonal[0, 0] = np.inf  # the constant is free, so it is set to 0 at the outlet
            pivots[:, i - 1] = last = 1 / diagonal
        self._pivots, self._weights = upload(pivots), upload(weights)
        self.values, self._other = (work.array(name, *mesh.shape) for name in ("potential", "potential's modes"))
        self._lines = [array.reshape(planes * rows, columns) for array in (self.values, self._other)]
        self._planes = [array.reshape(planes, rows * columns) for array in (self.values, self._other)]

    def solve(self) -> None:
        planes, _, columns = self.values.shape
        multiply(self._lines[0], self._to_y, self._lines[1])
        if planes > 1:
            multiply(self._to_z, self._planes[1], self._planes[0])
        _sweep((planes, 1, columns), self.values if planes > 1 else self._other, self._pivots, self._weights)
        if planes > 1:
            multiply(self._from_z, self._planes[0], self._planes[1])
        multiply(self._lines[1], self._from_y, self._lines[0])
