"""Makes several examples of one filmed image: mirrored, misaligned, partly dark, or noisier."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from lumipiv.learning.model import Arrays

MISALIGNED = 0.04  # D, at most


@dataclass(frozen=True)
class Alterations:
    mask: np.ndarray
    lit: np.ndarray
    direction: float  # of the stream
    body: float  # D in px
    spacing: int  # of the truth's vectors

    @cached_property
    def _mirror(self) -> tuple[int, int] | None:
        return mirror_of(self.mask, self.direction)

    def __call__(self, image: np.ndarray, truth: np.ndarray, rng: np.random.Generator, *, mirrored: bool) -> Arrays:
        """A batch of one. It is mirrored only if the rig is symmetric."""
        shifts = np.zeros(2, int)
        if mirrored and self._mirror:
            axis, offset = self._mirror
            image, truth, shifts[axis] = np.flip(image, axis), np.flip(truth, axis + 1).copy(), offset
            truth[1 - axis] *= -1
        if rng.random() < 0.2:
            shifts += np.rint(rng.uniform(-1, 1, 2) * MISALIGNED * self.body).astype(int)
        for axis, by in enumerate(shifts.tolist()):
            if by:
                image, truth = moved(image, axis, by), moved(truth, axis, by / self.spacing)
        seen = ~np.isnan(image)
        image, lit = np.where(seen, image, 0), self.lit & seen
        corner = rng.uniform(-0.1, 1, 2)
        starts, stops = (np.array([corner, corner + rng.uniform(0.1, 0.4, 2)]).clip(0) * lit.shape).astype(int)
        patch, fault = tuple(map(slice, starts, stops)), rng.random()
        if fault < 0.08:
            lit[patch] = False
        elif fault < 0.16:  # a shadow that nobody has drawn
            image[patch] = np.quantile(image[::5, ::5], 0.1)
        if rng.random() < 0.12:
            image += image.std() * np.float32(10 ** rng.uniform(-2.5, 0)) * rng.standard_normal(image.shape, np.float32)
        return {"image": image[None], "lit": lit[None], "truth": truth[None]}


def mirror_of(mask: np.ndarray, direction: float) -> tuple[int, int] | None:
    """The axis of the image to flip, and the px to move along it, that leave the stream and the bodies as they were."""
    if abs(math.sin(2 * direction)) > 1e-6 or not mask.any():
        return None
    axis = int(abs(math.sin(direction)) > 0.5)
    offset = round(2 * ndimage.center_of_mass(mask)[axis] - (mask.shape[axis] - 1))
    differing = np.count_nonzero(np.roll(np.flip(mask, axis), offset, axis) != mask)
    is_whole = not (mask[[0, -1]].any() or mask[:, [0, -1]].any())
    return (
        (axis, offset) if is_whole and differing <= 0.02 * mask.sum() and 3 * abs(offset) < mask.shape[axis] else None
    )


def moved(values: np.ndarray, axis: int, by: float) -> np.ndarray:
    """Along the rows (0) or columns (1), interpolated, with NaN where nothing moves in."""
    whole, result = math.floor(by), np.full_like(values, np.nan)
    if by != whole:
        return moved(values, axis, whole) * (1 - by + whole) + moved(values, axis, whole + 1) * (by - whole)
    into, source = (slice(max(0, one), values.shape[axis - 2] + min(0, one)) for one in (whole, -whole))
    result.swapaxes(axis - 2, 0)[into] = values.swapaxes(axis - 2, 0)[source]
    return result
