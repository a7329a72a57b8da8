"""`lumipiv stats`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from lumipiv.cli.report import JsonFlag, Report

if TYPE_CHECKING:
    import xarray as xr


def stats(
    result: Annotated[str, Parameter(help="A NetCDF file from lumipiv measure, stream, simulate or synthesize.")],
    /,
    *,
    output: Annotated[
        str | None, Parameter(alias="-o", help="The NetCDF file to write. Default: the input's name with -stats.nc.")
    ] = None,
    inferred: Annotated[
        bool, Parameter(help="Use the vectors that a model inferred, as well as the measured.")
    ] = False,
    overwrite: Annotated[bool, Parameter(help="Replace the output.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Work out the mean flow and Reynolds stresses of a series, with their standard errors."""
    from lumipiv.analysis.statistics import statistics
    from lumipiv.io.netcdf import SUFFIXES, save
    from lumipiv.io.output import check_output
    from lumipiv.io.sources import absolute

    name = str(Path(result).parent / f"{Path(result).stem}-stats.nc") if output is None else output
    target = check_output(name, SUFFIXES, overwrite=overwrite, inputs=[absolute(result)])
    with Report(as_json=as_json) as report:
        found = statistics(result, inferred=inferred, progress=report.counting("instants"))
        save(found, target, overwrite=overwrite)
        summary = {"output": str(target), **_summary(found)}
        report.conclude(summary, f"wrote {name}: {_words(summary)}")


def _summary(found: "xr.Dataset") -> dict[str, Any]:
    counts = found["count"].where(found["count"] > 0)
    summary = {name: found.attrs[name] for name in ("fields", "inferred_overall", "inferred_left_out")}
    summary |= {"places_known": float(counts.notnull().mean()), "median_count": int(counts.median())}
    return summary | {"mean_u": float(found.u.mean()), "mean_v": float(found.v.mean()), "units": found.u.units}


def _words(summary: dict[str, Any]) -> str:
    lines = [
        "{fields:,} fields, with a median of {median_count:,} vectors at {places_known:.0%} of the places. "
        "Over those, u is {mean_u:.4g} and v is {mean_v:.4g} {units}."
    ]
    if summary["inferred_overall"]:
        lines += [
            "{inferred_overall:.1%} of the vectors were inferred by a model, not measured. inferred_share says where."
        ]
    if summary["inferred_left_out"]:
        lines += ["{inferred_left_out:,} inferred vectors were left out. --inferred takes them in."]
    return "\n".join(lines).format(**summary)
