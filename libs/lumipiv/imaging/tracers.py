"""Seeds particles in a box around the light sheet, and follows them through a velocity field.

A field is (samples, intervals, 3, h, w) in px a frame: to the right, down, and toward the camera. It is held still
between two frames. `placing`, (2, 3), takes (column, row, 1) on the image to a column and a row of the field.
"""

from typing import Any, NamedTuple

import numpy as np

from lumipiv.imaging.chance import normal, stream, uniform
from lumipiv.imaging.spots import COLUMN, DIAMETER, PEAK, ROW, exp
from lumipiv.kernels.kernel import kernel
from lumipiv.kernels.team import HALF, ONE, ZERO, Array, Real, clamp, f32, inline, lanes

TILE = 256
PLACES, SIZES, JITTERS, RETURNS = 0, 1, 2**20, 2**21  # random streams; the last two have one for each leg
SPAN, INTERVAL, SLOT, RENEW = range(4)  # a leg: its length in frames, its field, the spots it ends in, whether to renew
X, Y, Z, SIZE, BRIGHTNESS, U, V, W = range(8)  # rows of scratch
Placing = tuple[Real, Real, Real, Real, Real, Real]


class Seeding(NamedTuple):
    """In float32. Depths are in sheet thicknesses, and the box's centre is the view's."""

    column: Real
    row: Real
    width: Real
    height: Real
    depth: Real
    seen_width: Real  # of the part of the box that can light the image
    seen_height: Real
    seen_depth: Real
    diameter: Real
    size_spread: Real
    brightness: Real
    brightness_spread: Real
    per_sheet: Real  # sheet thicknesses in a pixel
    crossing: Real
    jitter: Real
    flat: Real  # 1 for a flat-topped sheet, 0 for a Gaussian one
    squeezed: Real  # 1 if spreading in the plane draws particles in from either side of it, as it does in 3D


@inline
def _blend(field: Array, n: int, t: int, part: int, i: Any, j: Any, down: Real, right: Real) -> Real:
    upper = field[n, t, part, i, j] + right * (field[n, t, part, i, j + 1] - field[n, t, part, i, j])
    lower = field[n, t, part, i + 1, j] + right * (field[n, t, part, i + 1, j + 1] - field[n, t, part, i + 1, j])
    return upper + down * (lower - upper)


@inline
def _velocity(field: Array, n: int, t: int, placing: Placing, column: Real, row: Real) -> tuple[Real, Real, Real]:
    rows, columns = field.shape[3], field.shape[4]
    x = clamp(placing[0] * column + placing[1] * row + placing[2], ZERO, f32(columns - 1))
    y = clamp(placing[3] * column + placing[4] * row + placing[5], ZERO, f32(rows - 1))
    j, i = np.int32(clamp(x, ZERO, f32(columns - 2))), np.int32(clamp(y, ZERO, f32(rows - 2)))
    down, right = y - f32(i), x - f32(j)
    return (
        _blend(field, n, t, 0, i, j, down, right),
        _blend(field, n, t, 1, i, j, down, right),
        _blend(field, n, t, 2, i, j, down, right),
    )


@inline
def _anywhere(box: Seeding, source: tuple[int, int], draw: int) -> tuple[Real, Real, Real]:
    x, y = box.column + box.width * uniform(source, 3 * draw), box.row + box.height * uniform(source, 3 * draw + 1)
    return x, y, box.depth * uniform(source, 3 * draw + 2)


@inline
def _seen(box: Seeding, x: Real, y: Real, z: Real) -> bool:
    across = (abs(x - box.column) < HALF * box.seen_width) & (abs(y - box.row) < HALF * box.seen_height)
    return across & (abs(z) < HALF * box.seen_depth)


