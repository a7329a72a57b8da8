"""Reads raw frames, and finds how each block is lit: its dark floor, its contrast, and whether it is usable."""

import math

import numpy as np

from lumipiv.kernels.filters import blur, totals
from lumipiv.kernels.kernel import kernel
from lumipiv.kernels.team import (
    HALF,
    NAN,
    ONE,
    ZERO,
    Array,
    Real,
    f32,
    inline,
    lanes,
    larger,
    smaller,
    sum_of_four,
    sync,
)
from lumipiv.kernels.workspace import Workspace
from lumipiv.planar import exposure

BORDER = 4  # pixels of NaN around an image
BLOCK = 8
TILE = 32
HUGE = f32(1e15)  # a larger value's square could overflow, so it counts as missing
# Planes of the lighting, each for the first pulse and the second. An unusable block's contrast is negative.
FLOOR, CONTRAST = 0, 2
# Planes of the texture: sums of squares and counts for each pulse, and the sum of the pulses' products.
SQUARES, COUNTS, PRODUCTS = 0, 2, 4
# Rows of the scratch space, after a block's pixel rows for each pulse.
RAW, LOWS, STEPS, SUMS = 2 * BLOCK, 2 * BLOCK + 2, 2 * BLOCK + 3, 2 * BLOCK + 7

# Three things stand still and would drag the flow. One is a hot pixel, which is far narrower than any particle:
SPIKE = f32(15)  # its height over that of its flanks
# Another is the edge of glare or of a body:
CLIFF = f32(4)  # contrasts by which the floor changes
# The third is the sensor's own pattern, in a shadow:
DARK, ALIKE = f32(0.17), f32(0.35)  # the share of the usual contrast, and the pulses' correlation


@inline
def _read(
    scratch: Array, frames: Array, background: Array, gains: Array, excluded: Array,
    n: int, pulse: int, y: int, start: int, width: int,
) -> None:  # fmt: skip
    """One pixel row of one frame, into row RAW + pulse from column 2, and NaN around it."""
    first, last = max(start - 2, 0), min(start + width + 2, frames.shape[3])
    count, row, skipped = last - first if y < frames.shape[2] else 0, RAW + pulse, first - start + 2
    for i in lanes(width + 16):
        scratch[row, i] = NAN
    sync()
    for i in lanes(count):
        value = f32(frames[n, pulse, y, first + i])
        scratch[row, skipped + i] = gains[n, pulse, 0] * value if abs(value) < HUGE else NAN
    if background.shape[2] > 1:
        for i in lanes(count):
            scratch[row, skipped + i] += gains[n, pulse, 1] * background[0, pulse, y, first + i]
    if excluded.shape[2] > 1:
        pair, frame = n % excluded.shape[0], pulse % excluded.shape[1]
        for i in lanes(count):
            scratch[row, skipped + i] += NAN if excluded[pair, frame, y, first + i] else ZERO


@inline
def _is_spike(scratch: Array, row: int, i: int) -> bool:
    beside = larger(scratch[row, i + 1], scratch[row, i + 3])
    return scratch[row, i + 2] - beside > SPIKE * abs(beside - smaller(scratch[row, i], scratch[row, i + 4]))


@inline
def _mend_hot_pixels(scratch: Array, line: int, width: int) -> None:
    for i in lanes(width):
        scratch[LOWS, i] = ONE if _is_spike(scratch, RAW, i) & _is_spike(scratch, RAW + 1, i) else ZERO
    for pulse in range(2):
        for i in lanes(width):
            own, mended = (
                scratch[RAW + pulse, i + 2],
                HALF * (scratch[RAW + pulse, i + 1] + scratch[RAW + pulse, i + 3]),
            )
            scratch[BLOCK * pulse + line, i] = mended if (scratch[LOWS, i] > ZERO) & (mended == mended) else own


