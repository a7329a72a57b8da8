"""The flow in a rig, by direct numerical simulation: the public `simulate`."""

import os
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lumipiv.errors import LumipivError
from lumipiv.io.netcdf import SUFFIXES, open_result
from lumipiv.io.output import check_output, publish, writing
from lumipiv.io.parts import Parts
from lumipiv.kernels.devices import choose_device
from lumipiv.options import check_as, described
from lumipiv.results import provenance
from lumipiv.rig import read_rig
from lumipiv.series import Progress
from lumipiv.simulation_options import SimulationOptions
from lumipiv.simulation_run import Run
from lumipiv.wire.reach import connected

if TYPE_CHECKING:
    import xarray as xr

    from lumipiv.wire.connection import Connection


def simulate(
    rig: Any,
    *,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    server: "str | Connection | None" = None,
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
    server
        HOST:PORT, or a `Client`, to run it there as a job. The result is the same.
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
    with ExitStack() as stack:
        target = output or Path(stack.enter_context(tempfile.TemporaryDirectory()), "flow.nc")
        if (client := stack.enter_context(connected(server))) is None:
            simulate_into(rig, checked, target, overwrite=overwrite, progress=progress)
        else:
            from lumipiv.wire.jobs import Jobs

            check_output(target, SUFFIXES, overwrite=overwrite)
            jobs = Jobs(client)
            jobs.fetch(jobs.simulate([rig], **options)[0], target, overwrite=overwrite, progress=progress)
        return open_result(target) if output else stack.enter_context(open_result(target)).load()


if simulate.__doc__:
    simulate.__doc__ = simulate.__doc__.format(options=described(SimulationOptions))


def is_done(run: Run, output: Any) -> bool:
    """Whether the file is this very run's result."""
    with suppress(LumipivError), open_result(output) as result:
        return all(result.attrs.get(name) == value for name, value in run.attrs.items())
    return False


def simulate_into(
    rig: Any, options: SimulationOptions, output: Any, *, overwrite: bool, progress: Progress | None
) -> dict[str, Any]:
    """Writes the file, and returns a summary."""
    started, device = time.perf_counter(), choose_device(options.device)
    run = Run(read_rig(rig), options, device)
    with closing(Parts(check_output(output, SUFFIXES, overwrite=overwrite))) as parts, writing(parts.output):
        # Any device may carry on another's work: the flow is the same to within rounding.
        if not parts.adopt(provenance() | run.settings | {"rig": run.rig.record()}, overwrite=overwrite, unit="part"):
            parts.check_room(run.bytes_needed)
        summary = run.write(parts.draft, parts, partial(run.leg, progress=progress))
        publish(parts.draft, parts.output, overwrite=overwrite)
        parts.clear()
    return {
        "output": str(parts.output),
        **summary,
        "device": device,
        "seconds": round(time.perf_counter() - started, 2),
    }
