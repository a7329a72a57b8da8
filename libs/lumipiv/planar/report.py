"""Evaluates the solved field, its errors and its resolution at every vector."""

import math

import numpy as np

from lumipiv.kernels.kernel import kernel
from lumipiv.kernels.team import HALF, NAN, ONE, ZERO, Array, clamp, f32, lanes, rough_exp2, sync
from lumipiv.kernels.workspace import Workspace
from lumipiv.planar import support
from lumipiv.planar.features import ACROSS, DOWN
from lumipiv.planar.field import CELL, Fields
from lumipiv.planar.solver import FREE, PRIOR_CELLS, STEERED
from lumipiv.planar.spline import CENTRE, ORDER, displacement, filter_rows
from lumipiv.planar.support import MEASURED

# Planes of the report.
STEP, STD, NOISE, RESOLUTION = 0, 2, 4, 6
TILE = 256

# The displacement's spectrum for a unit of prior variance at each level, at wavelengths from 2 finest cells upward.
STEPS_AN_OCTAVE = 2
_wavelengths = 2 * 2 ** ((np.arange(8 * STEPS_AN_OCTAVE) + 0.5) / STEPS_AN_OCTAVE)
_sizes = 2.0 ** np.arange(STEERED + 1)[:, None]
SPECTRA = ((2 * np.pi * _sizes**2 / _wavelengths) ** 2 * np.sinc(_sizes / _wavelengths) ** (2 * ORDER)).astype(
    np.float32
)
WAVELENGTHS = len(_wavelengths)


@kernel(tile=TILE, scratch=(STEERED + 2, TILE))
def _summarise_tiles(
    n: int, row: int, left: int, width: int, scratch: Array,
    prior: Array, features: Array, errors: Array, cell: float, tiles: Array,
) -> None:  # fmt: skip
    """A wave is kept in the proportion S / (1 + S), where S is the prior's spectrum times the information."""
    for depth in range(STEERED + 1):
        for i in lanes(width):
            x = left + i
            information = HALF * (features[1, n, ACROSS, row, x] + features[1, n, DOWN, row, x])
            scratch[depth, i] = information * rough_exp2(prior[n, 2 * depth, row, x] if depth < STEERED else FREE)
    for i in lanes(width):
        scratch[STEERED + 1, i] = ZERO
    for wave in range(WAVELENGTHS):
        for i in lanes(width):
            signal = ZERO
            for depth in range(STEERED + 1):
                signal += SPECTRA[depth, wave] * scratch[depth, i]
            scratch[STEERED + 1, i] += ONE / (ONE + signal)
    for i in lanes(width):
        lost_octaves = scratch[STEERED + 1, i] * f32(1 / STEPS_AN_OCTAVE)
        tiles[n, RESOLUTION, row, left + i] = f32(2 * cell) * rough_exp2(lost_octaves)
    for c in range(2):
        for i in lanes(width):
            noise, lost = rough_exp2(errors[n, c, row, left + i]), rough_exp2(errors[n, 2 + c, row, left + i])
            tiles[n, NOISE + c, row, left + i] = noise
            tiles[n, STD + c, row, left + i] = math.sqrt(noise * noise + lost * lost)


@kernel(tile=TILE, scratch=(7, TILE + 16))
def _report(
    n: int, row: int, left: int, width: int, scratch: Array,
    potentials: Array, tiles: Array, span: int, judged: Array, planes: Array, status: Array,
) -> None:  # fmt: skip
    filter_rows(scratch, potentials, n, row, CENTRE, left, width)
    for i in lanes(width):
        verdict = judged[n, row >> support.LEVEL, left + i >> support.LEVEL]
        status[n, row, left + i] = verdict
        scratch[6, i] = ZERO if verdict == MEASURED else NAN
    sync()
    for i in lanes(width):
        scratch[4, i], scratch[5, i] = displacement(scratch, i, CENTRE)
    for c in range(2):
        for i in lanes(width):
            planes[STEP + c, n, row, left + i] = scratch[4 + c, i] + scratch[6, i]
    sync()
    # The rest is interpolated between the centres of tiles, each `span` vectors wide.
    rows, columns, start = tiles.shape[2], tiles.shape[3], left // span - 1
    above = (row + span // 2) // span - 1
    lower_share = (f32(row) + HALF) / f32(span) - HALF - f32(above)
    above, below = max(above, 0), min(above + 1, rows - 1)
    for c in range(STD, RESOLUTION + 1):
        for i in lanes(width // span + 3):
            x = clamp(start + i, 0, columns - 1)
            scratch[0, i] = tiles[n, c, above, x] + lower_share * (tiles[n, c, below, x] - tiles[n, c, above, x])
        sync()
        for phase in range(span):
            offset = 0 if phase < span // 2 else 1
            share = (f32(phase) + HALF) / f32(span) + HALF - f32(offset)
            for i in lanes(width // span + 1):
                scratch[1, span * i + phase] = scratch[0, i + offset] + share * (
                    scratch[0, i + offset + 1] - scratch[0, i + offset]
                )
        sync()
        for i in lanes(width):
            planes[c, n, row, left + i] = scratch[1, i] + scratch[6, i]


def report(
    work: Workspace, shape: tuple[int, int], level: int,
    potentials: Array, prior: Array, features: Array, errors: Array, judged: Array,
) -> Fields:  # fmt: skip
    """`shape` is the frames', and `level` the finest that was solved."""
    pairs, rows, columns = prior.shape[0], shape[0] // CELL, shape[1] // CELL
    tiles = work.array("tile report", pairs, RESOLUTION + 1, *prior.shape[2:])
    planes = work.array("report", RESOLUTION + 1, pairs, rows, columns)
    status = work.array("status", pairs, rows, columns, dtype="uint8")
    _summarise_tiles((pairs, *prior.shape[2:]), prior, features, errors, float(CELL << level), tiles)
    _report((pairs, rows, columns), potentials, tiles, PRIOR_CELLS << level, judged, planes, status)
    values = work.download(planes).swapaxes(0, 1)
    step, std, noise = (values[:, first : first + 2] for first in (STEP, STD, NOISE))
    return Fields(step, std, noise, values[:, RESOLUTION], work.download(status))