@inline
def _patch(scratch: Array, row: int, column: int) -> Real:
    upper = scratch[2 * row, 2 * column] + scratch[2 * row, 2 * column + 1]
    return upper + scratch[2 * row + 1, 2 * column] + scratch[2 * row + 1, 2 * column + 1]


@inline
def _known(value: Real) -> Real:
    return value if value == value else ZERO


@kernel(tile=TILE, scratch=(SUMS + 5, TILE * BLOCK + 16), weight=40)
def _load(
    n: int, row: int, left: int, width: int, scratch: Array,
    frames: Array, background: Array, gains: Array, excluded: Array, image: Array, lowest: Array, texture: Array,
) -> None:  # fmt: skip
    """Copies a row of blocks into `image`. Its darkest 2 x 2 patch is a floor, and steps between them texture."""
    start, count = BLOCK * left, BLOCK * width
    for line in range(BLOCK):
        y = BLOCK * row + line
        _read(scratch, frames, background, gains, excluded, n, 0, y, start, count)
        _read(scratch, frames, background, gains, excluded, n, 1, y, start, count)
        sync()
        _mend_hot_pixels(scratch, line, count)
        sync()
        for pulse in range(2):
            for i in lanes(min(count, frames.shape[3] - start) if y < frames.shape[2] else 0):
                image[n, pulse, BORDER + y, BORDER + start + i] = scratch[BLOCK * pulse + line, i]
    for pulse in range(2):
        for i in lanes(4 * width):
            a, b = _patch(scratch, 4 * pulse, i), _patch(scratch, 4 * pulse + 1, i)
            c, d = _patch(scratch, 4 * pulse + 2, i), _patch(scratch, 4 * pulse + 3, i)
            scratch[LOWS, i] = smaller(a, smaller(b, smaller(c, smaller(d, HUGE))))
            scratch[STEPS, i], scratch[STEPS + 1, i] = a - b, c - d
        if pulse == 0:
            for i in lanes(4 * width):
                scratch[STEPS + 2, i], scratch[STEPS + 3, i] = scratch[STEPS, i], scratch[STEPS + 1, i]
        sync()
        for i in lanes(width):
            low = smaller(scratch[LOWS, 4 * i], scratch[LOWS, 4 * i + 1])
            low = smaller(low, smaller(scratch[LOWS, 4 * i + 2], scratch[LOWS, 4 * i + 3]))
            lowest[n, pulse, 1 + row, 1 + left + i] = low * f32(1 / 4) if low < HUGE else NAN
        sync()
    for i in lanes(4 * width):
        a, b, c, d = scratch[STEPS + 2, i], scratch[STEPS + 3, i], scratch[STEPS, i], scratch[STEPS + 1, i]
        scratch[SUMS + SQUARES, i] = (_known(a * a) + _known(b * b)) * f32(1 / 32)
        scratch[SUMS + SQUARES + 1, i] = (_known(c * c) + _known(d * d)) * f32(1 / 32)
        scratch[SUMS + COUNTS, i], scratch[SUMS + COUNTS + 1, i] = f32(a == a) + f32(b == b), f32(c == c) + f32(d == d)
        scratch[SUMS + PRODUCTS, i] = (_known(a * c) + _known(b * d)) * f32(1 / 32)
    sync()
    for plane in range(PRODUCTS + 1):
        for i in lanes(width):
            texture[n, plane, row, left + i] = sum_of_four(scratch, SUMS + plane, i)


@inline
def _contrast(texture: Array, n: int, pulse: int, row: int, x: int) -> Real:
    return math.sqrt(texture[n, SQUARES + pulse, row, x] / (texture[n, COUNTS + pulse, row, x] + f32(1e-3)))


@kernel()
def _sum_contrast(plane: int, row: int, left: int, width: int, scratch: Array, texture: Array) -> Real:
    total = ZERO
    for i in lanes(width):
        total += _contrast(texture, plane >> 1, plane & 1, row, left + i)
    return total


