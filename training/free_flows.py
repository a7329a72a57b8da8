"""Random flows without bodies, for the general model: eddies, vortices, shear layers, jets and boundary layers."""

import numpy as np
from scipy import ndimage

from lumipiv.imaging import flows

SIDE = 160
DOWN, RIGHT = np.indices((SIDE, SIDE)) - SIDE / 2


def between(rng: np.random.Generator, least: float, most: float) -> float:
    return float(np.exp(rng.uniform(np.log(least), np.log(most))))


def turbulence(rng: np.random.Generator, shape: tuple[int, int] = (SIDE, SIDE), largest: float = 300) -> np.ndarray:
    """Of unit rms, in a plane or as a slice of a volume."""
    smallest = between(rng, 3, min(40, largest / 3))
    outer = between(rng, 2 * smallest, largest)
    return flows.eddies(shape, rng, 1, smallest, outer, rng.choice([0, 0.1, 0.27]), rng.uniform(1.3, 3.5))


def vortices(rng: np.random.Generator, places: np.ndarray, core: float, signs: np.ndarray) -> np.ndarray:
    field = np.zeros((2, SIDE, SIDE))
    for (column, row), sign in zip(places, signs, strict=True):
        size = core * rng.lognormal(0, 0.2)
        field += flows.vortex((SIDE, SIDE), column, row, size, sign * rng.lognormal(0, 0.3) / size)
    return field


def rollers(rng: np.random.Generator, row: float, thickness: float, sign: float) -> np.ndarray:
    """Stuart's row of vortices: a shear layer that has rolled up, or has not yet."""
    strength = rng.uniform(0, 0.75)
    along, across = RIGHT / thickness + rng.uniform(0, 2 * np.pi), ((DOWN - row) / thickness).clip(-30, 30)
    return sign * np.array([np.sinh(across), strength * np.sin(along)]) / (np.cosh(across) + strength * np.cos(along))


def free_flow(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The velocity, (2, SIDE, SIDE), with a largest speed of about 1, and what is solid."""
    kind, solid = rng.integers(7), np.zeros((SIDE, SIDE), bool)
    stream = np.array([1.0, 0])[:, None, None]
    if kind < 2:
        field = turbulence(rng) + stream * between(rng, 0.3, 20) * (rng.random() < 0.7)
    elif kind == 2:
        count = int(between(rng, 1, 25))
        field = vortices(rng, rng.uniform(0, SIDE, (count, 2)), between(rng, 3, 30), rng.choice([-1, 1], count))
        field += stream * between(rng, 0.1, 5) * (rng.random() < 0.6) + turbulence(rng) * between(rng, 0.002, 0.1)
    elif kind == 3:
        field = stirred(rng, rollers(rng, rng.normal(0, 15), between(rng, 2, 18), 1) + stream * rng.uniform(0, 4))
    elif kind == 4:  # a jet that spreads
        width = between(rng, 4, 25) * (1 + rng.uniform(0, 0.8) * RIGHT / SIDE * 2)
        core = np.exp(-(abs(DOWN / width) ** rng.uniform(2, 6))) * np.sqrt(width.min() / width)
        field = stirred(rng, stream * (core + rng.uniform(0, 0.5) * (rng.random() < 0.4)))
    elif kind == 5:  # along a wall, or between two
        height = rng.uniform(15, 60)
        clear = height - (abs(DOWN) if rng.random() < 0.4 else DOWN)
        layer = np.tanh(clear.clip(0) / between(rng, 3, 50)) ** rng.uniform(0.3, 1)
        field, solid = stirred(rng, stream * layer) * np.tanh(clear.clip(0) / 2), clear < 0
    else:  # smooth straining and turning
        field = np.tensordot(rng.normal(size=(2, 2)), np.array([RIGHT, DOWN]) / SIDE, 1) * between(rng, 0.003, 3)
        field += stream + turbulence(rng) * between(rng, 0.0005, 0.05)
    return field / np.hypot(*field).max(), solid


def stirred(rng: np.random.Generator, field: np.ndarray) -> np.ndarray:
    """With small eddies where it is sheared, as at a higher Reynolds number."""
    shear = abs(np.gradient(field[0], axis=0) - np.gradient(field[1], axis=1))
    where = ndimage.gaussian_filter(np.minimum(shear, np.quantile(shear, 0.95)), rng.uniform(2, 6))
    strength = between(rng, 0.02, 0.3) * where / where.max() + between(rng, 0.001, 0.02)
    return field + strength * turbulence(rng, field.shape[1:], 60)
