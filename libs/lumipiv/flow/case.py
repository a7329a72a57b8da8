"""What is simulated."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Case:
    """A stream of speed 1 along +x, past bodies that reach right across the span. y is to its left."""

    outlines: tuple[np.ndarray, ...]  # of each body, (corners, 2) as x and y. A circle has 256 corners
    reynolds: float  # of the unit of length
    window: tuple[float, float, float, float]  # least and most x, then y, of what is recorded
