"""Films batches of samples on any device: tracers, then spots, then the sensor."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from lumipiv.imaging import tracers
from lumipiv.imaging.camera import Camera
from lumipiv.imaging.chance import NORMALS, normal, stream
from lumipiv.imaging.spots import paint
from lumipiv.kernels.kernel import kernel
from lumipiv.kernels.team import ZERO, Array, Real, clamp, f32, lanes
from lumipiv.kernels.workspace import Workspace

NOISE = 2**22  # the first of the random streams, one for each image
SEEN_DEPTH = 1.6  # sheet thicknesses, beyond which a Gaussian sheet has 0.6% of its light
LONGEST_LEG = 4  # px


@kernel(scratch=(1, 1024), weight=3)
def _record(
    plane: int,
    row: int,
    left: int,
    width: int,
    scratch: Array,
    frames: Array,
    light: Array,
    lamp: Array,
    sensor: tuple[Real, Real, Real, Real, Real, Real],
    keys: Array,
    normals: Array,
) -> None:
    ambient, read_variance, shot_variance, gain, rounding, brightest = sensor
    n, image = plane // frames.shape[1], plane % frames.shape[1]
    noise, first = stream(keys, n, NOISE + image), row * frames.shape[3] + left
    for i in lanes(width):  # apart, since a look-up beside a store to `frames` is not vectorised
        scratch[0, i] = normal(noise, first + i, normals)
    for i in lanes(width):
        level = light[plane, row, left + i] * lamp[0, row, left + i] + lamp[1, row, left + i] + ambient
        level += math.sqrt(read_variance + shot_variance * level) * scratch[0, i]
        frames[n, image, row, left + i] = clamp(level * gain + rounding, ZERO, brightest)


@dataclass(frozen=True)
class Film:
    """How every sample is taken. A camera of 0 bits records float32, neither rounded nor saturated."""

    shape: tuple[int, int]
    camera: Camera
    fastest: float  # px a frame, that no particle should exceed in the plane
    fastest_through: float = 0.0  # and through it
    frames: int = 2
    exposure: float = 0.0  # the share of the time between frames for which each is lit, centred on its moment
    summed: bool = False  # all exposures fall on one image
    sheet: float = 20.0  # e^-2 thickness in px
    flat: bool = False  # whether the sheet's profile is flat-topped
    integrate: bool = True

    @property
    def images(self) -> int:
        return 1 if self.summed else self.frames

    @property
    def intervals(self) -> int:
        return max(self.frames - 1, 1)

    @property
    def dtype(self) -> type:
        return np.float32 if not self.camera.bits else np.uint8 if self.camera.bits <= 8 else np.uint16

    @property
    def largest(self) -> float:
        return self.camera.diameter * math.exp(3 * self.camera.size_spread)

    @property
    def flashes(self) -> int:
        """Spots in a streak. At most 1.6 σ apart, they ripple by 0.1%."""
        return max(1, math.ceil(self.exposure * self.fastest / (0.4 * self.camera.diameter)))

    @cached_property
    def seeding(self) -> tracers.Seeding:
        camera, (rows, columns) = self.camera, self.shape
        time = min(self.frames - 1, 1) + self.exposure  # until the box is renewed
        seen = np.array([columns + 2 * self.largest + 1, rows + 2 * self.largest + 1, SEEN_DEPTH])
        speeds = np.array([self.fastest, self.fastest, self.fastest_through / self.sheet + abs(camera.crossing)])
        box = seen + 2 * time * (speeds + np.array([2, 2, 0]) * camera.jitter)
        spots = camera.diameter, camera.size_spread, 1 / self.flashes, camera.brightness_spread
        motion = 1 / self.sheet, camera.crossing, camera.jitter, self.flat, self.fastest_through > 0 and self.frames > 2
        return tracers.Seeding(*map(f32, ((columns - 1) / 2, (rows - 1) / 2, *box, *seen, *spots, *motion)))

    @property
    def particles(self) -> int:
        box = self.seeding
        return max(1, round(self.camera.density * float(box.width) * float(box.height) * float(box.depth)))

    @property
    def spots(self) -> int:
        """In a sample."""
        return self.particles * self.frames * self.flashes

    @property
    def effort(self) -> int:
        """Steps of particles in a sample, at most, counting a few particles as a full tile."""
        return max(self.particles, 1024) * self.frames * (self.flashes + math.ceil(self.fastest / LONGEST_LEG))

    @cached_property
    def legs(self) -> np.ndarray:
        """The steps from one flash to the next, as `tracers.follow` takes them."""
        within = self.exposure * ((np.arange(self.flashes) + 0.5) / self.flashes - 0.5)
        moments = (np.arange(self.frames)[:, None] + within).ravel()
        legs: list[tuple[float, ...]] = [(0, 0, 0, 0)]
        for slot, (start, end) in enumerate(pairwise(moments), 1):
            count = max(1, math.ceil((end - start) * self.fastest / LONGEST_LEG))
            span, interval = (end - start) / count, min(int((start + end) / 2), self.intervals - 1)
            renew = slot % self.flashes == self.flashes - 1 and self.flashes <= slot < len(moments) - 1
            legs += [(span, interval, -1, 0)] * (count - 1) + [(span, interval, slot, renew)]
        return np.array(legs, np.float32)

    def follow(self, work: Workspace, field: Array, placing: np.ndarray, keys: Array) -> Array:
        """The spots on each image, (samples x images, N, 4). For `field` and `placing`, see `tracers`."""
        count, particles = len(keys), self.particles
        spots = work.array("spots", count, self.frames * self.flashes, particles, 4)
        fixed = _flat(placing), work.constant(self.legs), self.seeding
        tracers.follow((count, 1, particles), spots, field, *fixed, keys, work.constant(NORMALS))
        return spots.reshape(count * self.images, self.spots // self.images, 4)

    def record(self, work: Workspace, spots: Array, lamp: np.ndarray, keys: Array) -> Array:
        """(samples, images, H, W). `lamp`, (2, H, W), multiplies the spots' light, and then adds its own."""
        camera, planes = self.camera, len(spots)
        light = work.array("light", planes, *self.shape)
        paint(work, spots, light, self.largest, integrate=self.integrate, tails=4 if self.integrate else 5.5)
        frames = work.array(f"{camera.bits}-bit frames", len(keys), self.images, *self.shape, dtype=self.dtype)
        levels = (0.5, 2**camera.bits - 1) if camera.bits else (0, np.inf)
        sensor = _flat(np.array([camera.ambient, camera.read_noise**2, camera.shot_noise**2, camera.gain, *levels]))
        _record((planes, *self.shape), frames, light, work.constant(lamp), sensor, keys, work.constant(NORMALS))
        return frames

    def truth(self, work: Workspace, field: Array, placing: np.ndarray, spacing: int) -> Array:
        """The velocity that the particles follow, at the centres of squares of `spacing` px."""
        shape = self.shape[0] // spacing, self.shape[1] // spacing
        found = work.array("truth", *field.shape[:3], *shape)
        tracers.probe((field.shape[0] * field.shape[1], *shape), found, field, _flat(placing), spacing)
        return found


def _flat(values: np.ndarray) -> tuple[Real, ...]:
    return tuple(values.astype(np.float32).ravel())
