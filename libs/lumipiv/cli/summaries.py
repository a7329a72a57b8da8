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
    words = {"drag": "drag", "lift_rms": "rms lift", "strouhal": "Strouhal number"}
    forces = [f"{word} {summary[name]:.3f}" for name, word in words.items() if summary[name] is not None]
    return (
        f"wrote {summary['output']}: {counted(summary['snapshots'], 'snapshot')}, "
        f"{', '.join(forces) or 'too short a time for forces'}, in {summary['seconds']:.1f} s on {summary['device']}"
    )


def trained(summary: dict[str, Any]) -> str:
    lines = [f"wrote {summary['output']}, after {summary['samples']:,} examples. On later times than it learned:"]
    lines += [
        f"  {predictor}: {', '.join(f'{measure} {share:.1%}' for measure, share in errors.items())}"
        for predictor, errors in summary["errors"].items()
    ]
    lines += [f"It is {summary['model']} in the server's store."] if "model" in summary else []
    return "\n".join([*lines, f"The pictures are in {summary['report']}"])
