"""A rig, and the one conversion between its image and the flow's frame."""

import copy
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lumipiv.flow.case import Case
from lumipiv.io.polygons import paint
from lumipiv.rig.geometry import signed_area
from lumipiv.rig.shapes import Shape


@dataclass(frozen=True)
class Rig:
    """Make one with `read_rig`. What the description does not determine is None.

    In the flow's frame the stream runs along +x and y is to its left, as the image shows it. The origin is the first
    body's centre, and the unit of length is D.
    """

    shape: tuple[int, int]  # of the view: rows, columns
    scale: float | None  # m a pixel
    dt: float | None  # s between frames
    exposure: float | None  # s for which each frame is lit
    direction: float  # of the stream, in radians anticlockwise from the image's right
    reynolds: float  # of D
    pixels: float  # D in px
    speed: float | None  # of the free stream, in m/s
    step: float | None  # px that the free stream moves between frames
    bodies: tuple[Shape, ...]
    shadows: tuple[Shape, ...]
    description: dict[str, Any] = field(compare=False, repr=False)
    files: tuple[Path, ...] = field(compare=False, repr=False)  # that it was read from

    @property
    def length(self) -> float | None:
        """D in m."""
        return float(f"{self.pixels * self.scale:.12g}") if self.scale else None

    def to_flow(self, columns: ArrayLike, rows: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """x and y of places on the image."""
        column, row = self.bodies[0].centre
        x, y = self._reflect(np.subtract(columns, column), np.subtract(rows, row))
        return x / self.pixels, y / self.pixels

    def to_image(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Columns and rows of places in the flow."""
        column, row = self.bodies[0].centre
        right, down = self._reflect(np.asarray(x), np.asarray(y))
        return column + right * self.pixels, row + down * self.pixels

    def _reflect(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows run down, so the change of axes is a reflection, and its own inverse."""
        # Rounded so that a stream along an axis of the image gives exact places.
        cos, sin = round(math.cos(self.direction), 15), round(math.sin(self.direction), 15)
        return cos * first - sin * second, -sin * first - cos * second

    def case(self) -> Case:
        """The flow to simulate. Outlines run anticlockwise, and the window is the box around the view."""
        outlines = [np.stack(self.to_flow(*body.outline.T), axis=1) for body in self.bodies]
        rows, columns = np.meshgrid(*[(-0.5, side - 0.5) for side in self.shape])
        x, y = self.to_flow(columns, rows)
        return Case(
            tuple(corners if signed_area(corners) > 0 else corners[::-1].copy() for corners in outlines),
            self.reynolds,
            (float(x.min()), float(x.max()), float(y.min()), float(y.max())),
        )

    def mask(self) -> np.ndarray:
        """(H, W), True in the bodies."""
        return self._covered(self.bodies)

    def shadow(self) -> np.ndarray:
        """(H, W), True in fluid that cannot be seen, so never in a body."""
        return self._covered(self.shadows) & ~self.mask()

    def _covered(self, shapes: tuple[Shape, ...]) -> np.ndarray:
        canvas = np.zeros(self.shape, bool)
        for shape in shapes:
            paint(canvas, shape.outline, not shape.lit)
        return canvas

    def record(self) -> dict[str, Any]:
        """Plain values that name no file, from which `read_rig` makes the same rig."""
        return copy.deepcopy(self.description)
