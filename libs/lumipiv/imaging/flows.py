"""Exact displacement fields, (2, H, W) in pixels and image axes: along columns, then along rows."""

import numpy as np
from scipy import special

Shape = tuple[int, int]


def uniform(shape: Shape, right: float, down: float) -> np.ndarray:
    return np.broadcast_to(np.array([right, down], float)[:, None, None], (2, *shape)).copy()


def vortex(shape: Shape, column: float, row: float, core: float, turn: float) -> np.ndarray:
    """A Lamb-Oseen vortex whose centre turns anticlockwise, as seen on the image, by `turn` radians."""
    down, right = np.indices(shape) - np.array([row, column])[:, None, None]
    distance = np.maximum((right**2 + down**2) / core**2, 1e-12)
    return turn * -np.expm1(-distance) / distance * np.array([down, -right])


def shear_layer(shape: Shape, jump: float, thickness: float, angle: float = 0.0) -> np.ndarray:
    """Two streams that differ by `jump` and meet along a line through the image's centre."""
    down, right = np.indices(shape) - np.array(shape)[:, None, None] / 2
    across = down * np.cos(angle) - right * np.sin(angle)
    return jump / 2 * np.tanh(2 * across / thickness) * np.array([np.cos(angle), np.sin(angle)])[:, None, None]


def eddies(
    shape: Shape,
    rng: np.random.Generator,
    rms: float,
    smallest: float,
    largest: float = 300.0,
    divergent: float = 0.0,
    slope: float = 5 / 3,
    steepness: float = 1.5,
) -> np.ndarray:
    """Random eddies whose energy falls as k^-`slope` between two wavelengths, and as exp(-k^`steepness`) beyond.

    `divergent` is the share of the energy that has in-plane divergence: about 0.27 in a slice of isotropic turbulence.
    """
    down, right = np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1])
    wavenumber = np.hypot(down, right)
    amplitude = (wavenumber**2 + largest**-2) ** (-(slope + 3) / 4) * np.exp(-((wavenumber * smallest) ** steepness))
    stream, potential = np.fft.rfft2(rng.standard_normal((2, *shape))) * 1j * amplitude
    stream, potential = stream * np.sqrt(1 - divergent), potential * np.sqrt(divergent)
    field = np.fft.irfft2([down * stream + right * potential, down * potential - right * stream], shape)
    return field * rms / field.std()


def vortex_ring(x: np.ndarray, y: np.ndarray, z: np.ndarray, radius: float, core: float) -> np.ndarray:
    """Velocity, (3, ...), at any places in space, of a ring of unit circulation that blows along +x through the origin.

    It is Biot and Savart's law with Rosenhead's smooth core, so it has no divergence.
    """
    off_axis, along = np.maximum(np.hypot(y, z), 1e-4 * radius), x**2 + core**2
    far, near = (off_axis + radius) ** 2 + along, (off_axis - radius) ** 2 + along
    first, second = special.ellipk(1 - near / far), special.ellipe(1 - near / far)
    axial = first + (radius**2 - off_axis**2 - along) / near * second
    outward = x / off_axis**2 * ((radius**2 + off_axis**2 + along) / near * second - first)
    return np.array([axial, outward * y, outward * z]) / (2 * np.pi * np.sqrt(far))
