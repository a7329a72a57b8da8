"""One simulation, settled. It goes in legs, each from the state that the last one left, so any worker can do one."""

import json
import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.flow.forces import summarise
from lumipiv.flow.plan import plan_for
from lumipiv.flow.window import Window
from lumipiv.io.snapshots import write_snapshots
from lumipiv.kernels.devices import using
from lumipiv.rig import Rig
from lumipiv.series import Progress
from lumipiv.simulation_options import SimulationOptions

if TYPE_CHECKING:
    from lumipiv.flow.wake import Wake

log = logging.getLogger(__name__)

LEG_SECONDS, LEG_BYTES = 10, 2**26
Arrays = Mapping[str, Any]
Leg = Callable[[Arrays | None], tuple[Arrays, Arrays]]  # from a state, or none, to what was recorded and the next


class Shelf(Protocol):
    """Where work is kept through a crash. What is absent or damaged loads as None."""

    def store(self, name: int | str, arrays: Arrays) -> None: ...
    def load(self, name: int | str) -> dict[str, np.ndarray] | None: ...


class Run:
    def __init__(self, rig: Rig, options: SimulationOptions, device: str) -> None:
        self.rig, self._options, self._device, self._case = rig, options, device, rig.case()
        self._plan = plan_for(self._case, options.resolution, options.dimensions, device)
        self._window = Window(self._case, self._plan.mesh, options.planes)
        self.settings = options.model_dump(exclude={"device"})
        self.settings |= {"resolution": self._plan.resolution, "dimensions": self._plan.dimensions}
        self._times = options.settle + options.interval * np.arange(1, options.snapshots + 1)
        self._settling = math.ceil(options.settle)  # stops before the recording
        self._stops = np.concatenate([np.linspace(0, options.settle, self._settling + 1), self._times])

    @property
    def bytes_needed(self) -> int:
        """For the legs, the file that they become, and two states."""
        return 8 * len(self._times) * math.prod(self._window.shape) + 32 * math.prod(self._plan.mesh.shape)

    @property
    def attrs(self) -> dict[str, Any]:
        """What its file records of it."""
        described = {"settings": self.settings, "rig": self.rig.record()}
        return {name: json.dumps(value) for name, value in described.items()} | {"reynolds": self._case.reynolds}

    @cached_property
    def _wake(self) -> "Wake":
        from lumipiv.flow.wake import Wake
        from lumipiv.kernels.workspace import Workspace

        return Wake(Workspace(self._device), self._case, self._plan.mesh)

    def leg(self, state: Arrays | None, progress: Progress | None = None) -> tuple[Arrays, Arrays]:
        """Where a leg ends has no bearing on the flow."""
        snapshots, history = [], [np.empty((0, 3))]
        with using(self._device):
            wake, stop = self._wake, 0 if state is None else int(state["stop"])
            if state is None:
                wake.start(self._options.seed)
            else:
                wake.solver.restore(state["velocity"], state["pressure"])
            due, is_over = time.monotonic() + LEG_SECONDS, False
            while not is_over:
                stop += 1
                forces = wake.advance(self._stops[stop - 1], self._stops[stop])
                if stop > self._settling:
                    snapshots.append(self._window.snapshot(wake.solver.velocity()))
                    history.append(forces)
                if progress and self._progress(stop) != self._progress(stop - 1):
                    progress(*self._progress(stop))
                is_full = 4 * len(snapshots) * math.prod(self._window.shape) > LEG_BYTES
                is_over = is_full or time.monotonic() > due or stop == len(self._stops) - 1
            velocity, pressure = wake.solver.state()
        recorded = {"snapshots": np.array(snapshots), "history": np.concatenate(history)}
        return recorded, {"velocity": velocity, "pressure": pressure, "stop": stop}

    def _progress(self, stop: int) -> tuple[int, int]:
        return math.ceil(self._stops[stop]), math.ceil(self._stops[-1])

    def write(self, path: Path, shelf: Shelf, leg: Leg, progress: Progress | None = None) -> dict[str, Any]:
        """Does the legs that the shelf lacks, writes the file, and returns a summary."""
        cells = dict(zip("zxy", self._plan.mesh.shape, strict=True))
        log.info(
            "Re %.4g in %dD, on %d x %d x %d cells", self._case.reynolds, self._plan.dimensions, *map(cells.get, "xyz")
        )
        state: Arrays | None = shelf.load("state")
        # A leg that a power cut has damaged cannot be made again from a later state.
        if state is not None and any(shelf.load(number) is None for number in range(state["legs"])):
            state = None
        stop, legs = (0, 0) if state is None else (int(state["stop"]), int(state["legs"]))
        if resumed := float(self._stops[stop]):
            log.info("resuming from t = %.1f D/U", resumed)
        while stop < len(self._stops) - 1:
            recorded, state = leg(state)
            shelf.store(legs, recorded)
            stop, legs = int(state["stop"]), legs + 1
            shelf.store("state", {**state, "legs": legs})
            if progress:
                progress(*self._progress(stop))
        history = np.concatenate(list(_stored(shelf, legs, "history")))
        forces, window = summarise(history), self._window
        write_snapshots(
            path,
            {"t": self._times, "z": window.z, "y": window.y, "x": window.x, "step": history[:, 0]},
            filter(len, _stored(shelf, legs, "snapshots")),
            forces | {"drag_history": history[:, 1], "lift_history": history[:, 2]},
            self.attrs,
        )
        known = {name: None if math.isnan(value) else value for name, value in forces.items()}
        return {**known, **self.settings, "reynolds": self._case.reynolds, "cells": cells, "resumed": resumed}


def _stored(shelf: Shelf, legs: int, name: str) -> Iterator[np.ndarray]:
    for number in range(legs):
        if (recorded := shelf.load(number)) is None:
            raise LumipivError(f"part {number} of the work has been damaged. Run it again")
        yield recorded[name]
