"""A stream past bodies: how it starts, and the forces as it goes on."""

import math

import numpy as np

from lumipiv.flow.case import Case
from lumipiv.flow.mesh import Mesh
from lumipiv.flow.solver import Diverged, Solver
from lumipiv.kernels.workspace import Workspace

LONGEST_STRETCH = 0.25  # of time, between looks at the stable step


class Wake:
    def __init__(self, work: Workspace, case: Case, mesh: Mesh) -> None:
        self.solver, self._case = Solver(work, mesh, 1 / case.reynolds, case.outlines), case

    def start(self, seed: int) -> None:
        """A sideways gust behind each body, uneven along the span, spares the wait for shedding to grow."""
        mesh, width, rng = self.solver.mesh, self._case.width, np.random.default_rng(seed)
        waves = np.arange(1, 7)[:, None, None, None]
        phases = rng.uniform(0, 2 * np.pi, waves.shape)

        def flow(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[float, np.ndarray, float]:
            gusts = sum(
                np.exp(-(((x - outline[:, 0].max()) / width - 1) ** 2) - ((y - outline[:, 1].mean()) / width) ** 2)
                for outline in self._case.outlines
            )
            unevenness = np.cos(2 * np.pi * waves * z / mesh.span + phases).mean(axis=0)
            return 1.0, np.minimum(gusts, 1) * (0.7 + 0.5 * unevenness), 0.0

        self.solver.start(flow)

    def advance(self, start: float, end: float) -> np.ndarray:
        """Returns the time, the drag coefficient and the lift coefficient of each step, as (steps, 3)."""
        stretches = math.ceil((end - start) / LONGEST_STRETCH - 1e-9)
        history = [np.empty((0, 3))]
        for stretch in range(stretches):
            duration = (end - start) / stretches
            now = start + stretch * duration
            try:
                forces = self.solver.advance(duration)
            except Diverged:
                raise Diverged(f"the flow diverged at t = {now:.1f} D/U. A higher resolution may hold it") from None
            history.append(np.column_stack([now + (np.arange(len(forces)) + 0.5) * duration / len(forces), 2 * forces]))
        return np.concatenate(history)
