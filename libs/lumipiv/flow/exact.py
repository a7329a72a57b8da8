"""Flows whose evolution is known, in a closed box of side π with slip walls and a span of 2π."""

import numpy as np

from lumipiv.flow.mesh import Mesh


def box(cells: int, dimensions: int) -> Mesh:
    faces = np.linspace(0, np.pi, cells + 1)
    return Mesh(faces, faces, 1 if dimensions == 2 else 2 * cells, 2 * np.pi)


def taylor_green_2d(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """It keeps its shape, and decays as exp(-2 t viscosity)."""
    return np.sin(x) * np.cos(y), -np.cos(x) * np.sin(y), 0.0


def taylor_green_3d(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    u, v, w = taylor_green_2d(x, y, z)
    return u * np.cos(z), v * np.cos(z), w


# Its mean kinetic energy at t = 1, 2 and 3 and a viscosity of 1/1600, from Incompact3d's reference data
TAYLOR_GREEN_ENERGIES = 0.124515, 0.123917, 0.123024
