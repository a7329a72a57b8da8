"""Which vectors a filler may infer, which it may lean on, and how coarsely it must look at each hole."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from lumipiv.learning.fill_network import DEEPEST
from lumipiv.planar.field import Status

RIM = 16  # px from a shadow within which particles leave the light, and its edge may have been misjudged
OPEN = 0.4  # share of a hole's outline that is measured, below which one with as much wall is a cavity


class Holes(NamedTuple):
    wanted: np.ndarray  # to be inferred
    trusted: np.ndarray  # measured, and fit to infer from
    walled: np.ndarray  # wanted, but mostly enclosed by the mask


def holes_in(status: np.ndarray, drawn: np.ndarray | None, spacing: int) -> Holes:
    """`drawn` is what the user said was hidden, and so has an exact edge."""
    measured, solid, hidden, failed = (
        status == int(code) for code in (Status.MEASURED, Status.MASKED, Status.HIDDEN, Status.FAILED)
    )
    rim, wanted, trusted = max(1, round(RIM / spacing)), hidden, measured
    if failed.any():
        # Lit particles that do not match are a sign of a flow unlike that around them, so only rims are filled:
        # of a shadow, where they leave the light, and of a body, where the shear is steep.
        strays = failed & ~grown(hidden | solid, rim)
        wanted = hidden | (failed & ~ndimage.binary_propagation(strays, mask=failed) if strays.any() else failed)
    if (found := hidden if drawn is None else hidden & ~grown(drawn, rim)).any():
        trusted = measured & ~grown(found, max(1, rim - 1))
    if not (grown(solid, 1) & wanted).any():
        return Holes(wanted, trusted, np.zeros_like(wanted))
    labels, count = ndimage.label(~measured & ~solid)
    walls, openings = (np.bincount(labels[grown(side, 1)], minlength=count + 1) for side in (solid, measured))
    wanted = wanted & (openings > 0)[labels]
    edges = np.bincount(np.r_[labels[0], labels[-1], labels[:, 0], labels[:, -1]], minlength=count + 1)
    is_walled = (openings < OPEN * (walls + openings + edges)) & (walls > 0.8 * openings)
    return Holes(wanted, trusted, wanted & is_walled[labels])


def grown(region: np.ndarray, by: int) -> np.ndarray:
    """Many times quicker than scipy's dilation."""
    region = region.copy()
    for view in region, region.T:
        before = view.copy(order="K")
        for shift in range(1, by + 1):
            view[shift:] |= before[:-shift]
            view[:-shift] |= before[shift:]
    return region


def by_depth(wanted: np.ndarray, unknown: np.ndarray, least: int) -> list[tuple[int, np.ndarray]]:
    """The wanted vectors, grouped by how far the field must be reduced before the network can see across their hole."""
    stride, reach = 4 * least, DEEPEST // 4 + 1  # a coarse look is enough
    depth = ndimage.distance_transform_cdt(unknown[::stride, ::stride], "chessboard")
    if depth.max() <= reach:
        return [(least, wanted)]
    poolings, pooling = np.full(depth.shape, least), least
    while (core := depth > reach).any():
        pooling *= 2
        poolings[grown(core, reach + 1)] = pooling
        reach *= 2
    poolings = poolings.repeat(stride, 0).repeat(stride, 1)[: wanted.shape[0], : wanted.shape[1]]
    return [(int(pooling), wanted & (poolings == pooling)) for pooling in np.unique(poolings[wanted])]
