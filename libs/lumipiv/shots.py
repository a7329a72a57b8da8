"""What goes into a stream, and what comes back."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lumipiv.options import Options
from lumipiv.results import Field, Grid, Variable

if TYPE_CHECKING:
    import xarray as xr


class Shot(NamedTuple):
    """A frame (H, W) or a pair (2, H, W), as a camera took it."""

    pixels: np.ndarray
    sequence: int  # rising. Frames are never paired across a gap
    timestamp: float = math.nan  # seconds, on any clock
    mask: np.ndarray | None = None  # (1 or 2, H, W), for a pair whose mask moves
    hidden: np.ndarray | None = None


def partner(sequence: int, options: Options) -> int | None:
    """The number of the frame that would complete a pair begun by this one."""
    if options.pairing == "single":
        return sequence
    if options.pairing == "double":
        return None if sequence % 2 else sequence + 1
    return sequence + options.skip + 1


@dataclass(frozen=True)
class Answer:
    """The field of one pair."""

    sequence: int  # the pair's, or its first frame's
    timestamp: float  # the pair's, or halfway between its frames'
    values: Field  # u, v, their errors, resolution and status, on (y, x)
    failure: str  # why the pair gave nothing, or empty
    skipped: tuple[int, ...]  # the pairs that live mode passed over since the last answer
    latency: float  # seconds since the client was handed the pair
    grid: Grid
    attrs: dict[str, Any]  # what a result records of itself

    def dataset(self) -> "xr.Dataset":
        """The field as `lumipiv.measure` gives it."""
        labels = {"sequence": self.sequence, "timestamp": self.timestamp, "failure": self.failure}
        values = {name: array.copy() for name, array in self.values.items()}
        return self.grid.dataset(values, {name: Variable((), one, {}) for name, one in labels.items()}, self.attrs)
