"""A piece of work's summary in words, whether it was done here or as a job."""

from typing import Any

from lumipiv.wording import counted


def measured(summary: dict[str, Any]) -> str:
    failed = f" ({len(summary['failed'])} failed)" if summary["failed"] else ""
    speed = summary["typical_speed"]
    return (
        f"wrote {summary['output']}: {counted(summary['pairs'], 'pair')}{failed}, "
        f"{summary['vectors']['x']} x {summary['vectors']['y']} vectors, {summary['measured']:.0%} measured"
        + ("" if speed is None else f", typical speed {speed:.3g} {summary['units']}")
        + f", in {summary['seconds']:.1f} s on {summary['device']}"
    )


def simulated(summary: dict[str, Any]) -> str:
    strouhal = "no Strouhal number" if summary["strouhal"] is None else f"Strouhal number {summary['strouhal']:.3f}"
    return (
        f"wrote {summary['output']}: {counted(summary['snapshots'], 'snapshot')}, drag {summary['drag']:.3f}, "
        f"rms lift {summary['lift_rms']:.3f}, {strouhal}, in {summary['seconds']:.1f} s on {summary['device']}"
    )
