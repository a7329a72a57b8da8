"""A piece of work's summary in words, whether it was done here or as a job."""

from typing import Any

from lumipiv.wording import counted


def obtained(shares: dict[str, Any]) -> str:
    """How the vectors came about, from the shares that were `measured` and `inferred`."""
    ways = [way for way in ("measured", "inferred") if shares.get(way)] or ["measured"]
    return " and ".join(f"{shares[way]:.0%} {way}" for way in ways)


def measured(summary: dict[str, Any]) -> str:
    failed = f" ({len(summary['failed'])} failed)" if summary["failed"] else ""
    speed, noun = summary["typical_speed"], "image" if summary["pairing"] == "single" else "pair"
    return (
        f"wrote {summary['output']}: {counted(summary['pairs'], noun)}{failed}, "
        f"{summary['vectors']['x']} x {summary['vectors']['y']} vectors, {obtained(summary)}"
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
