"""Plane geometry of outlines, each (corners, 2) and closed from its last corner to its first."""

import math

import numpy as np


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def signed_area(corners: np.ndarray) -> float:
    """Positive where the corners turn from the first axis to the second."""
    near = corners - corners[0]
    return float(_cross(near, np.roll(near, -1, axis=0)).sum() / 2)


def centroid(corners: np.ndarray) -> np.ndarray:
    near = corners - corners[0]
    following = np.roll(near, -1, axis=0)
    weights = _cross(near, following)
    return corners[0] + weights @ (near + following) / (3 * weights.sum())


def turned(offsets: np.ndarray, angle: float) -> np.ndarray:
    """Columns and rows, turned anticlockwise as the image shows them."""
    cos, sin = math.cos(angle), math.sin(angle)
    return offsets @ np.array([[cos, -sin], [sin, cos]])


def first_crossing(corners: np.ndarray) -> tuple[int, int] | None:
    """The corners at which two edges that cross each other start."""
    ends = np.roll(corners, -1, axis=0)
    least, most = np.minimum(corners, ends)[:, 0].copy(), np.maximum(corners, ends)[:, 0].copy()
    for index, (start, end) in enumerate(zip(corners, ends, strict=True)):
        near = index + 2 + np.flatnonzero((least[index + 2 :] <= most[index]) & (most[index + 2 :] >= least[index]))
        starts, stops = corners[near], ends[near]
        astride = _cross(end - start, starts - start) * _cross(end - start, stops - start) < 0
        crossed = astride & (_cross(stops - starts, start - starts) * _cross(stops - starts, end - starts) < 0)
        if crossed.any():
            return index, int(near[crossed.argmax()])
    return None
