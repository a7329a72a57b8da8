"""A simulation's NetCDF file, written a few snapshots at a time."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lumipiv.io.netcdf import add_variables, try_size
from lumipiv.results import Variable, provenance

_AXES = {
    "t": ("time since the start", "D/U"),
    "z": ("distance along the span", "D"),
    "y": ("distance to the left of the stream, from the first body's centre", "D"),
    "x": ("distance downstream of the first body's centre", "D"),
    "step": ("time at the middle of each of the solver's steps", "D/U"),
}
_VELOCITIES = {"u": "velocity along x", "v": "velocity along y", "w": "velocity along z"}
_FORCES = {
    "drag": "mean drag coefficient of all the bodies",
    "lift_rms": "rms of the lift coefficient about its mean",
    "strouhal": "frequency of the lift, in U/D",
    "drag_history": "drag coefficient",
    "lift_history": "lift coefficient",
}


def write_snapshots(
    path: Path,
    axes: Mapping[str, np.ndarray],
    blocks: Iterable[np.ndarray],
    forces: Mapping[str, Any],
    attrs: Mapping[str, Any],
) -> None:
    """Each block is (t, 3, z, y, x). A force is a number, or an array along `step`."""
    import h5netcdf

    dims = "t", "z", "y", "x"
    try_size(path, 12 * int(np.prod([len(axes[name]) for name in dims])))
    small = {
        name: Variable((name,), axes[name], {"long_name": what, "units": unit}) for name, (what, unit) in _AXES.items()
    }
    for name, what in _FORCES.items():
        small[name] = Variable(
            ("step",) * np.ndim(forces[name]), np.asarray(forces[name]), {"long_name": what, "units": "1"}
        )
    with h5netcdf.File(path, "w") as file:
        file.dimensions = {name: len(axes[name]) for name in _AXES}
        file.attrs.update(provenance() | {"title": "Direct numerical simulation"} | dict(attrs))
        add_variables(file, small)
        for name, what in _VELOCITIES.items():
            file.create_variable(name, dims, np.float32).attrs.update(long_name=what, units="U")
        written = 0
        for block in blocks:
            for component, name in enumerate(_VELOCITIES):
                file[name][written : written + len(block)] = block[:, component]
            written += len(block)
