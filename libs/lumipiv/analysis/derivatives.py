"""Derivatives of fields that have gaps."""

import numpy as np


def derivative(values: np.ndarray, places: np.ndarray, axis: int) -> np.ndarray:
    """Central differences, one-sided beside a gap or the border, and NaN where a value has no neighbour."""
    values = np.moveaxis(values, axis, -1)
    slopes = np.pad(np.diff(values) / np.diff(places), [(0, 0)] * (values.ndim - 1) + [(1, 1)], constant_values=np.nan)
    behind, ahead = slopes[..., :-1], slopes[..., 1:]
    return np.moveaxis(
        np.where(np.isnan(behind), ahead, np.where(np.isnan(ahead), behind, (behind + ahead) / 2)), -1, axis
    )


def vorticity(u: np.ndarray, v: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Positive for anticlockwise turning, from velocities on (..., y, x)."""
    return derivative(v, x, -1) - derivative(u, y, -2)


def vorticity_unit(speed_unit: str) -> str:
    return "U/D" if speed_unit == "U" else f"1/{speed_unit.rpartition('/')[2]}"
