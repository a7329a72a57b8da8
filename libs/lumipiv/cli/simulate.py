"""`lumipiv simulate`."""

import logging
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from lumipiv.cli.flags import with_options
from lumipiv.cli.jobs import fetched
from lumipiv.cli.report import JsonFlag, Report
from lumipiv.cli.server import CaFlag, OptionalServerFlag, TokenFileFlag, connect_if_given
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
    from lumipiv.simulation import simulate_into

    with Report(as_json=as_json) as report, connect_if_given(server, token_file, ca) as client:
        work = _left_to_do(dict(zip(targets, rigs, strict=True)), options, overwrite, is_remote=client is not None)
        if client is None:
            summaries = [
                simulate_into(rig, options, target, overwrite=overwrite, progress=report.counting("D/U"))
                for target, rig in work.items()
            ]
        else:
            jobs = zip(client.jobs.simulate(list(work.values()), **flags) if work else [], work, strict=True)
            summaries = [fetched(client.jobs, job.id, target, overwrite, report) for job, target in jobs]
        words = "\n".join(map(simulated, summaries)) or "all were done already"
        report.conclude(summaries[0] if len(rigs) == 1 else {"runs": summaries}, words)


def _left_to_do(rigs: dict[str, str], options: SimulationOptions, overwrite: bool, is_remote: bool) -> dict[str, str]:
    """By output. A mistake in the last rig is met now, and a sweep that was cut short passes over what it finished."""
    from lumipiv.io.netcdf import SUFFIXES
    from lumipiv.io.output import check_output
    from lumipiv.kernels.devices import choose_device
    from lumipiv.rig import read_rig
    from lumipiv.rig.tables import within
    from lumipiv.simulation import is_done
    from lumipiv.simulation_run import Run

    left = {}
    for target, name in rigs.items():
        rig = read_rig(name)
        with within(name):
            run = Run(rig, options, "cuda" if is_remote else choose_device(options.device))
        if len(rigs) > 1 and not overwrite and is_done(run, target):
            logging.getLogger("lumipiv").info("%s is done already", target)
        else:
            check_output(target, SUFFIXES, overwrite=overwrite)
            left[target] = name
    return left
