"""A stream past bodies, seen through the window: its snapshots, and the forces that sum it up."""

import math

import numpy as np

from lumipiv.flow.case import Case
from lumipiv.flow.plan import Plan
from lumipiv.flow.solver import Diverged, Solver
from lumipiv.kernels.workspace import Workspace

LONGEST_STRETCH = 0.25  # of time, between looks at the stable step
STEADY_LIFT = 1e-3
FEWEST_PERIODS = 3


class Wake:
    def __init__(self, work: Workspace, case: Case, plan: Plan, planes: int) -> None:
        """`planes` is how many, spread along the span, a snapshot should hold."""
        mesh = plan.mesh
        self.solver, self._case = Solver(work, mesh, 1 / case.reynolds, case.outlines), case
        count = min(planes, mesh.planes)
        self._planes = np.arange(count) * mesh.planes // count
        self._rows, self._columns = (
            slice(np.searchsorted(faces, low + 1e-6), np.searchsorted(faces, high - 1e-6) + 1)
            for faces, low, high in ((mesh.x, *case.window[:2]), (mesh.y, *case.window[2:]))
        )
        x, y = mesh.nodes(2)
        self.x, self.y, self.z = x[self._rows], y[self._columns], (self._planes + 0.5) * mesh.dz * (mesh.planes > 1)

    def start(self, seed: int) -> None:
        """A sideways gust behind each body, uneven along the span, spares the wait for shedding to grow."""
        mesh, rng = self.solver.mesh, np.random.default_rng(seed)
        waves = np.arange(1, 7)[:, None, None, None]
        phases = rng.uniform(0, 2 * np.pi, waves.shape)

        def flow(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[float, np.ndarray, float]:
            gusts = sum(
                np.exp(-((x - outline[:, 0].max() - 1) ** 2) - (y - outline[:, 1].mean()) ** 2)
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

    def snapshot(self) -> np.ndarray:
        """u, v and w at the centres of the window's cells, as (3, z, y, x)."""
        u, v, w = self.solver.velocity()
        planes, rows, columns = self._planes, self._rows, self._columns
        behind, beside = (slice(span.start - 1, span.stop - 1) for span in (rows, columns))
        sums = (
            u[planes, rows, columns] + u[planes, behind, columns],
            v[planes, rows, columns] + v[planes, rows, beside],
            w[planes, rows, columns] + w[planes - 1, rows, columns],
        )
        return np.ascontiguousarray(np.swapaxes(sums, -1, -2)) / 2


def summarise(history: np.ndarray) -> dict[str, float]:
    """The mean drag, the rms of the lift about its mean, and the Strouhal number: NaN unless a few periods are seen."""
    times = np.linspace(history[0, 0], history[-1, 0], len(history))
    drag, lift = (np.interp(times, history[:, 0], history[:, column]) for column in (1, 2))
    taper = np.hanning(len(times) + 2)[1:-1]  # so that a period cut short does not tilt the means
    lift -= np.average(lift, weights=taper)
    lift_rms = math.sqrt(np.average(lift**2, weights=taper))
    strouhal = math.nan
    if lift_rms > STEADY_LIFT:
        padded = 64 * len(times)
        peak = np.fft.rfftfreq(padded, times[1] - times[0])[abs(np.fft.rfft(lift * taper, padded)).argmax()]
        strouhal = float(peak) if peak * np.ptp(times) >= FEWEST_PERIODS else math.nan
    return {"drag": float(np.average(drag, weights=taper)), "lift_rms": lift_rms, "strouhal": strouhal}
