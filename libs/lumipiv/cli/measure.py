"""`lumipiv measure`."""

import inspect
import time
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from lumipiv.cli.report import JsonFlag, Report
from lumipiv.errors import LumipivError
from lumipiv.options import Options, check_options
from lumipiv.wording import counted

_MEASUREMENT = Group("Measurement")


def measure(
    *inputs: Annotated[str, Parameter(name="INPUT", help="A folder, a glob, a TIFF stack, or image files.")],
    output: Annotated[
        str | None, Parameter(alias="-o", help="The NetCDF file to write. Default: the input's name with .nc, here.")
    ] = None,
    overwrite: Annotated[bool, Parameter(help="Replace the output, or another run's unfinished work on it.")] = False,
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

    with Report(as_json=as_json) as report:
        target = _named_after(inputs) if output is None else output
        summary = measure_into(inputs, options, target, overwrite=overwrite, progress=report.progress)
        summary["seconds"] = round(time.perf_counter() - started, 2)
        report.conclude(summary, _in_words(summary))


def _flag(name: str) -> inspect.Parameter:
    """An option as text, since `check_options` alone reads and checks it."""
    field = Options.model_fields[name]
    is_switch = field.annotation is bool
    usual = ",".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
    usual = ("on" if usual else "off") if is_switch else usual
    text = f"{field.description}" + ("" if usual is None else f" Default: {usual}.")
    style = Parameter(help=text, group=_MEASUREMENT, negative=f"--no-{name}" if is_switch else ())
    kind = Annotated[bool | None, style] if is_switch else Annotated[str | None, style]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)


# The parser sees every option of `Options` in place of **flags.
*_own, _ = inspect.signature(measure).parameters.values()
measure.__signature__ = inspect.Signature([*_own, *map(_flag, Options.model_fields)])  # type: ignore[attr-defined]


def _named_after(inputs: tuple[str, ...]) -> str:
    """A stack's or a folder's name, or that of the folder that the files are in."""
    path = Path(inputs[0]).absolute()
    if len(inputs) == 1 and path.is_file():
        return f"{path.stem}.nc"
    folder = next(place for place in (path, *path.parents) if place.is_dir())
    return f"{folder.resolve().name or 'result'}.nc"


def _in_words(summary: dict[str, Any]) -> str:
    failed = f" ({len(summary['failed'])} failed)" if summary["failed"] else ""
    speed = summary["typical_speed"]
    return (
        f"wrote {summary['output']}: {counted(summary['pairs'], 'pair')}{failed}, "
        f"{summary['vectors']['x']} x {summary['vectors']['y']} vectors, {summary['measured']:.0%} measured"
        + ("" if speed is None else f", typical speed {speed:.3g} {summary['units']}")
        + f", in {summary['seconds']:.1f} s on {summary['device']}"
    )