@inline
def _ridge(lowest: Array, n: int, pulse: int, row: int, x: int, down: int, across: int) -> Real:
    ends = smaller(lowest[n, pulse, row - down, x - across], lowest[n, pulse, row + down, x + across])
    return smaller(ends, lowest[n, pulse, row, x])


@inline
def _highest_ridge(lowest: Array, n: int, pulse: int, row: int, x: int) -> Real:
    """The highest floor that three blocks in a line reach, among nine. A large particle raises only one or two."""
    top = larger(_ridge(lowest, n, pulse, row + 1, x + 1, 1, 1), -HUGE)
    top = larger(_ridge(lowest, n, pulse, row + 1, x + 1, 1, -1), top)
    for k in range(3):
        top = larger(_ridge(lowest, n, pulse, row + k, x + 1, 0, 1), top)
        top = larger(_ridge(lowest, n, pulse, row + 1, x + k, 1, 0), top)
    return top


@kernel(weight=4)
def _settle(
    plane: int, row: int, left: int, width: int, scratch: Array,
    lowest: Array, near: Array, wide: Array, contrasts: Array, lighting: Array,
) -> None:  # fmt: skip
    n, pulse = plane >> 1, plane & 1
    dark = DARK * contrasts[plane, 0] / f32(wide.shape[2] * wide.shape[3])
    for i in lanes(width):
        x = left + i
        total, weights, bottom = ZERO, f32(1e-20), HUGE
        for down in range(3):
            for across in range(3):
                low = lowest[n, pulse, row + down, x + across]
                weight = f32((1 + 3 * (down & 1)) * (1 + 3 * (across & 1)))
                total += _known(weight * low)
                weights += weight if low == low else ZERO
                bottom = smaller(low, bottom)
        top = _highest_ridge(lowest, n, pulse, row, x)
        floor = total / weights
        # In a flat region, rounding must not pass for texture.
        contrast = _contrast(wide, n, pulse, row, x) + abs(floor) * f32(1e-5) + f32(1e-18)
        both = math.sqrt(near[n, SQUARES, row, x]) * math.sqrt(near[n, SQUARES + 1, row, x])
        pattern = (_contrast(near, n, pulse, row, x) < dark) & (near[n, PRODUCTS, row, x] > ALIKE * both)
        lighting[n, FLOOR + pulse, row, x] = floor
        lighting[n, CONTRAST + pulse, row, x] = -contrast if pattern | (top - bottom > CLIFF * contrast) else contrast


def load(
    work: Workspace, frames: np.ndarray, background: np.ndarray | None, excluded: np.ndarray | None, image: Array
) -> Array:
    """Fills `image` with the bright particles alone, NaN where excluded, and returns their lighting."""
    pairs, _, height, width = frames.shape
    rows, columns = -(-height // BLOCK), -(-width // BLOCK)
    lowest = work.array("lowest", pairs, 2, rows + 2, columns + 2, fill=np.nan)
    texture, near = (work.array(name, pairs, PRODUCTS + 1, rows, columns) for name in ("texture", "near texture"))
    lighting, contrasts = work.array("lighting", pairs, 4, rows, columns), totals(work, "contrasts", 2 * pairs)
    still = work.array("none", 1, 1, 1, 1) if background is None else work.upload(background[None])
    unwanted = work.array("no mask", 1, 1, 1, 1, dtype=bool) if excluded is None else work.upload(excluded)
    factors = work.upload(exposure.gains(frames, background, excluded))
    _load((pairs, rows, columns), work.upload(frames), still, factors, unwanted, image, lowest, texture)
    wide = blur(blur(texture, near, 1), texture, 2)
    _sum_contrast.sum(contrasts, 0, (2 * pairs, rows, columns), wide)
    _settle((2 * pairs, rows, columns), lowest, near, wide, contrasts, lighting)
    return lighting
