"""What the planar estimators are told and what they return. Everything here is in image axes."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

import numpy as np

Preset = Literal["fast", "balanced", "best"]
Method = Literal["dense", "correlation"]

CELL = 4  # pixels between the dense method's vectors
SMALLEST_SIDE = 32


class Status(IntEnum):
    """How a vector was obtained. The values are stored in results, so they never change."""

    MEASURED = 1
    INFERRED = 2  # filled in by a model
    MASKED = 3  # solid or unwanted
    HIDDEN = 4  # shadow, glare or no particles
    FAILED = 5  # the particles could not be matched, or the frames could not be read


@dataclass(frozen=True)
class Settings:
    """Which estimator runs. `preset` belongs to the dense method, the rest to correlation."""

    method: Method = "dense"
    preset: Preset = "balanced"
    windows: tuple[int, ...] = (64, 32, 16, 16)  # side of each pass's window, in pixels
    overlap: float = 0.5
    median_threshold: float = 2.0

    @property
    def spacing(self) -> int:
        """Pixels between neighbouring vectors."""
        return CELL if self.method == "dense" else max(1, round(self.windows[-1] * (1 - self.overlap)))

    def centres(self, size: int) -> np.ndarray:
        """Where the vectors lie along an image axis of `size` pixels."""
        width = CELL if self.method == "dense" else self.windows[-1]
        return np.arange(0, size - width + 1, self.spacing) + (width - 1) / 2

    def touched_by(self, region: np.ndarray) -> np.ndarray:
        """From (..., frames, H, W): whether any frame has the region on a pixel that touches each vector's place."""
        for axis in -2, -1:
            centres = self.centres(region.shape[axis])
            below, above = np.floor(centres).astype(int), np.ceil(centres).astype(int)
            region = region.take(below, axis) | region.take(above, axis)
        return np.logical_or.reduce(region, axis=-3)


@dataclass(frozen=True)
class Fields:
    """A batch of N fields on the grid of `Settings.centres`, in pixels, NaN wherever not measured."""

    displacement: np.ndarray  # (N, 2, h, w) float32: along columns, then along rows (downward)
    std: np.ndarray  # (N, 2, h, w) float32: the whole error, noise and lost detail
    noise: np.ndarray  # (N, 2, h, w) float32: the part of `std` that is random noise
    resolution: np.ndarray  # (N, h, w) float32: the wavelength that keeps half its amplitude
    status: np.ndarray  # (N, h, w) uint8
