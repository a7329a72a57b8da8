"""The staggered grid: uniform over the bodies and the window, stretched outside, and periodic along the span.

Arrays are (z, x, y), with a ring of spare cells in x and y. Each velocity lies on its cell's far face.
"""

import math
from dataclasses import dataclass

import numpy as np

from lumipiv.flow.case import Case

# Lengths here are in the case's width.
REACH = 15.0  # frontal widths from the bodies to the inlet, the sides and the outlet
CLEARANCE = 4.0  # the least that lies beyond the uniform part
MARGIN, NEAR_WAKE = 0.5, 2.0  # that are uniform around and behind the bodies
GROWTH, WAKE_GROWTH = 1.2, 1.1  # from one cell to the next
SPAN, SPAN_ASPECT = 4.0, 2.5  # the period, and a cell's length along it over its width


@dataclass(frozen=True)
class Mesh:
    x: np.ndarray  # of the faces. The cells are a multiple of 4 along each axis
    y: np.ndarray
    planes: int = 1  # 1 for two dimensions
    span: float = SPAN

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.planes, len(self.x) - 1, len(self.y) - 1

    @property
    def dz(self) -> float:
        return self.span / self.planes

    def nodes(self, component: int) -> tuple[np.ndarray, np.ndarray]:
        """The x and y of a component's values, spare ones included. w lies at the cells' centres in both."""
        return _nodes(self.x, component == 0), _nodes(self.y, component == 1)


def _nodes(faces: np.ndarray, on_faces: bool) -> np.ndarray:
    padded = np.pad(faces, 1, "reflect", reflect_type="odd")
    return padded[1:] if on_faces else (padded[1:] + padded[:-1]) / 2


def spacings(faces: np.ndarray, on_faces: bool) -> np.ndarray:
    """(3, nodes): 1 / each node's width, and the weights of its two neighbours in a second derivative.

    Nothing diffuses through the ends, which makes them slip walls.
    """
    gaps = np.diff(_nodes(faces, on_faces))
    widths = (gaps[1:] + gaps[:-1]) / 2 if on_faces else np.diff(faces)
    reach = 1 / gaps
    if not on_faces:
        reach[[0, -1]] = 0
    return np.pad(np.array([1 / widths, reach[:-1] / widths, reach[1:] / widths]), ((0, 0), (1, 1)))


def _fine_part(case: Case) -> tuple[tuple[float, float], tuple[float, float]]:
    x, y = np.concatenate(case.outlines).T
    x_low, x_high, y_low, y_high = case.window
    margin = MARGIN * case.width
    along = min(x.min() - margin, x_low), max(x.max() + NEAR_WAKE * case.width, x_high)
    return along, (min(y.min() - margin, y_low), max(y.max() + margin, y_high))


def fine_cells(case: Case, resolution: int) -> float:
    """Those of one plane's uniform part, without making them."""
    return float(np.diff(_fine_part(case)).prod()) * resolution**2


def mesh_for(case: Case, resolution: int, dimensions: int) -> Mesh:
    """`resolution` is the cells in a unit of length."""
    corners = np.concatenate(case.outlines)
    (front, right), (back, left) = corners.min(axis=0), corners.max(axis=0)
    frontal = min(left - right, sum(np.ptp(outline[:, 1]) for outline in case.outlines))
    reach, middle = REACH * frontal, (left + right) / 2
    (fine_x, fine_y), clearance, span = _fine_part(case), CLEARANCE * case.width, SPAN * case.width
    x = _faces(resolution, fine_x, (front - reach, back + reach), clearance, WAKE_GROWTH)
    y = _faces(resolution, fine_y, (middle - reach, middle + reach), clearance, GROWTH)
    return Mesh(x, y, 1 if dimensions == 2 else 4 * math.ceil(span * resolution / SPAN_ASPECT / 4 - 1e-6), span)


def _faces(
    resolution: int, fine: tuple[float, float], ends: tuple[float, float], clearance: float, later_growth: float
) -> np.ndarray:
    first, last = math.floor(fine[0] * resolution + 1e-6), math.ceil(fine[1] * resolution - 1e-6)
    lengths = np.maximum([first - ends[0] * resolution, ends[1] * resolution - last], clearance * resolution)
    growths = np.array([GROWTH, later_growth])
    counts = np.ceil(np.log1p(lengths * (1 - 1 / growths)) / np.log(growths)).astype(int)
    spare = -(last - first + counts.sum()) % 16  # whole vectors
    counts += spare // 2, spare - spare // 2
    before, after = map(_stretched, counts, lengths)
    return np.concatenate([first - before[::-1], np.arange(first, last + 1), last + after]) / resolution


def _stretched(count: int, length: float) -> np.ndarray:
    """The far faces of cells that grow evenly from a width of 1, and fill the length."""
    from scipy.optimize import brentq

    powers = np.arange(1, count + 1)
    return np.cumsum(brentq(lambda growth: (growth**powers).sum() - length, 0.5, 2) ** powers)
