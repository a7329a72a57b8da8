"""Moves both frames to the middle of the particles' path."""

import numpy as np

from lumipiv.kernels.kernel import kernel
from lumipiv.kernels.team import HALF, ONE, ZERO, Array, Real, clamp, f32, inline, lanes, mix_rows, sync
from lumipiv.kernels.workspace import Workspace
from lumipiv.planar.field import CELL
from lumipiv.planar.lighting import BORDER
from lumipiv.planar.spline import displacement, filter_rows

RIM = 2  # zeros around the warped images, for the filters that read them
# This much of the B-spline's second derivative cancels most of its alias, which pulls steps toward whole pixels.
CURVATURE = f32(0.042)
TILE = 64
# Rows of the scratch space.
SAMPLES, TALL, FRACTION, CORNER, RIGHT, DOWN, COLUMNS = 0, 4, 8, 9, 10, 11, 12
SCRATCH = COLUMNS + 1, CELL * TILE + 16


@inline
def _cubic(t: Real) -> tuple[Real, Real, Real, Real]:
    s = ONE - t
    before, last = s * (s * s * f32(1 / 6) + CURVATURE), t * (t * t * f32(1 / 6) + CURVATURE)
    return before, s + last - before - before, t + before - last - last, last


@inline
def _split(pixel: int, shift: Real, size: int) -> tuple[int, Real]:
    """The first of four taps, kept within the border, and the fraction. Large pixel numbers cost no precision."""
    shift = clamp(shift, f32(-1e4), f32(1e4))
    whole = f32(np.int32(shift))
    whole = whole - ONE if whole > shift else whole
    first = np.int32(np.int32(pixel + BORDER - 1) + np.int32(whole))
    return clamp(first, np.int32(0), np.int32(size - 4)), shift - whole


@inline
def resample(
    scratch: Array, pixels: Array, stride: int, n: int, pulse: int, row: int, left: int, width: int, reach: Real
) -> None:
    """Samples a prepared image, by a cubic B-spline, at `reach` times the steps in rows RIGHT and DOWN of `scratch`.

    `pixels` is the image with a row for each plane. The result, in row SAMPLES + pulse, is NaN wherever a tap is.
    """
    for i in lanes(width):
        y, fraction = _split(row, reach * scratch[DOWN, i], pixels.shape[1] // stride)
        scratch[TALL, i], scratch[TALL + 1, i], scratch[TALL + 2, i], scratch[TALL + 3, i] = _cubic(fraction)
        x, scratch[FRACTION, i] = _split(left + i, reach * scratch[RIGHT, i], stride)
        scratch[CORNER, i] = np.int32(y * stride + x).view(np.float32)
    sync()
    for start in range(0, width, TILE):  # a row of the scratch space holds four columns for this many pixels
        count = min(TILE, width - start)
        for i in lanes(count):
            at, corner = start + i, f32(scratch[CORNER, start + i]).view(np.int32)
            tall = scratch[TALL, at], scratch[TALL + 1, at], scratch[TALL + 2, at], scratch[TALL + 3, at]
            mix_rows(scratch, (COLUMNS, 4 * i), pixels, (2 * n + pulse, corner), stride, tall)
        for i in lanes(count):
            wide, total = _cubic(scratch[FRACTION, start + i]), ZERO
            for j in range(4):
                total += wide[j] * scratch[COLUMNS, 4 * i + j]
            scratch[SAMPLES + pulse, start + i] = total
    sync()


@kernel(tile=TILE, scratch=SCRATCH, weight=10)
def _warp(
    n: int, row: int, left: int, width: int, scratch: Array,
    pixels: Array, stride: int, potentials: Array, warped: Array, reach: float,
) -> None:  # fmt: skip
    filter_rows(scratch, potentials, n, row // CELL, row % CELL, left, width)
    sync()
    for place in range(CELL):
        for i in lanes(width):
            scratch[TALL, place * TILE + i], scratch[TALL + 1, place * TILE + i] = displacement(scratch, i, place)
    for i in lanes(width):
        for place in range(CELL):
            scratch[RIGHT, CELL * i + place] = scratch[TALL, place * TILE + i]
    for i in lanes(width):
        for place in range(CELL):
            scratch[DOWN, CELL * i + place] = scratch[TALL + 1, place * TILE + i]
    sync()
    start, count = CELL * left, CELL * width
    resample(scratch, pixels, stride, n, 0, row, start, count, f32(-reach))
    resample(scratch, pixels, stride, n, 1, row, start, count, f32(reach))
    for i in lanes(count):
        first, second = scratch[SAMPLES, i], scratch[SAMPLES + 1, i]
        mean = HALF * (first + second) + f32(1e-12)  # so that only a dropped pixel is zero
        # Dropping a pixel from both frames leaves an edge that moves with the field, and so does not drag it.
        warped[n, 0, RIM + row, RIM + start + i] = mean if mean == mean else ZERO
        warped[n, 1, RIM + row, RIM + start + i] = first - second if mean == mean else ZERO


@kernel(tile=CELL * TILE, scratch=SCRATCH)
def _deform(
    n: int, row: int, left: int, width: int, scratch: Array, pixels: Array, stride: int, steps: Array, deformed: Array
) -> None:
    for i in lanes(width):
        scratch[RIGHT, i], scratch[DOWN, i] = steps[n, 0, row, left + i], steps[n, 1, row, left + i]
    resample(scratch, pixels, stride, n, 0, row, left, width, -HALF)
    resample(scratch, pixels, stride, n, 1, row, left, width, HALF)
    for pulse in range(2):
        for i in lanes(width):
            deformed[n, pulse, row, left + i] = scratch[SAMPLES + pulse, i]


def deform(image: Array, steps: Array, deformed: Array) -> None:
    """Warps each frame by a displacement given at every pixel. The last two are (N, 2, H, W), and may be one array."""
    pairs = image.shape[0]
    _deform((pairs, *steps.shape[2:]), image.reshape(2 * pairs, -1), image.shape[3], steps, deformed)


def warp(work: Workspace, image: Array, potentials: Array, cells: tuple[int, int], level: int) -> Array:
    """The mean and the difference of the warped frames, from an image that has been halved `level` times."""
    pairs, (rows, columns) = image.shape[0], cells
    warped = work.array("warped", pairs, 2, CELL * rows + 2 * RIM, CELL * columns + 2 * RIM + 8)
    _warp(
        (pairs, CELL * rows, columns), image.reshape(2 * pairs, -1), image.shape[3], potentials, warped, 0.5 / 2**level
    )
    return warped
