"""`lumipiv plot`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from lumipiv.cli.report import JsonFlag, Report


def plot(
    result: Annotated[str, Parameter(help="A NetCDF file from lumipiv measure or stats, or a rig's .toml.")],
    /,
    *,
    output: Annotated[
        str | None, Parameter(alias="-o", help="The .png, .pdf or .svg to write. Default: the input's name with .png.")
    ] = None,
    show: Annotated[
        str,
        Parameter(
            help="speed, vorticity, vectors, uncertainty or status; of statistics, also uu, vv, uv, uu_denoised, "
            "vv_denoised or count; several, with commas; or all."
        ),
    ] = "speed",
    pair: Annotated[
        int | None, Parameter(help="Which pair of a series, counted from 0. Default: the first that did not fail.")
    ] = None,
    over_image: Annotated[bool, Parameter(help="Draw over the pair's first frame.")] = False,
    image: Annotated[
        str | None,
        Parameter(alias="--over", help="Draw over this image: to check a rig, or when the recording has moved."),
    ] = None,
    overwrite: Annotated[bool, Parameter(help="Replace the output.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Draw a measured field, its statistics, or a rig."""
    from lumipiv.analysis import plots

    target = str(Path(result).parent / f"{Path(result).stem}.png") if output is None else output
    with Report(as_json=as_json) as report:
        plots.plot(result, show, pair=pair, over_image=over_image, image=image, output=target, overwrite=overwrite)
        report.conclude({"output": str(Path(target).absolute())}, f"wrote {target}")
