"""From the pixels of a mask to outlines that cover exactly those pixels."""

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.rig.geometry import signed_area

LONGEST_BORDER = 200_000  # px
_OUTWARD = ((-1, 0), (0, 1), (1, 0), (0, -1))  # in rows and columns, from each side of a pixel, clockwise


def trace(mask: np.ndarray) -> list[np.ndarray]:
    """Outlines as columns and rows, the largest first. That of a hole has a negative `signed_area`."""
    solid = np.pad(mask, 1)
    borders = [solid & ~np.roll(solid, (-down, -right), axis=(0, 1)) for down, right in _OUTWARD]
    if sum(map(np.count_nonzero, borders)) > LONGEST_BORDER:
        raise LumipivError(f"its outlines are over the limit of {LONGEST_BORDER} px long. Paint the mask on black")
    sides = [(row, column, side) for side, border in enumerate(borders) for row, column in np.argwhere(border).tolist()]
    unvisited, outlines = set(sides), []
    for row, column, side in sides:
        middles = []
        while (row, column, side) in unvisited:
            unvisited.remove((row, column, side))
            (out_down, out_right), (down, right) = _OUTWARD[side], _OUTWARD[(side + 1) % 4]
            middles.append((column + out_right / 2 - 1, row + out_down / 2 - 1))
            if solid[row + down + out_down, column + right + out_right]:
                row, column, side = row + down + out_down, column + right + out_right, (side - 1) % 4
            elif solid[row + down, column + right]:
                row, column = row + down, column + right
            else:
                side = (side + 1) % 4
        if middles:
            outlines.append(_bends(np.array(middles)))
    return sorted(outlines, key=lambda corners: -abs(signed_area(corners)))


def _bends(points: np.ndarray) -> np.ndarray:
    steps = points - np.roll(points, 1, axis=0)
    return points[(steps != np.roll(steps, -1, axis=0)).any(axis=1)]
