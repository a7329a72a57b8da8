"""Random flows under random optics, as varied as laboratories are, for training the planar estimator's networks."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from lumipiv.imaging import flows
from lumipiv.imaging.camera import Camera, photograph
from lumipiv.planar.field import CELL

SHAPES = (256, 320), (320, 448), (192, 384)


@dataclass(frozen=True)
class Scene:
    frames: np.ndarray  # (2, 2, H, W): two pairs with the same flow and optics but other particles
    truth: np.ndarray  # (2, h, w), at the vectors
    solid: np.ndarray | None  # (H, W)
    scored: np.ndarray  # (h, w): vectors in lit fluid

    def turned(self, rng: np.random.Generator) -> "Scene":
        """The same scene mirrored, transposed or reversed in time."""
        rows, columns, time = rng.choice([-1, 1], 3)
        transposed = rng.random() < 0.5

        def turn(planes: np.ndarray) -> np.ndarray:
            planes = planes[..., ::rows, ::columns]
            return np.ascontiguousarray(planes.swapaxes(-1, -2) if transposed else planes)

        truth = self.truth * np.array([columns, rows], np.float32)[:, None, None] * np.float32(time)
        solid = None if self.solid is None else turn(self.solid)
        return Scene(turn(self.frames[:, ::time]), turn(truth[::-1] if transposed else truth), solid, turn(self.scored))


def _spread(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _patches(rng: np.random.Generator, shape: flows.Shape, size: float) -> np.ndarray:
    """Smooth random relief with unit variance."""
    return flows.eddies(shape, rng, 1.0, size)[0]


def _eddies(rng: np.random.Generator, shape: flows.Shape) -> np.ndarray:
    divergent = 0.0 if rng.random() < 0.4 else _spread(rng, 0.01, 0.5)
    smallest = _spread(rng, 10, 160)
    field = flows.eddies(
        shape, rng, 1.0, smallest, smallest * _spread(rng, 2, 20), divergent, rng.uniform(1, 3), rng.uniform(1, 2.5)
    )
    if rng.random() < 0.35:  # turbulence in only part of the view
        field *= 0.5 + 0.5 * np.tanh(_spread(rng, 1, 4) * (_patches(rng, shape, 300) + rng.normal(0, 0.5)))
    return field * _spread(rng, 0.008, 0.13) / (np.std(np.gradient(field, axis=(1, 2))) + 1e-9)


def _flow(rng: np.random.Generator, shape: flows.Shape) -> np.ndarray:
    field = flows.uniform(shape, *rng.normal(0, _spread(rng, 0.5, 8), 2))
    kinds = rng.random(4) < (0.6, 0.25, 0.25, 0.2)
    if kinds[0]:
        field += _eddies(rng, shape)
    if kinds[1]:
        for _ in range(rng.integers(1, 7)):
            turn = rng.choice([-1, 1]) * _spread(rng, 0.03, 0.3)
            field += flows.vortex(shape, rng.uniform(0, shape[1]), rng.uniform(0, shape[0]), _spread(rng, 8, 70), turn)
    if kinds[2]:
        thickness, angle = _spread(rng, 12, 160), rng.choice([0, rng.uniform(0, np.pi)])
        layer = flows.shear_layer(shape, min(24, thickness * _spread(rng, 0.04, 0.4)), thickness, angle)
        field += layer
        if rng.random() < 0.5:  # a second layer makes it a jet
            field -= ndimage.shift(layer, (0, thickness * rng.uniform(0.7, 2), 0), order=1, mode="nearest")
    if kinds[3]:
        field += flows.eddies(shape, rng, _spread(rng, 0.2, 5), _spread(rng, 200, 500), 1000, rng.choice([0, 0.2]))
    return field * min(1, 0.45 / (abs(np.array(np.gradient(field, axis=(1, 2)))).max() + 1e-9))


def _camera(rng: np.random.Generator) -> Camera:
    diameter, noise = _spread(rng, 1.1, 5.5), _spread(rng, 0.003, 0.16)
    return Camera(
        density=min(_spread(rng, 0.004, 0.16), 1.2 / diameter**2),
        diameter=diameter,
        size_spread=rng.uniform(0.03, 0.22),
        brightness_spread=_spread(rng, 0.1, 0.8),
        crossing=0.0 if rng.random() < 0.1 else _spread(rng, 0.02, 0.3),
        jitter=0.0 if rng.random() < 0.7 else _spread(rng, 0.02, 0.3),
        read_noise=noise,
        shot_noise=noise * rng.uniform(0, 2.5),
        ambient=noise * rng.uniform(0, 5),
        gain=_spread(rng, 50, 260),
    )


def _as_jpeg(frame: np.ndarray, quality: int) -> np.ndarray:
    stored = io.BytesIO()
    Image.fromarray(frame).save(stored, "JPEG", quality=quality)
    return np.array(Image.open(stored))


def random_scene(seed: int) -> Scene:
    rng = np.random.default_rng([seed, 2027])
    shape = SHAPES[seed % len(SHAPES)]
    field, camera = _flow(rng, shape), _camera(rng)
    lighting = np.exp(rng.choice([0, 0.2, 0.5]) * (_patches(rng, shape, 250) - 1))
    glare = rng.choice([0, 0, 0.1, 0.4]) * lighting * (1 + 0.2 * np.tanh(_patches(rng, shape, 40)))
    blocked = _patches(rng, shape, 150) > rng.uniform(0.7, 1.8) if rng.random() < 0.3 else np.zeros(shape, bool)
    solid = blocked if blocked.any() and rng.random() < 0.5 else None
    if solid is not None and rng.random() < 0.6:  # a boundary layer
        field *= np.tanh(ndimage.distance_transform_edt(~solid) / max(rng.uniform(8, 30), 3 * abs(field).max()))
    frames = np.array(
        [photograph(field, camera, seed=2 * seed + take, lighting=lighting * ~blocked, glare=glare) for take in (0, 1)]
    )
    if rng.random() < 0.15:  # streaks, or an astigmatic lens
        frames = np.rint(ndimage.gaussian_filter1d(frames, _spread(rng, 0.5, 2), axis=3, output=float)).astype(np.uint8)
    if rng.random() < 0.1:
        quality = int(rng.integers(70, 96))
        frames = np.array([[_as_jpeg(frame, quality) for frame in pair] for pair in frames])
    centres = np.meshgrid(*(np.arange(0, size, CELL) + (CELL - 1) / 2 for size in shape), indexing="ij")
    truth = np.array([ndimage.map_coordinates(part, centres, mode="nearest") for part in field], np.float32)
    # A vector whose particles start or end outside the image cannot be measured.
    inside = [abs(centres[axis] - shape[axis] / 2) + abs(truth[1 - axis]) / 2 < shape[axis] / 2 - 1 for axis in (0, 1)]
    return Scene(frames, truth, solid, ~blocked[CELL // 2 :: CELL, CELL // 2 :: CELL] & inside[0] & inside[1])
