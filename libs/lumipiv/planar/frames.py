"""Prepares frames for matching: no dark floor, even contrast, and NaN wherever a pixel must not be used.

A prepared image is (N, 2, rows, columns), with `BORDER` pixels of NaN around it.
"""

import numpy as np

from lumipiv.kernels.kernel import kernel
from lumipiv.kernels.team import HALF, NAN, ONE, TWO, ZERO, Array, Real, clamp, f32, inline, lanes, sync
from lumipiv.kernels.workspace import Workspace
from lumipiv.planar.lighting import BLOCK, BORDER, CONTRAST, FLOOR, load

BINOMIAL = np.array([1, 5, 10, 10, 5, 1], np.float32) / 32
REGAIN = f32(1.6)  # the contrast that halving costs
LEAST_WEIGHT = f32(0.78)  # a straight edge just beside a halved pixel leaves it 0.81
SOFT_LIMIT = f32(1 / 70)  # over the brightest value that is kept: one huge particle must not outvote the rest


@inline
def _gain(contrast: Real) -> Real:
    return ONE / contrast if contrast > ZERO else NAN


@kernel(tile=512, scratch=(4, 512))
def _normalise(plane: int, row: int, left: int, width: int, scratch: Array, image: Array, lighting: Array) -> None:
    """Applies the lighting to the pixel rows between two rows of block centres."""
    n, pulse = plane >> 1, plane & 1
    last = lighting.shape[3] - 1
    for side in range(2):
        y = clamp(row - 1 + side, 0, lighting.shape[2] - 1)
        for i in lanes((width + BLOCK - 1) // BLOCK):
            x = min(left // BLOCK + i, last)
            before, after = max(x - 1, 0), min(x + 1, last)
            f, c = FLOOR + pulse, CONTRAST + pulse
            floors = lighting[n, f, y, before], lighting[n, f, y, x], lighting[n, f, y, after]
            gains = _gain(lighting[n, c, y, before]), _gain(lighting[n, c, y, x]), _gain(lighting[n, c, y, after])
            for j in range(BLOCK // 2):
                away = (f32(j) + HALF) * f32(1 / BLOCK)
                scratch[side, BLOCK * i + 3 - j] = floors[1] + away * (floors[0] - floors[1])
                scratch[side, BLOCK * i + 4 + j] = floors[1] + away * (floors[2] - floors[1])
                scratch[2 + side, BLOCK * i + 3 - j] = gains[1] + away * (gains[0] - gains[1])
                scratch[2 + side, BLOCK * i + 4 + j] = gains[1] + away * (gains[2] - gains[1])
    sync()
    for line in range(min(BLOCK, image.shape[2] - row * BLOCK)):
        y = row * BLOCK + line  # the border is half a block
        share = (f32(line) + HALF) * f32(1 / BLOCK)
        for i in lanes(width):
            floor = scratch[0, i] + share * (scratch[1, i] - scratch[0, i])
            gain = scratch[2, i] + share * (scratch[3, i] - scratch[2, i])
            value = (image[n, pulse, y, BORDER + left + i] - floor) * gain
            image[n, pulse, y, BORDER + left + i] = value / (ONE + SOFT_LIMIT * abs(value))


@kernel(tile=512, scratch=(2, 1040))
def _halve(plane: int, row: int, left: int, width: int, scratch: Array, image: Array, half: Array) -> None:
    """A weighted mean of the pixels that are there, so that a mask does not grow with each halving."""
    n, pulse = plane >> 1, plane & 1
    y, start = BORDER + 2 * row - 2, BORDER + 2 * left - 2
    for i in lanes(2 * width + 4):
        total = weights = ZERO
        for k in range(6):
            value = image[n, pulse, y + k, start + i]
            total += BINOMIAL[k] * (value if value == value else ZERO)
            weights += BINOMIAL[k] if value == value else ZERO
        scratch[0, i], scratch[1, i] = total, weights
    sync()
    for i in lanes(width):
        total = weights = ZERO
        for k in range(6):
            total += BINOMIAL[k] * scratch[0, 2 * i + k]
            weights += BINOMIAL[k] * scratch[1, 2 * i + k]
        half[n, pulse, BORDER + row, BORDER + left + i] = REGAIN * total / weights if weights > LEAST_WEIGHT else NAN


@inline
def _sharpened(before: Real, middle: Real, after: Real, amount: Real) -> Real:
    curvature = before + after - TWO * middle
    return middle - amount * curvature if curvature == curvature else middle


@kernel(scratch=(1, 1040))
def _sharpen(
    plane: int, row: int, left: int, width: int, scratch: Array, image: Array, sharp: Array, amount: float
) -> None:
    n, pulse, y = plane >> 1, plane & 1, BORDER + row
    for i in lanes(width + 2):
        x = BORDER - 1 + left + i
        above, below = image[n, pulse, y - 1, x], image[n, pulse, y + 1, x]
        scratch[0, i] = _sharpened(above, image[n, pulse, y, x], below, f32(amount))
    sync()
    for i in lanes(width):
        value = _sharpened(scratch[0, i], scratch[0, i + 1], scratch[0, i + 2], f32(amount))
        sharp[n, pulse, y, BORDER + left + i] = value


def _image(work: Workspace, name: str, pairs: int, rows: int, columns: int) -> Array:
    return work.array(name, pairs, 2, rows + 2 * BORDER, columns + 2 * BORDER, fill=np.nan)


def size_of(image: Array) -> tuple[int, int]:
    return image.shape[2] - 2 * BORDER, image.shape[3] - 2 * BORDER


def prepare(
    work: Workspace, frames: np.ndarray, background: np.ndarray | None, excluded: np.ndarray | None
) -> tuple[Array, Array]:
    """The prepared image, and the frames' lighting."""
    pairs, _, height, width = frames.shape
    image = _image(work, "image", pairs, height, width)
    lighting = load(work, frames, background, excluded, image)
    _normalise((2 * pairs, lighting.shape[2] + 1, width), image, lighting)
    return image, lighting


def halve(work: Workspace, image: Array) -> Array:
    rows, columns = (size // 2 for size in size_of(image))
    half = _image(work, "half", image.shape[0], rows, columns)
    _halve((2 * image.shape[0], rows, columns), image, half)
    return half


def sharpen(work: Workspace, image: Array, amount: float) -> Array:
    """Sharp particles overlap less. About 0.3 undoes the blur of the spline that samples the image."""
    sharp = _image(work, "sharp", image.shape[0], *size_of(image))
    _sharpen((2 * image.shape[0], *size_of(image)), image, sharp, amount)
    return sharp
