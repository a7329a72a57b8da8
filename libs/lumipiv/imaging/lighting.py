"""What the light sheet does that stands still: cast shadows, glare and unevenness."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

GLARE_WIDTH = 3.0  # px
RAYS = 2  # in a pixel's width


class Beam:
    """Parallel light that comes from `angle`, in radians anticlockwise from the image's right."""

    def __init__(self, shape: tuple[int, int], angle: float) -> None:
        self._cos, self._sin = math.cos(angle), math.sin(angle)
        self._along, self._across = self._place(*np.indices(shape, np.float32)[::-1])

    def _place(self, columns: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return rows * self._sin - columns * self._cos, columns * self._sin + rows * self._cos

    def beyond(self, outlines: Sequence[np.ndarray]) -> np.ndarray:
        """(H, W): how far each pixel lies past the first wall on its ray, or -inf. A corner is (column, row)."""
        first = float(self._across.min())
        rays = first + np.arange(round(RAYS * (float(self._across.max()) - first)) + 2) / RAYS
        walls = np.full(len(rays), np.inf, np.float32)
        for outline in outlines:
            corners = np.stack(self._place(*outline.T), axis=1)
            for edge in np.stack([corners, np.roll(corners, 1, axis=0)], axis=1):
                along, across = edge[np.argsort(edge[:, 1])].T
                met = slice(*np.searchsorted(rays, across))
                walls[met] = np.minimum(walls[met], np.interp(rays[met], across, along))
        return self._along - walls[np.rint(RAYS * (self._across - first)).astype(np.int32)]

    def dimming(self, rng: np.random.Generator) -> np.ndarray:
        """(H, W) from 0 to 1: toward the sheet's edges, along its way, and in stripes as from dirt on a window."""
        along, across = ((values - values.min()) / np.ptp(values) for values in (self._along, self._across))
        stripes = np.interp(across, np.linspace(0, 1, 400), ndimage.gaussian_filter1d(rng.standard_normal(400), 3))
        dimming = 2.4 * (across - rng.uniform(0.4, 0.6)) ** 2 + 0.3 * along + 0.25 * stripes
        return (dimming - dimming.min()) / np.ptp(dimming)


def glare_on(beyond: np.ndarray) -> np.ndarray:
    """A glow, of about 1 at most, where the light strikes a wall."""
    return ndimage.gaussian_filter(np.exp(-(np.minimum(abs(beyond) / GLARE_WIDTH, 9) ** 2)), 1)
