"""The incompressible Navier-Stokes equations, by three Runge-Kutta stages and one projection a step."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.flow.mesh import Mesh, spacings
from lumipiv.flow.operators import correct, crossing_rates, divergence, predict
from lumipiv.flow.pressure import Poisson
from lumipiv.flow.walls import SOLID, penalties
from lumipiv.kernels.team import Array, f32
from lumipiv.kernels.workspace import Workspace

STAGES = (8 / 15, 0.0), (5 / 12, -17 / 60), (3 / 4, -5 / 12)  # Wray's: the weights of the new rate and the last
COURANT, DIFFUSION = 1.65, 2.2  # just within the scheme's limits on the imaginary and the real axis
LONGEST_STEP = 0.04  # for accuracy, where the grid is so coarse that a longer one would be stable
FASTEST = 50.0  # a flow this quick has diverged

Velocity = Callable[[np.ndarray, np.ndarray, np.ndarray], Sequence[np.ndarray | float]]  # from x, y, z to u, v, w


class Diverged(LumipivError):
    pass


class Solver:
    """A stream enters at low x and leaves at high x, between slip walls. With a `stream` of 0 the box is closed."""

    def __init__(
        self, work: Workspace, mesh: Mesh, viscosity: float, outlines: Sequence[np.ndarray] = (), stream: float = 1.0
    ) -> None:
        self._work, self.mesh, self._stream = work, mesh, stream
        planes, rows, columns = mesh.shape
        scale = np.array([[1], [viscosity], [viscosity]])
        xs, ys = (
            np.array([spacings(faces, component == axis) * scale for component in range(3)], np.float32)
            for axis, faces in enumerate((mesh.x, mesh.y))
        )
        ys[1, :, -2] = 0  # so that v stays 0 on the side
        z = (planes > 1) / mesh.dz
        self._spacings = work.upload(xs), work.upload(ys)
        self._zs = f32(z), f32(viscosity * z**2), f32(viscosity * z**2)
        self._finest = 1 / float(xs[2, 0].max()), 1 / float(ys[2, 0].max())
        self._diffusion_rate = 4 * viscosity * (self._finest[0] ** -2 + self._finest[1] ** -2 + z**2)
        self._penalty = work.upload(penalties(mesh, outlines, viscosity))
        self._poisson = Poisson(work, mesh)
        self._last_rate = work.array("last rate", 3 * planes, rows + 2, columns + 2)
        self._rates = work.array("crossing rates", planes, columns)
        self.restore(np.zeros(self._last_rate.shape, np.float32), np.zeros((planes, rows + 2, columns + 2), np.float32))

    def restore(self, velocity: np.ndarray, pressure: np.ndarray) -> None:
        """From what `state` gave."""
        self._velocity, self._next, self._pressure = (
            self._work.upload(one.copy()) for one in (velocity, velocity, pressure)
        )
        self._step = self._stable_step()

    def state(self) -> tuple[np.ndarray, np.ndarray]:
        return self._work.download(self._velocity), self._work.download(self._pressure)

    def start(self, flow: Velocity) -> None:
        """From the part of this flow that has no divergence."""
        velocity, pressure = self.state()
        parts = velocity.reshape(3, *pressure.shape)
        for component in range(3 if self.mesh.planes > 1 else 2):
            x, y = self.mesh.nodes(component)
            z = (np.arange(self.mesh.planes) + (1 if component == 2 else 0.5)) * self.mesh.dz
            parts[component] = flow(x[:, None], y, z[:, None, None])[component]
        parts[self._work.download(self._penalty)[:, None].repeat(self.mesh.planes, 1) >= SOLID] = 0
        parts[0, :, [0, -2]], parts[1, :, :, [0, -2]], parts[1:, :, 0] = self._stream, 0, 0
        self.restore(velocity, pressure * 0)
        self._project(0.0)
        velocity, _ = self.state()
        self._take_step(
            min(self._stable_step(), LONGEST_STEP), self._work.array("unused", len(velocity), 1), 0
        )  # for its pressure
        self.restore(velocity, self.state()[1])

    def advance(self, duration: float, longest_step: float = LONGEST_STEP) -> np.ndarray:
        """Takes equal steps, and returns the bodies' force along x and y for a unit of span in each, as (steps, 2)."""
        steps = math.ceil(duration / min(self._step, longest_step) - 1e-9)
        planes = self.mesh.planes
        lost = self._work.upload(np.zeros((3 * planes, steps), np.float32))
        for step in range(steps):
            self._take_step(duration / steps, lost, step)
        self._step = self._stable_step()
        each = self._work.download(lost).reshape(3, planes, steps).mean(axis=1, dtype=float)
        return each[:2].T * math.prod(self._finest) * steps / duration  # the cells are finest around the bodies

    def _take_step(self, dt: float, lost: Array, slot: int) -> None:
        """The stages use the last step's pressure, which keeps second order and spares two of three solves."""
        planes, rows, columns = self.mesh.shape
        grid = (3 * planes if planes > 1 else 2), rows, columns
        for stage, (new, old) in enumerate(STAGES):
            arrays = self._velocity, self._next, self._last_rate, self._pressure, self._penalty, *self._spacings
            carried = 0 if stage else self._stream * dt  # only a projected flow keeps the outlet's flux exact
            predict.sum(lost, slot, grid, *arrays, self._zs, f32(new * dt), f32(old * dt), f32(carried))
            self._velocity, self._next = self._next, self._velocity
        self._project(1 / dt)

    def _project(self, per_time: float) -> None:
        spacing = *self._spacings, self._zs[0]
        divergence(self.mesh.shape, self._velocity, self._poisson.values, *spacing)
        self._poisson.solve()
        correct(self.mesh.shape, self._velocity, self._pressure, self._poisson.values, *spacing, f32(per_time))

    def _stable_step(self) -> float:
        planes, _, columns = self.mesh.shape
        crossing_rates((planes, 1, columns), self._velocity, self._rates, *self._spacings, self._zs[0])
        crossing = float(self._work.download(self._rates).max())
        if not crossing * min(self._finest) < FASTEST:
            raise Diverged("the flow has diverged")
        return 1 / max(crossing / COURANT, self._diffusion_rate / DIFFUSION, 1e-9)

    def divergence(self) -> np.ndarray:
        divergence(self.mesh.shape, self._velocity, self._poisson.values, *self._spacings, self._zs[0])
        return self._work.download(self._poisson.values)

    def velocity(self) -> np.ndarray:
        """(3, z, x, y), with the spare cells."""
        return self._work.download(self._velocity).reshape(3, self.mesh.planes, *self._velocity.shape[1:])
