"""`lumipiv synthesize`."""

import time
from functools import partial
from typing import Annotated, Any

from cyclopts import Parameter

from lumipiv.cli.flags import with_options
from lumipiv.cli.report import JsonFlag, Report
from lumipiv.cli.server import CaFlag, OptionalServerFlag, TokenFileFlag, connect_if_given
from lumipiv.options import check_as
from lumipiv.synthesis_options import EXACT_FLOWS, SynthesisOptions
from lumipiv.wording import counted, sized


@partial(with_options, model=SynthesisOptions)
def synthesize(
    flow: Annotated[str, Parameter(help=f"A simulation's or your own NetCDF file, or {', '.join(EXACT_FLOWS)}.")],
    /,
    *,
    output: Annotated[str, Parameter(alias="-o", help="The folder to make.")] = "synthetic",
    count: Annotated[int, Parameter(alias="-n", help="How many samples.")] = 1,
    start: Annotated[int, Parameter(help="The first sample's index.")] = 0,
    rig: Annotated[str | None, Parameter(help="A rig.toml. Default: a simulation's own.")] = None,
    like: Annotated[str | None, Parameter(help="An image whose histogram to match.")] = None,
    overwrite: Annotated[bool, Parameter(help="Replace a folder of earlier samples.")] = False,
    server: OptionalServerFlag = None,
    token_file: TokenFileFlag = None,
    ca: CaFlag = None,
    as_json: JsonFlag = False,
    **flags: Any,
) -> None:
    """Make particle images of a flow, with its true velocity beside them in truth.nc.

    Light is in units of a typical particle's peak. The same seed and index always give the same sample.
    """
    started = time.perf_counter()
    options = check_as(SynthesisOptions, flags)
    from lumipiv.synthesis import Studio, synthesize_into

    with Report(as_json=as_json) as report, connect_if_given(server, token_file, ca) as client:
        studio = Studio(flow, options, rig=rig, like=like)
        progress = partial(report.progress, unit="samples")
        summary = synthesize_into(studio, start, count, output, overwrite=overwrite, progress=progress, client=client)
        summary["seconds"] = round(time.perf_counter() - started, 2)
        report.conclude(summary, _in_words(summary))


def _in_words(summary: dict[str, Any]) -> str:
    kind = {1: "image", 2: "pair"}.get(summary["images"], f"{summary['images']}-frame sequence")
    lines = [
        f"wrote {summary['output']}: {counted(summary['samples'], kind)} of "
        f"{sized((summary['rows'], summary['columns']))} and truth.nc, "
        f"in {summary['seconds']:.1f} s on {summary['device']}"
    ]
    if moments := summary.get("moments"):
        lines.append(" " * 8 + "".join(f"{name.replace('_', ' '):>17}" for name in moments["like"]))
        for which, values in moments.items():
            lines.append(
                f"{which:8}" + "".join(f"{'-' if one is None else f'{one:.4g}':>17}" for one in values.values())
            )
    return "\n".join(lines)
