"""`lumipiv measure`."""

import time
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from lumipiv.cli.flags import with_options
from lumipiv.cli.report import JsonFlag, Report
from lumipiv.cli.server import CaFlag, OptionalServerFlag, TokenFileFlag, connect_if_given
from lumipiv.cli.summaries import measured
from lumipiv.errors import LumipivError
from lumipiv.options import check_options


@with_options
def measure(
    *inputs: Annotated[str, Parameter(name="INPUT", help="A folder, a glob, a TIFF stack, a video, or image files.")],
    output: Annotated[
        str | None, Parameter(alias="-o", help="The NetCDF file to write. Default: the input's name with .nc, here.")
    ] = None,
    overwrite: Annotated[bool, Parameter(help="Replace the output, or another run's unfinished work on it.")] = False,
    server: OptionalServerFlag = None,
    token_file: TokenFileFlag = None,
    ca: CaFlag = None,
    as_json: JsonFlag = False,
    **flags: Any,
) -> None:
    """Measure planar velocity from particle images.

    A run that was cut short carries on when the same command is given again.
    """
    started = time.perf_counter()
    options = check_options(flags)
    if not inputs:
        raise LumipivError("name the images to measure, as in: lumipiv measure FOLDER -o run.nc")
    from lumipiv.measurement import measure_into

    with Report(as_json=as_json) as report, connect_if_given(server, token_file, ca) as client:
        target = named_after(inputs) if output is None else output
        summary = measure_into(inputs, options, target, overwrite=overwrite, progress=report.progress, client=client)
        summary["seconds"] = round(time.perf_counter() - started, 2)
        report.conclude(summary, measured(summary))


def named_after(inputs: tuple[str, ...]) -> str:
    """A stack's or a folder's name, or that of the folder that the files are in."""
    path = Path(inputs[0]).absolute()
    if len(inputs) == 1 and path.is_file():
        return f"{path.stem}.nc"
    folder = next(place for place in (path, *path.parents) if place.is_dir())
    return f"{folder.resolve().name or 'result'}.nc"
