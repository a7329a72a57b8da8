"""The one renderer: Gaussian spots, from any projection of particles, onto a stack of images.

Spots are sorted by row, and a team paints each band of rows. So a pixel adds its light in one order, with no atomics.
"""

import math

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.kernels.kernel import kernel
from lumipiv.kernels.team import HALF, ONE, ZERO, Array, Real, clamp, f32, inline, lanes, larger, smaller, sync
from lumipiv.kernels.workspace import Workspace

COLUMN, ROW, PEAK, DIAMETER = range(4)
LARGEST_DIAMETER = 44
BAND, GROUP, EDGES = 32, 32, 128  # rows that a team paints; spots that it weighs at once; pixel edges across a spot
# Rows of scratch.
ACROSS, DOWN = 0, EDGES
LEFT, TOP, WIDTH, HEIGHT, FROM_LEFT, FROM_TOP, NARROWNESS, LIGHT = range(2 * EDGES, 2 * EDGES + 8)


@inline
def exp(power: Real) -> Real:
    """To 7 digits, in a form that vectorises."""
    power = larger(power, f32(-60)) * f32(1.4426950408889634)
    biased = np.int32(power + f32(127.5))
    x = (power - f32(biased - 127)) * f32(0.6931471805599453)
    series = ONE + x * (ONE + x * (HALF + x * (f32(1 / 6) + x * (f32(1 / 24) + x * (f32(1 / 120) + x * f32(1 / 720))))))
    return series * np.int32(biased << 23).view(np.float32)


@inline
def _erf(value: Real) -> Real:
    """Abramowitz and Stegun's 7.1.28."""
    x = smaller(abs(value), f32(6))
    series = f32(0.0092705272) + x * (f32(0.0001520143) + x * (f32(0.0002765672) + x * f32(0.0000430638)))
    series = ONE + x * (f32(0.0705230784) + x * (f32(0.0422820123) + x * series))
    square = series * series
    fourth = square * square
    eighth = fourth * fourth
    size = ONE - ONE / (eighth * eighth)
    return size if value > ZERO else -size


@inline
def _line(spots: Array, plane: int, spot: int, reach: int, lines: int, columns: int) -> int:
    """The spot's row, counted from `reach` above the image, or -1 if it cannot light the image."""
    column, line = spots[plane, spot, COLUMN] + f32(reach), spots[plane, spot, ROW] + f32(reach)
    seen = (line >= ZERO) & (line < f32(lines)) & (column >= ZERO) & (column < f32(columns + 2 * reach))
    return int(line) if seen & (spots[plane, spot, DIAMETER] > ZERO) else -1


