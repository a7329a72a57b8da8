"""Bodies as volume penalisation, with each wall where its signed distance says, and not on the nearest node."""

from collections.abc import Sequence

import numpy as np

from lumipiv.flow.mesh import Mesh, spacings

SOLID = 1e9  # the rate at which a velocity within a body is brought to rest
ON_THE_WALL = 1e-6


def signed_distance(outlines: Sequence[np.ndarray], x: np.ndarray, y: np.ndarray, near: float) -> np.ndarray:
    """On (x, y), negative inside. It is exact only within `near` of a body's bounding box."""
    distance = np.full((len(x), len(y)), near)
    for outline in outlines:
        low, high = outline.min(axis=0) - near, outline.max(axis=0) + near
        box = slice(*np.searchsorted(x, [low[0], high[0]])), slice(*np.searchsorted(y, [low[1], high[1]]))
        places = x[box[0], None] + 1j * y[box[1]]
        corners = outline[:, 0] + 1j * outline[:, 1]
        nearest, inside = np.full(places.shape, np.inf), np.zeros(places.shape, bool)
        for start, edge in zip(corners, np.roll(corners, -1) - corners, strict=True):
            if edge:
                along = (places - start) / edge
                nearest = np.minimum(nearest, abs(along - along.real.clip(0, 1)) * abs(edge))
                spans = (places.imag >= start.imag) != (places.imag >= (start + edge).imag)
                inside ^= spans & (along.imag * edge.imag > 0)
        distance[box] = np.minimum(distance[box], np.where(inside, -nearest, nearest))
    return distance


def _close_slivers(solid: np.ndarray, outlines: Sequence[np.ndarray], mesh: Mesh, axis: int) -> None:
    """A fin that is thinner than a cell may hold no node, so it takes the nearest. `solid` has `axis` last."""
    along, lines = mesh.nodes(axis)[axis], mesh.nodes(axis)[1 - axis]
    for outline in outlines:
        start, end = outline[:, [axis, 1 - axis]].T, np.roll(outline, -1, axis=0)[:, [axis, 1 - axis]].T
        for line in range(*np.searchsorted(lines, [start[1].min(), start[1].max()])):
            crosses = (start[1] <= lines[line]) != (end[1] <= lines[line])
            share = (lines[line] - start[1, crosses]) / (end[1] - start[1])[crosses]
            for entry, leaving in np.sort(start[0, crosses] + share * (end[0] - start[0])[crosses]).reshape(-1, 2):
                solid[line, abs(along - (entry + leaving) / 2).argmin()] = True


def penalties(mesh: Mesh, outlines: Sequence[np.ndarray], viscosity: float) -> np.ndarray:
    """(3, x, y): the rate at which each component is damped.

    Beside a wall it makes up the difference between a neighbour at rest and the value that a straight profile through
    the true wall would have there, which keeps the friction second-order.
    """
    rates = []
    for component in range(3):
        distance = signed_distance(outlines, *mesh.nodes(component), near=1.0)
        solid = distance < ON_THE_WALL
        if component < 2:
            _close_slivers(solid if component else solid.T, outlines, mesh, component)
        rate = np.zeros_like(distance)
        weights = spacings(mesh.x, component == 0)[1:, :, None], spacings(mesh.y, component == 1)[1:, None, :]
        for axis in 0, 1:
            for weight, shift in zip(weights[axis], (1, -1), strict=True):
                depth = np.maximum(-np.roll(distance, shift, axis), 0)
                rate += viscosity * weight * depth / np.maximum(distance, ON_THE_WALL)
        rates.append(np.where(solid, SOLID, rate))
    return np.array(rates, np.float32)
