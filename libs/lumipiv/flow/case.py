"""What is simulated."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Case:
    """A stream of speed 1 along +x, past bodies that reach right across the span. y is to its left."""

    outlines: tuple[np.ndarray, ...]  # of each body, (corners, 2) as x and y. A circle has 256 corners
    reynolds: float  # of the unit of length
    window: tuple[float, float, float, float]  # least and most x, then y, of what is recorded

    @cached_property
    def width(self) -> float:
        """Across the stream, of the widest body or cluster of touching ones. It sizes the wake, whatever the unit."""
        low, high = (np.array([bound(outline, axis=0) for outline in self.outlines]) for bound in (np.min, np.max))
        touching = ((low[:, None] <= high + 1e-9) & (low <= high[:, None] + 1e-9)).all(axis=2)
        for _ in range(len(touching).bit_length()):
            touching = touching @ touching
        return float(max(high[cluster, 1].max() - low[cluster, 1].min() for cluster in touching))
