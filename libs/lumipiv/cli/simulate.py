"""`lumipiv simulate`."""

import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from lumipiv.cli.flags import with_options
from lumipiv.cli.report import JsonFlag, Report
from lumipiv.options import check_as
from lumipiv.simulation_options import SimulationOptions
from lumipiv.wording import counted


@partial(with_options, model=SimulationOptions)
def simulate(
    rig: Annotated[str, Parameter(help="A rig.toml.")],
    /,
    *,
    output: Annotated[
        str | None, Parameter(alias="-o", help="The NetCDF file to write. Default: the rig's name with .nc, here.")
    ] = None,
    overwrite: Annotated[bool, Parameter(help="Replace the output, or another run's unfinished work on it.")] = False,
    as_json: JsonFlag = False,
    **flags: Any,
) -> None:
    """Simulate the flow in a rig, and record it within the camera's view.

    A run that was cut short carries on when the same command is given again.
    """
    started = time.perf_counter()
    options = check_as(SimulationOptions, flags)
    from lumipiv.simulation import simulate_into

    with Report(as_json=as_json) as report:
        target = f"{Path(rig).stem}.nc" if output is None else output
        progress = partial(report.progress, unit="D/U")
        summary = simulate_into(rig, options, target, overwrite=overwrite, progress=progress)
        summary["seconds"] = round(time.perf_counter() - started, 2)
        report.conclude(summary, _in_words(summary))


def _in_words(summary: dict[str, Any]) -> str:
    strouhal = "no Strouhal number" if summary["strouhal"] is None else f"Strouhal number {summary['strouhal']:.3f}"
    return (
        f"wrote {summary['output']}: {counted(summary['snapshots'], 'snapshot')}, drag {summary['drag']:.3f}, "
        f"rms lift {summary['lift_rms']:.3f}, {strouhal}, in {summary['seconds']:.1f} s on {summary['device']}"
    )
