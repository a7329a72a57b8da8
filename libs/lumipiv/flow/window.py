"""The cells of a mesh that a camera sees."""

import numpy as np

from lumipiv.flow.case import Case
from lumipiv.flow.mesh import Mesh


class Window:
    def __init__(self, case: Case, mesh: Mesh, planes: int) -> None:
        """`planes` is how many, spread along the span, a snapshot should hold."""
        count = min(planes, mesh.planes)
        self._planes = np.arange(count) * mesh.planes // count
        self._rows, self._columns = (
            slice(np.searchsorted(faces, low + 1e-6), np.searchsorted(faces, high - 1e-6) + 1)
            for faces, low, high in ((mesh.x, *case.window[:2]), (mesh.y, *case.window[2:]))
        )
        x, y = mesh.nodes(2)
        self.x, self.y, self.z = x[self._rows], y[self._columns], (self._planes + 0.5) * mesh.dz * (mesh.planes > 1)
        self.shape = 3, count, len(self.y), len(self.x)

    def snapshot(self, velocity: np.ndarray) -> np.ndarray:
        """From the solver's velocity to u, v and w at the cells' centres, as (3, z, y, x)."""
        u, v, w = velocity
        planes, rows, columns = self._planes, self._rows, self._columns
        behind, beside = (slice(span.start - 1, span.stop - 1) for span in (rows, columns))
        sums = (
            u[planes, rows, columns] + u[planes, behind, columns],
            v[planes, rows, columns] + v[planes, rows, beside],
            w[planes, rows, columns] + w[planes - 1, rows, columns],
        )
        return np.ascontiguousarray(np.swapaxes(sums, -1, -2)) / 2
