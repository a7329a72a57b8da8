"""Planar velocity from a recording: the public `measure`."""

import logging
import os
from contextlib import closing
from typing import TYPE_CHECKING, Any

from lumipiv.io.netcdf import SUFFIXES, open_result
from lumipiv.io.output import check_output
from lumipiv.io.parts import Parts
from lumipiv.job import Job
from lumipiv.options import Options, check_options, described
from lumipiv.series import Progress, measure_in_memory, measure_to_file
from lumipiv.wire.reach import connected

if TYPE_CHECKING:
    import xarray as xr

    from lumipiv.wire.connection import Connection

log = logging.getLogger(__name__)


def measure(
    source: Any,
    *,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    server: "str | Connection | None" = None,
    **options: Any,
) -> "xr.Dataset":
    """Measures the velocity in each pair of frames.

    Parameters
    ----------
    source
        A folder, a glob, a file, a list of those, a tuple of two (H, W) arrays, a (frames, H, W) or
        (pairs, 2, H, W) array, or a recording from `lumipiv.open`.
    output
        A NetCDF file to stream to, in constant memory. The same call resumes a run that was cut short,
        and the result that is returned reads from the file.
    overwrite
        Whether `output` may replace a file, or the unfinished work of another run.
    progress
        Called after each pair with the number done and the number in all.
    server
        HOST:PORT, or a `Client`, to measure there. The frames are sent from here, and the result is the same.
        `model` may then also be NAME or NAME@N, in the server's store.
    {options}

    Returns
    -------
    xarray.Dataset
        `u`, `v`, `u_std`, `v_std`, `u_noise`, `v_noise`, `resolution` and `status` on (y, x), or on (t, y, x) for
        a series. x runs to the right and y up. Lengths are in m with `scale`, else px.
        Time is in s with `dt`, else frames.

    Raises
    ------
    LumipivError
        For a bad option or input, and if no pair is usable. A bad pair in a series is only marked and logged.

    Examples
    --------
    >>> field = lumipiv.measure((first, second), dt="100us", scale="20px/mm")  # doctest: +SKIP
    >>> series = lumipiv.measure("run1/*.tif", mask="wall.png", output="run1.nc")  # doctest: +SKIP
    """
    checked = check_options(options)
    with connected(server) as client:
        if output is None:
            return measure_in_memory(_job(source, checked, client), progress)
        summary = measure_into(source, checked, output, overwrite=overwrite, progress=progress, client=client)
    return open_result(summary["output"])


if measure.__doc__:
    measure.__doc__ = measure.__doc__.format(options=described(Options))


def measure_into(
    source: Any,
    options: Options,
    output: Any,
    *,
    overwrite: bool,
    progress: Progress | None,
    client: "Connection | None" = None,
) -> dict[str, Any]:
    """Streams the result to a file and returns a summary. The output is tried before any frame is read."""
    with closing(Parts(check_output(output, SUFFIXES, overwrite=overwrite))) as parts:
        check_output(output, SUFFIXES, overwrite=overwrite)  # another run may have finished before the lock was ours
        return measure_to_file(_job(source, options, client), parts, progress, overwrite=overwrite)


def _job(source: Any, options: Options, client: "Connection | None") -> Job:
    if client is None:
        job = Job(source, options)
    else:
        from lumipiv.wire.remote import job_on

        job = job_on(client, source, options)
    log.info("%s", job.recording)
    return job