@kernel(weight=10**4)
def _sort(
    plane: int,
    _: int,
    left: int,
    width: int,
    scratch: Array,
    spots: Array,
    ordered: Array,
    starts: Array,
    counts: Array,
    reach: int,
    columns: int,
) -> None:
    """A stable counting sort, in which each lane takes one run of the spots."""
    total, runs, lines = spots.shape[1], counts.shape[1], counts.shape[2]
    for run in lanes(runs):
        for line in range(lines):
            counts[plane, run, line] = 0
        for spot in range(total * run // runs, total * (run + 1) // runs):
            line = _line(spots, plane, spot, reach, lines, columns)
            if line >= 0:
                counts[plane, run, line] += 1
    sync()
    for _leader in lanes(1):
        placed = 0
        for line in range(lines):
            starts[plane, line] = placed
            for run in range(runs):
                count = counts[plane, run, line]
                counts[plane, run, line] = placed
                placed += count
        starts[plane, lines] = placed
    sync()
    for run in lanes(runs):
        for spot in range(total * run // runs, total * (run + 1) // runs):
            line = _line(spots, plane, spot, reach, lines, columns)
            if line >= 0:
                place = counts[plane, run, line]
                counts[plane, run, line] = place + 1
                for part in range(4):
                    ordered[plane, place, part] = spots[plane, spot, part]


@inline
def _weigh(scratch: Array, into: int, start: int, pixels: int, count: int, integrate: bool) -> None:
    """Each spot's profile along one axis, from its first pixel on."""
    if integrate:
        for edge in range(pixels + 1):
            for i in lanes(count):
                scratch[into + edge, i] = _erf((scratch[start, i] + f32(edge) - HALF) * scratch[NARROWNESS, i])
        for pixel in range(pixels):
            for i in lanes(count):
                scratch[into + pixel, i] = larger(scratch[into + pixel + 1, i] - scratch[into + pixel, i], ZERO)
    else:
        for pixel in range(pixels):
            for i in lanes(count):
                distance = (scratch[start, i] + f32(pixel)) * scratch[NARROWNESS, i]
                scratch[into + pixel, i] = exp(-distance * distance)


@kernel(scratch=(2 * EDGES + 8, GROUP), weight=10**4)
def _paint(
    plane: int,
    band: int,
    left: int,
    width: int,
    scratch: Array,
    spots: Array,
    starts: Array,
    images: Array,
    reach: int,
    pixels: int,
    tails: Real,
    integrate: bool,
) -> None:
    columns, top, bottom = images.shape[2], band * BAND, min((band + 1) * BAND, images.shape[1])
    for row in range(top, bottom):
        for column in lanes(columns):
            images[plane, row, column] = ZERO
    last = starts[plane, bottom + 2 * reach]
    for first in range(starts[plane, top], last, GROUP):
        count = min(GROUP, last - first)
        for i in lanes(count):
            x, y = spots[plane, first + i, COLUMN], spots[plane, first + i, ROW]
            sigma = spots[plane, first + i, DIAMETER] * f32(0.25)
            radius = tails * sigma
            x0 = f32(np.int32(clamp(x - radius + HALF, ZERO, f32(columns))))
            y0 = f32(np.int32(clamp(y - radius + HALF, f32(top), f32(bottom))))
            scratch[LEFT, i], scratch[TOP, i] = x0, y0
            scratch[WIDTH, i] = clamp(smaller(x + radius + f32(1.5), f32(columns)) - x0, ZERO, f32(pixels))
            scratch[HEIGHT, i] = clamp(smaller(y + radius + f32(1.5), f32(bottom)) - y0, ZERO, f32(pixels))
            scratch[FROM_LEFT, i], scratch[FROM_TOP, i] = x0 - x, y0 - y
            scratch[NARROWNESS, i] = f32(0.5**0.5) / sigma
            scratch[LIGHT, i] = spots[plane, first + i, PEAK] * (f32(np.pi / 2) * sigma * sigma if integrate else ONE)
        _weigh(scratch, ACROSS, FROM_LEFT, pixels, count, integrate)
        _weigh(scratch, DOWN, FROM_TOP, pixels, count, integrate)
        sync()
        for i in range(count):
            column, row, across = int(scratch[LEFT, i]), int(scratch[TOP, i]), int(scratch[WIDTH, i])
            for down in lanes(int(scratch[HEIGHT, i])):
                light = scratch[LIGHT, i] * scratch[DOWN + down, i]
                for right in range(across):
                    images[plane, row + down, column + right] += light * scratch[ACROSS + right, i]
            sync()


def paint(
    work: Workspace, spots: Array, images: Array, largest: float, *, integrate: bool = True, tails: float = 4.0
) -> Array:
    """Fills `images`, (planes, H, W), with the light of `spots`, (planes, N, 4). Both are float32, on `work`'s device.

    A spot is its column, row, peak and e^-2 diameter, which is at most `largest`. A diameter of 0 leaves it out. It is
    integrated over each pixel, or else sampled at the pixel's centre, out to `tails` σ, which is at most 5.5.
    """
    if largest > LARGEST_DIAMETER:
        raise LumipivError(f"a particle's image may be {LARGEST_DIAMETER} px across at most, not {largest:.3g}")
    planes, rows, columns = images.shape
    radius = tails * largest / 4
    reach = math.ceil(radius) + 1
    ordered = work.array("ordered spots", *spots.shape)
    starts = work.array("starts", planes, rows + 2 * reach + 1, dtype=np.int32)
    counts = work.array("counts", planes, 1 if work.device == "cpu" else 32, rows + 2 * reach, dtype=np.int32)
    _sort((planes, 1, 1), spots, ordered, starts, counts, reach, columns)
    _paint((planes, -(-rows // BAND), 1), ordered, starts, images, reach, int(2 * radius) + 2, f32(tails), integrate)
    return images
