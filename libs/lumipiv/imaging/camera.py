"""Photographs tracer particles as they move through a displacement field."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lumipiv.imaging.spots import paint
from lumipiv.kernels.workspace import Workspace


@dataclass(frozen=True)
class Camera:
    """The seeding, the light sheet and the sensor. Light is in units of a typical particle's peak."""

    density: float = 0.04  # particles a pixel within the sheet's e^-2 thickness
    diameter: float = 2.6  # e^-2 diameter of a particle's image, in pixels
    size_spread: float = 0.12  # of the logarithm of the diameter
    brightness_spread: float = 0.3  # of the logarithm of the peak
    crossing: float = 0.05  # travel across the sheet between frames, over its thickness
    jitter: float = 0.0  # each particle's own random step, in pixels, as from shear across the sheet
    read_noise: float = 0.012
    shot_noise: float = 0.02  # at a light of 1
    ambient: float = 0.04
    gain: float = 130.0  # grey values for a light of 1
    bits: int = 8


def render(shape: tuple[int, int], centres: np.ndarray, peaks: np.ndarray, diameters: np.ndarray) -> np.ndarray:
    """Gaussian spots at `centres`, (2, N) as column and row, integrated over each pixel."""
    spots = np.ascontiguousarray(np.stack([*centres, peaks, diameters], axis=1)[None], np.float32)
    images = np.empty((1, *shape), np.float32)
    return paint(Workspace("cpu"), spots, images, diameters.max(initial=0), tails=5.5)[0].astype(float)


def photograph(
    displacement: np.ndarray,
    camera: Camera = Camera(),
    *,
    frames: int = 2,
    seed: int = 0,
    lighting: np.ndarray | float = 1.0,
    glare: np.ndarray | float = 0.0,
) -> np.ndarray:
    """Frames, (frames, H, W), of particles that move by `displacement` at the middle of each step.

    `lighting` multiplies the particles' light (0 in a shadow), and `glare` adds light that stands still.
    """
    rng = np.random.default_rng(seed)
    shape = displacement.shape[1:]
    margin = 8 + (frames - 1) * abs(displacement).max()
    depth_range = 1.6 + (frames - 1) * camera.crossing
    count = int(camera.density * depth_range * (shape[0] + 2 * margin) * (shape[1] + 2 * margin))
    centres = np.array([rng.uniform(-margin, size + margin, count) for size in shape[::-1]])
    depth = rng.uniform(0.8 - depth_range, 0.8, count)
    diameters = camera.diameter * np.exp(camera.size_spread * rng.standard_normal(count).clip(-3, 3))
    peaks = np.exp(camera.brightness_spread * rng.standard_normal(count))

    def step_at(places: np.ndarray) -> np.ndarray:
        return np.array([ndimage.map_coordinates(part, places[::-1], order=1, mode="nearest") for part in displacement])

    recorded = np.empty((frames, *shape), np.uint8 if camera.bits <= 8 else np.uint16)
    for index in range(frames):
        if index:
            step = np.zeros_like(centres)
            for _ in range(8):  # the step is the field's value halfway along itself
                step = step_at(centres + step / 2)
            centres = centres + step + camera.jitter * rng.standard_normal(centres.shape)
            depth = depth + camera.crossing
        light = render(shape, centres, peaks * np.exp(-8 * depth**2), diameters) * lighting + glare + camera.ambient
        light += np.sqrt(camera.read_noise**2 + camera.shot_noise**2 * light) * rng.standard_normal(shape)
        recorded[index] = np.rint(light * camera.gain).clip(0, 2**camera.bits - 1)
    return recorded
