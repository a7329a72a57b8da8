"""The flow in a rig, by direct numerical simulation: the public `simulate`."""

import json
import logging
import math
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.flow.plan import plan_for
from lumipiv.flow.solver import Diverged
from lumipiv.flow.wake import Wake, summarise
from lumipiv.io.netcdf import SUFFIXES, open_result
from lumipiv.io.output import check_output, publish, writing
from lumipiv.io.parts import Parts
from lumipiv.io.snapshots import write_snapshots
from lumipiv.kernels.devices import choose_device, using
from lumipiv.kernels.workspace import Workspace
from lumipiv.options import check_as, described
from lumipiv.results import provenance
from lumipiv.rig import read_rig
from lumipiv.series import Progress
from lumipiv.simulation_options import SimulationOptions

if TYPE_CHECKING:
    import xarray as xr

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS, PART_BYTES = 20, 2**26


def simulate(
    rig: Any,
    *,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> "xr.Dataset":
    """Simulates the flow past a rig's bodies, and records what its camera would see of it.

    Parameters
    ----------
    rig
        The path of a rig.toml, or the same as a mapping.
    output
        A NetCDF file to write. The same call resumes a run that was cut short, and the result reads from the file.
    overwrite
        Whether `output` may replace a file, or the unfinished work of another run.
    progress
        Called with the time simulated and the time in all, in whole D/U.
    {options}

    Returns
    -------
    xarray.Dataset
        `u`, `v` and `w` on (t, z, y, x), and `drag`, `lift_rms` and `strouhal`. The stream runs along x, lengths are
        in the rig's D, and speeds in the stream's U.

    Examples
    --------
    >>> lumipiv.simulate("examples/circle-100.toml").strouhal  # doctest: +SKIP
    """
    checked = check_as(SimulationOptions, options)
    if output is not None:
        return open_result(simulate_into(rig, checked, output, overwrite=overwrite, progress=progress)["output"])
    with tempfile.TemporaryDirectory() as folder:
        summary = simulate_into(rig, checked, Path(folder, "flow.nc"), overwrite=False, progress=progress)
        with open_result(summary["output"]) as result:
            return result.load()


if simulate.__doc__:
    simulate.__doc__ = simulate.__doc__.format(options=described(SimulationOptions))


def simulate_into(
    given: Any, options: SimulationOptions, output: Any, *, overwrite: bool, progress: Progress | None
) -> dict[str, Any]:
    """Writes the file, and returns a summary."""
    rig, device = read_rig(given), choose_device(options.device)
    case = rig.case()
    plan = plan_for(case, options.resolution, options.dimensions, device)
    settings = options.model_dump() | {"resolution": plan.resolution, "dimensions": plan.dimensions}
    cells = dict(zip("zxy", plan.mesh.shape, strict=True))
    with (
        closing(Parts(check_output(output, SUFFIXES, overwrite=overwrite, inputs=rig.files))) as parts,
        writing(parts.output),
        using(device),
    ):
        # Any device may carry on another's work: the flow is the same to within rounding.
        parts.adopt(provenance() | settings | {"device": None, "rig": rig.record()}, overwrite=overwrite, unit="part")
        log.info("Re %.4g in %dD, on %d x %d x %d cells", case.reynolds, plan.dimensions, *map(cells.get, "xyz"))
        wake = Wake(Workspace(device), case, plan, options.planes)
        run = _Run(wake, parts, options)
        run.finish(progress)
        history = np.concatenate([part["history"] for part in run.stored()])
        forces = summarise(history)
        times = options.settle + options.interval * np.arange(1, options.snapshots + 1)
        write_snapshots(
            parts.draft,
            {"t": times, "z": wake.z, "y": wake.y, "x": wake.x, "step": history[:, 0]},
            (part["snapshots"] for part in run.stored() if len(part["snapshots"])),
            forces | {"drag_history": history[:, 1], "lift_history": history[:, 2]},
            {"settings": json.dumps(settings), "rig": json.dumps(rig.record()), "reynolds": case.reynolds},
        )
        publish(parts.draft, parts.output, overwrite=overwrite)
        parts.clear()
    return {
        "output": str(parts.output),
        **{name: None if math.isnan(value) else value for name, value in forces.items()},
        **{name: settings[name] for name in ("dimensions", "resolution", "snapshots")},
        "reynolds": case.reynolds,
        "cells": cells,
        "resumed": run.resumed,
        "device": device,
    }


class _Run:
    """Goes from stop to stop. Numbered parts hold the snapshots and forces so far, and the part "state" the flow."""

    def __init__(self, wake: Wake, parts: Parts, options: SimulationOptions) -> None:
        self._wake, self._parts = wake, parts
        self._settling = math.ceil(options.settle)
        recording = options.settle + options.interval * np.arange(1, options.snapshots + 1)
        self._stops = np.concatenate([np.linspace(0, options.settle, self._settling + 1), recording])
        self._reached = self._count = 0
        state = parts.load("state")
        # A part that a power cut has damaged cannot be made again from a later state.
        if state is not None and all(parts.load(number) is not None for number in range(state["parts"])):
            self._reached, self._count = int(state["reached"]), int(state["parts"])
            wake.solver.restore(state["velocity"], state["pressure"])
            log.info("resuming from t = %.1f D/U", self._stops[self._reached])
        else:
            wake.start(options.seed)
        self.resumed = float(self._stops[self._reached])
        stored = max(self._reached - self._settling, 0)
        parts.check_room(
            (2 * options.snapshots - stored) * wake.snapshot().nbytes + 32 * math.prod(wake.solver.mesh.shape)
        )

    def finish(self, progress: Progress | None) -> None:
        stops, snapshots, history = self._stops, [], []
        due = time.monotonic() + CHECKPOINT_SECONDS
        for stop in range(self._reached + 1, len(stops)):
            try:
                forces = self._wake.advance(stops[stop - 1], stops[stop])
            except Diverged:
                self._parts.clear()
                raise
            if stop > self._settling:
                snapshots.append(self._wake.snapshot())
                history.append(forces)
            if time.monotonic() > due or sum(one.nbytes for one in snapshots) > PART_BYTES or stop == len(stops) - 1:
                self._checkpoint(stop, snapshots, history)
                snapshots, history, due = [], [], time.monotonic() + CHECKPOINT_SECONDS
            if progress and math.ceil(stops[stop]) > math.ceil(stops[stop - 1]):
                progress(math.ceil(stops[stop]), math.ceil(stops[-1]))

    def _checkpoint(self, stop: int, snapshots: list[np.ndarray], history: list[np.ndarray]) -> None:
        self._parts.store(
            self._count, {"snapshots": snapshots, "history": np.concatenate([np.empty((0, 3)), *history])}
        )
        self._count += 1
        velocity, pressure = self._wake.solver.state()
        self._parts.store("state", {"velocity": velocity, "pressure": pressure, "reached": stop, "parts": self._count})

    def stored(self) -> Iterator[dict[str, np.ndarray]]:
        for number in range(self._count):
            if (part := self._parts.load(number)) is None:
                raise LumipivError(f"part {number} in {self._parts.folder} has been damaged. Run it again")
            yield part
