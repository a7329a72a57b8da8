"""Finds, from the measured fields, where an evenly spaced recording lost or repeated a frame."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

SMALLEST_STEP = 0.25  # px; below it, noise could pass for a doubling


def failure_of(multiple: int) -> str:
    sign = (
        f"move {multiple} times as far as in the pairs around it, as if a frame were lost"
        if multiple
        else "stand still, unlike in the pairs around it, as if a frame were repeated"
    )
    return f"its particles {sign} (set pairing to consecutive to keep it)"


POINTS = 10  # vectors along each side that are remembered of every pair


def sampled(field: Mapping[str, np.ndarray]) -> np.ndarray:
    """u and v at the few points by which pairs are compared, as (2, POINTS**2)."""
    where = np.ix_(*(((np.arange(POINTS) + 0.5) * size / POINTS).astype(int) for size in field["u"].shape))
    return np.array([field[name][where].ravel() for name in "uv"])


def wrong_delays(steps: np.ndarray, usable: Sequence[int]) -> dict[int, int]:
    """Among consecutive pairs, those whose step is a whole multiple of their steady neighbours', and that multiple.

    That is a frame lost (2, 3, ...) or repeated (0) with no trace in the numbering. `steps` is (pairs, 2, points).
    """
    found: dict[int, int] = {}
    for place, index in enumerate(usable if len(usable) >= 3 else []):
        start = min(max(place - 2, 0), max(len(usable) - 5, 0))
        around = steps[[other for other in usable[start : start + 5] if other != index]]
        common = np.isfinite(around.sum(axis=(0, 1)) + steps[index, 0])
        if common.sum() < 4:
            continue
        around, own = around[..., common], steps[index][:, common]
        usual = np.sort(around, axis=0)[(len(around) - 1) // 2 : len(around) // 2 + 1].mean(axis=0)
        size = math.sqrt((usual**2).sum(axis=0).mean())
        if size < SMALLEST_STEP:
            continue
        multiple = round(float((own * usual).sum() / (usual**2).sum()))
        if multiple < 0 or multiple == 1:
            continue
        # One of four neighbours may itself have lost a frame.
        unsteady = sum(np.median(np.hypot(*(other - usual))) > 0.15 * size for other in around)
        if unsteady <= len(around) // 4 and np.median(np.hypot(*(own - multiple * usual))) < 0.12 * size * max(
            multiple, 0.5
        ):
            found[index] = multiple
    return found
