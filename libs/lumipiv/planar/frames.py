"""Prepares frames for matching: no dark floor, even contrast, and NaN wherever a pixel must not be used.

A prepared image is (N, 2, rows, columns), with `BORDER` pixels of NaN around it.
"""

import math

import numpy as np

from lumipiv.kernels.filters import blur
from lumipiv.kernels.kernel import kernel
from lumipiv.kernels.team import HALF, NAN, ONE, TWO, ZERO, Array, Real, clamp, f32, inline, lanes, larger, smaller, sync
from lumipiv.kernels.workspace import Workspace

BORDER = 4
BLOCK = 8  # the floor and the contrast are taken in blocks of this many pixels
HUGE = f32(1e15)  # a larger value's square could overflow, so it counts as missing
CLIFF = f32(4)  # a floor that changes by this many contrasts is the edge of glare or a body, which would drag the flow
SOFT_LIMIT = f32(1 / 70)  # over the brightest value that is kept: one huge particle must not outvote the rest


@kernel(tile=32, scratch=(BLOCK + 4, 32 * BLOCK), weight=20)
def _load(
    plane: int, row: int, left: int, width: int, scratch: Array,
    frames: Array, background: Array, excluded: Array, image: Array, lowest: Array, texture: Array,
) -> None:  # fmt: skip
    """Copies a row of blocks into `image`, and finds each block's darkest 2 x 2 patch and its texture."""
    n, pulse = plane >> 1, plane & 1
    start = left * BLOCK
    count = min(width * BLOCK, frames.shape[3] - start)
    for line in range(BLOCK):
        y = row * BLOCK + line
        filled = count if y < frames.shape[2] else 0
        for i in lanes(filled):
            value = f32(frames[n, pulse, y, start + i])
            scratch[line, i] = value if abs(value) < HUGE else NAN
        if background.shape[2] > 1:
            for i in lanes(filled):
                scratch[line, i] -= background[0, pulse, y, start + i]
        if excluded.shape[2] > 1:
            pair, frame = n % excluded.shape[0], pulse % excluded.shape[1]
            for i in lanes(filled):
                scratch[line, i] += NAN if excluded[pair, frame, y, start + i] else ZERO
        for i in lanes(filled):
            image[n, pulse, BORDER + y, BORDER + start + i] = scratch[line, i]
        for i in lanes(width * BLOCK - filled):
            scratch[line, filled + i] = NAN
    sync()
    for i in lanes(width * BLOCK // 2):
        low, squares, patches = HUGE, ZERO, ZERO
        for half in range(2):
            upper, lower = ZERO, ZERO
            for line in range(2):
                upper += scratch[4 * half + line, 2 * i] + scratch[4 * half + line, 2 * i + 1]
                lower += scratch[4 * half + line + 2, 2 * i] + scratch[4 * half + line + 2, 2 * i + 1]
            low = smaller(lower, smaller(upper, low))
            step = upper - lower
            squares += step * step if step == step else ZERO
            patches += ONE if step == step else ZERO
        scratch[BLOCK, i], scratch[BLOCK + 1, i], scratch[BLOCK + 2, i] = low, squares, patches
    sync()
    for i in lanes(width):
        low, squares, patches = HUGE, ZERO, ZERO
        for j in range(BLOCK // 2):
            low = smaller(scratch[BLOCK, 4 * i + j], low)
            squares += scratch[BLOCK + 1, 4 * i + j]
            patches += scratch[BLOCK + 2, 4 * i + j]
        lowest[n, pulse, 1 + row, 1 + left + i] = low * f32(1 / 4) if low < HUGE else NAN
        texture[n, 2 * pulse, row, left + i] = squares * f32(1 / 32)
        texture[n, 2 * pulse + 1, row, left + i] = patches


@kernel()
def _levels(
    plane: int, row: int, left: int, width: int, scratch: Array, lowest: Array, texture: Array, levels: Array
) -> None:
    """The floor and the contrast at each block. The contrast is negative on a cliff."""
    n, pulse = plane >> 1, plane & 1
    for i in lanes(width):
        x = left + i
        total, weights, top, bottom = ZERO, f32(1e-20), -HUGE, HUGE
        for down in range(3):
            for across in range(3):
                low = lowest[n, pulse, row + down, x + across]
                weight = f32((1 + 3 * (down & 1)) * (1 + 3 * (across & 1)))
                total += weight * low if low == low else ZERO
                weights += weight if low == low else ZERO
                top, bottom = larger(low, top), smaller(low, bottom)
        floor = total / weights
        variance = texture[n, 2 * pulse, row, x] / (texture[n, 2 * pulse + 1, row, x] + f32(1e-3))
        levels[n, 2 * pulse, row, x] = floor
        # In a flat region, rounding must not pass for texture.
        contrast = math.sqrt(variance) + abs(floor) * f32(1e-4) + f32(1e-18)
        levels[n, 2 * pulse + 1, row, x] = -contrast if top - bottom > CLIFF * contrast else contrast


@inline
def _gain(contrast: Real) -> Real:
    return ONE / contrast if contrast > ZERO else NAN


@kernel(tile=512, scratch=(4, 512))
def _normalise(plane: int, row: int, left: int, width: int, scratch: Array, image: Array, levels: Array) -> None:
    """Applies the levels to the pixel rows between two rows of block centres."""
    n, pulse = plane >> 1, plane & 1
    last = levels.shape[3] - 1
    for side in range(2):
        y = clamp(row - 1 + side, 0, levels.shape[2] - 1)
        for i in lanes((width + BLOCK - 1) // BLOCK):
            x = min(left // BLOCK + i, last)
            before, after = max(x - 1, 0), min(x + 1, last)
            floors = levels[n, 2 * pulse, y, before], levels[n, 2 * pulse, y, x], levels[n, 2 * pulse, y, after]
            c = 2 * pulse + 1
            gains = _gain(levels[n, c, y, before]), _gain(levels[n, c, y, x]), _gain(levels[n, c, y, after])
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


@kernel(tile=512, scratch=(1, 1040))
def _halve(plane: int, row: int, left: int, width: int, scratch: Array, image: Array, half: Array) -> None:
    n, pulse = plane >> 1, plane & 1
    y, start = BORDER + 2 * row - 2, BORDER + 2 * left - 2
    for i in lanes(2 * width + 4):
        x = start + i
        outer = image[n, pulse, y, x] + image[n, pulse, y + 5, x]
        middle = image[n, pulse, y + 1, x] + image[n, pulse, y + 4, x]
        inner = image[n, pulse, y + 2, x] + image[n, pulse, y + 3, x]
        scratch[0, i] = outer + f32(5) * middle + f32(10) * inner
    sync()
    for i in lanes(width):
        outer = scratch[0, 2 * i] + scratch[0, 2 * i + 5]
        middle = scratch[0, 2 * i + 1] + scratch[0, 2 * i + 4]
        inner = scratch[0, 2 * i + 2] + scratch[0, 2 * i + 3]
        # Blurring costs contrast, which the 1.6 gives back.
        half[n, pulse, BORDER + row, BORDER + left + i] = (outer + f32(5) * middle + f32(10) * inner) * f32(1.6 / 1024)


@kernel(scratch=(1, 1040))
def _sharpen(
    plane: int, row: int, left: int, width: int, scratch: Array, image: Array, sharp: Array, amount: float
) -> None:
    n, pulse = plane >> 1, plane & 1
    y, side = BORDER + row, f32(-amount)
    middle = ONE - TWO * side
    for i in lanes(width + 2):
        x = BORDER - 1 + left + i
        scratch[0, i] = middle * image[n, pulse, y, x] + side * (image[n, pulse, y - 1, x] + image[n, pulse, y + 1, x])
    sync()
    for i in lanes(width):
        sharp[n, pulse, y, BORDER + left + i] = middle * scratch[0, i + 1] + side * (scratch[0, i] + scratch[0, i + 2])


def _image(work: Workspace, name: str, pairs: int, rows: int, columns: int) -> Array:
    return work.array(name, pairs, 2, rows + 2 * BORDER, columns + 2 * BORDER, fill=np.nan)


def size_of(image: Array) -> tuple[int, int]:
    return image.shape[2] - 2 * BORDER, image.shape[3] - 2 * BORDER


def prepare(
    work: Workspace, frames: np.ndarray, background: np.ndarray | None, excluded: np.ndarray | None
) -> tuple[Array, Array]:
    """The prepared image, and for each block the floor and contrast of the first pulse and of the second."""
    pairs, _, height, width = frames.shape
    rows, columns = -(-height // BLOCK), -(-width // BLOCK)
    image = _image(work, "image", pairs, height, width)
    lowest = work.array("lowest", pairs, 2, rows + 2, columns + 2, fill=np.nan)
    texture, spare, levels = (work.array(name, pairs, 4, rows, columns) for name in ("texture", "spare", "levels"))
    still = work.array("none", 1, 1, 1, 1) if background is None else work.upload(background[None])
    unwanted = work.array("no mask", 1, 1, 1, 1, dtype=bool) if excluded is None else work.upload(excluded)
    _load((2 * pairs, rows, columns), work.upload(frames), still, unwanted, image, lowest, texture)
    blur(blur(texture, spare, 1), texture, 2)
    _levels((2 * pairs, rows, columns), lowest, texture, levels)
    _normalise((2 * pairs, rows + 1, width), image, levels)
    return image, levels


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
