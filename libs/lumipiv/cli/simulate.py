"""`lumipiv simulate`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from lumipiv.cli.flags import with_options
from lumipiv.cli.jobs import fetched
from lumipiv.cli.report import JsonFlag, Report
from lumipiv.cli.server import CaFlag, OptionalServerFlag, TokenFileFlag, connect
from lumipiv.cli.summaries import simulated
from lumipiv.errors import LumipivError
from lumipiv.options import check_as
from lumipiv.simulation_options import SimulationOptions


@partial(with_options, model=SimulationOptions)
def simulate(
    *rigs: Annotated[str, Parameter(name="RIG", help="A rig.toml, or several.")],
    output: Annotated[
        str | None, Parameter(alias="-o", help="The NetCDF file for one rig. Default: each rig's name with .nc, here.")
    ] = None,
    overwrite: Annotated[bool, Parameter(help="Replace the output, or another run's unfinished work on it.")] = False,
    server: OptionalServerFlag = None,
    token_file: TokenFileFlag = None,
    ca: CaFlag = None,
    as_json: JsonFlag = False,
    **flags: Any,
) -> None:
    """Simulate the flow in a rig, and record it within the camera's view.

    A run that was cut short carries on when the same command is given again.
    """
    options = check_as(SimulationOptions, flags)
    if not rigs or (output is not None and len(rigs) > 1):
        raise LumipivError("name one rig, as in: lumipiv simulate rig.toml -o flow.nc; or several, without -o")
    targets = [f"{Path(rig).stem}.nc" if output is None else output for rig in rigs]
    if len(set(targets)) < len(targets):
        raise LumipivError("two of the rigs have the same name, so their results would too")
    from lumipiv.io.netcdf import SUFFIXES
    from lumipiv.io.output import check_output
    from lumipiv.rig import read_rig
    from lumipiv.simulation import simulate_into

    for rig, target in zip(rigs, targets, strict=True):  # a mistake in the last should not wait for the first
        read_rig(rig)
        check_output(target, SUFFIXES, overwrite=overwrite)
    with Report(as_json=as_json) as report:
        if server is None:
            summaries = [
                simulate_into(rig, options, target, overwrite=overwrite, progress=report.counting("D/U"))
                for rig, target in zip(rigs, targets, strict=True)
            ]
        else:
            with connect(server, token_file, ca) as client:
                jobs = zip(client.jobs.simulate(rigs, **flags), targets, strict=True)
                summaries = [fetched(client.jobs, job.id, target, overwrite, report) for job, target in jobs]
        words = "\n".join(map(simulated, summaries))
        report.conclude(summaries[0] if len(rigs) == 1 else {"runs": summaries}, words)
