"""Chooses the grid for a case, and refuses one that cannot be resolved."""

import math
from dataclasses import dataclass, replace

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.flow.case import Case
from lumipiv.flow.mesh import Mesh, fine_cells, mesh_for

USUAL_RESOLUTION, USUAL_REYNOLDS = 20, 300  # on the case's width; beyond which boundary layers thin as the square root
FEWEST_ACROSS = 6  # cells across the thinnest body
THREE_DIMENSIONAL = 160  # the Reynolds number past which a bluff body's wake varies along the span
LEAST_REYNOLDS = 1  # below it, diffusion makes the steps too short
MOST_CELLS = {"cpu": 20_000_000, "cuda": 200_000_000}
MOST_CELLS_IN_A_PLANE = 1_000_000


@dataclass(frozen=True)
class Plan:
    resolution: int  # cells in a unit of length
    dimensions: int
    mesh: Mesh


def plan_for(case: Case, resolution: int | None, dimensions: int | None, device: str) -> Plan:
    """What is None is chosen."""
    if case.reynolds * case.width < LEAST_REYNOLDS * (1 - 1e-6):
        least = LEAST_REYNOLDS / case.width
        raise LumipivError(f"the Reynolds number is {case.reynolds:.3g}, and must be at least {least:.3g}")
    needed, cause = _needed(case)
    if resolution and resolution < needed:
        raise LumipivError(f"resolution: {resolution} cells a D cannot resolve {cause}. {needed} would")
    if plan := _fitting(case, resolution or needed, dimensions, device):
        return plan
    ways = [f"a resolution of {needed}"] if resolution and _fitting(case, needed, dimensions, device) else []
    if not ways and (highest := _highest_reynolds(case, dimensions, device)):
        ways.append(f"a Reynolds number of up to {highest}")
    if device == "cpu" and _fitting(case, resolution or needed, dimensions, "cuda"):
        ways.append("a GPU")
    raise LumipivError(
        f"{resolution or needed} cells a D, for {cause}, make more than the limit of "
        f"{MOST_CELLS[device.partition(':')[0]]:,} cells, or {MOST_CELLS_IN_A_PLANE:,} in a plane. "
        f"It would fit with {', or '.join(ways) or 'a smaller view, or bodies that are thicker or closer to it'}"
    )


def _needed(case: Case) -> tuple[int, str]:
    """The cells in a unit of length, and what asks for them."""
    for_layers = USUAL_RESOLUTION / case.width * math.sqrt(max(case.reynolds * case.width / USUAL_REYNOLDS, 1))
    thinnest = min(case.outlines, key=_thickness)
    for_body, (x, y) = FEWEST_ACROSS / _thickness(thinnest), thinnest.mean(axis=0)
    body = f"the body at x = {x:.1f}, y = {y:.1f} D, which is only {_thickness(thinnest):.2g} D thick"
    cells = 2 * math.ceil(max(for_layers, for_body) / 2 - 1e-6)  # even, so that a square's walls lie on faces
    return cells, body if for_body > for_layers else f"Re {case.reynolds:.0f}"


def _thickness(outline: np.ndarray) -> float:
    """A square's side or a circle's diameter; for a plate, up to twice its thickness."""
    x, y = outline.T
    area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    return max(4 * area / np.hypot(x - np.roll(x, 1), y - np.roll(y, 1)).sum(), 1e-6)


def _fitting(case: Case, resolution: int, dimensions: int | None, device: str) -> Plan | None:
    if fine_cells(case, resolution) > MOST_CELLS_IN_A_PLANE:
        return None
    dimensions = dimensions or (3 if case.reynolds * case.width > THREE_DIMENSIONAL else 2)
    mesh = mesh_for(case, resolution, dimensions)
    return Plan(resolution, dimensions, mesh) if math.prod(mesh.shape) <= MOST_CELLS[device.partition(":")[0]] else None


def _highest_reynolds(case: Case, dimensions: int | None, device: str) -> int | None:
    """In round numbers."""
    for reynolds in sorted((digit * 10**power for power in range(2, 6) for digit in range(1, 10)), reverse=True):
        lower = replace(case, reynolds=reynolds)
        if reynolds < case.reynolds and _fitting(lower, _needed(lower)[0], dimensions, device):
            return reynolds
    return None