@kernel(tile=TILE, scratch=(8, TILE), weight=40)
def follow(
    n: int,
    _: int,
    first: int,
    count: int,
    state: Array,
    spots: Array,
    field: Array,
    placing: Placing,
    legs: Array,
    box: Seeding,
    keys: Array,
    normals: Array,
) -> None:
    """Fills `spots`, (samples, slots, particles, 4), by the midpoint rule along `legs`."""
    places, sizes = stream(keys, n, PLACES), stream(keys, n, SIZES)
    for i in lanes(count):
        state[X, i], state[Y, i], state[Z, i] = _anywhere(box, places, first + i)
    for i in lanes(count):
        size = clamp(normal(sizes, 2 * (first + i), normals), f32(-3), f32(3))
        state[SIZE, i] = box.diameter * exp(box.size_spread * size)
        state[BRIGHTNESS, i] = box.brightness * exp(box.brightness_spread * normal(sizes, 2 * (first + i) + 1, normals))
    for leg in range(legs.shape[0]):
        span, t, slot = legs[leg, SPAN], int(legs[leg, INTERVAL]), int(legs[leg, SLOT])
        if span > ZERO:
            for i in lanes(count):
                state[U, i], state[V, i], _w = _velocity(field, n, t, placing, state[X, i], state[Y, i])
            for i in lanes(count):
                x, y = state[X, i], state[Y, i]
                u, v, w = _velocity(field, n, t, placing, x + HALF * span * state[U, i], y + HALF * span * state[V, i])
                state[X, i], state[Y, i] = x + span * u, y + span * v
                state[Z, i] += span * (w * box.per_sheet + box.crossing)
        if box.squeezed > ZERO:
            for i in lanes(count):
                x, y = state[X, i], state[Y, i]
                here = _velocity(field, n, t, placing, x, y)
                divergence = _velocity(field, n, t, placing, x + ONE, y)[0] - here[0]
                divergence += _velocity(field, n, t, placing, x, y + ONE)[1] - here[1]
                state[Z, i] *= exp(clamp(-span * divergence, -ONE, ONE))
        if box.jitter > ZERO:
            jitters, jitter = stream(keys, n, JITTERS + leg), box.jitter * span**HALF
            for i in lanes(count):
                state[X, i] += jitter * normal(jitters, 2 * (first + i), normals)
                state[Y, i] += jitter * normal(jitters, 2 * (first + i) + 1, normals)
        if slot >= 0:
            for i in lanes(count):
                off = f32(4) * state[Z, i] * state[Z, i]
                off = off * off * off * off if box.flat > ZERO else off
                spots[n, slot, first + i, COLUMN], spots[n, slot, first + i, ROW] = state[X, i], state[Y, i]
                spots[n, slot, first + i, PEAK] = state[BRIGHTNESS, i] * exp(f32(-2) * off)
                spots[n, slot, first + i, DIAMETER] = state[SIZE, i] if off < f32(8) else ZERO
        if legs[leg, RENEW] > ZERO:
            # What is out of sight is stirred evenly through the unseen part of the box, so inflow never runs dry.
            returns = stream(keys, n, RETURNS + leg)
            for i in lanes(count):
                if not _seen(box, state[X, i], state[Y, i], state[Z, i]):
                    for attempt in range(256):
                        x, y, z = _anywhere(box, returns, first + i + attempt * spots.shape[2])
                        if not _seen(box, x, y, z):
                            state[X, i], state[Y, i], state[Z, i] = x, y, z
                            break


@kernel(weight=8)
def probe(
    plane: int, row: int, left: int, width: int, _: Array, found: Array, field: Array, placing: Placing, spacing: int
) -> None:
    """Fills `found`, laid out like `field`, with the velocity at the centres of squares of `spacing` px."""
    n, t, centre = plane // field.shape[1], plane % field.shape[1], HALF * f32(spacing - 1)
    for i in lanes(width):
        j = left + i
        u, v, w = _velocity(field, n, t, placing, f32(j * spacing) + centre, f32(row * spacing) + centre)
        found[n, t, 0, row, j], found[n, t, 1, row, j], found[n, t, 2, row, j] = u, v, w
