"""How many particles a pair shows, how wide and how bright, from a few tiles of it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from lumipiv.analysis.levels import ceiling, grey_step
from lumipiv.planar.exposure import polarity
from lumipiv.planar.field import Settings, Status

TILES, SIDES = 16, (48, 32, 16)  # the smaller sides are for channels between masks
BLOCK = 16  # px over which the floor is taken to be level
CLEAR = 4.5  # standard deviations of the noise by which a particle stands out
FEWEST = 6  # peaks, below which they are taken for hot pixels or chance
CROWDED = 0.8  # of the most peaks that can be told apart: beyond it, the count says nothing more
COVERED = 0.55  # density times squared diameter, beyond which wide particles lift the floor and hide each other


class Particles(NamedTuple):
    density: float  # particles a pixel
    crowded: bool  # they overlap so much that there may be many more
    faint: bool  # so many are lost in the noise that the count means little
    diameter: float  # e^-2, in px
    levels: float  # grey levels by which a typical particle stands above its surroundings
    contrast: float  # the same, in standard deviations of the noise
    saturated: float  # share of the particles


def sample_tiles(frames: list[np.ndarray], status: np.ndarray, settings: Settings) -> np.ndarray:
    """(N, side, side) from all over these frames, clear of masks and, if possible, of shadow. All in image order."""
    for side in (side for side in SIDES if side <= min(frames[0].shape)):
        corners = _corners(frames[0].shape, side, status, settings)
        if len(corners):
            break
    else:
        return np.empty((0, side, side))
    corners = corners[np.linspace(0, len(corners) - 1, min(TILES, len(corners) * len(frames))).round().astype(int)]
    windows = [sliding_window_view(frame, (side, side)) for frame in frames]
    tiles = np.array([windows[index % len(frames)][row, column] for index, (row, column) in enumerate(corners)])
    tiles = tiles[np.isfinite(tiles).all((1, 2))]
    if len(tiles) and not (status == int(Status.MEASURED)).any():  # a failed pair's status marks no shadow
        spread = tiles.std((1, 2), dtype=float)
        tiles = tiles[spread >= 0.3 * np.quantile(spread, 0.75)]
    return tiles


def _corners(shape: tuple[int, ...], side: int, status: np.ndarray, settings: Settings) -> np.ndarray:
    """The top left corners of the best tiles in a lattice, as (N, 2)."""
    starts = [np.linspace(0, size - side, min(16, -(-size // side))).astype(int) for size in shape]
    rows, columns = (
        np.searchsorted(settings.centres(size), start[:, None] + np.arange(-2, side + 2, 4)).clip(max=count - 1)
        for size, start, count in zip(shape, starts, status.shape, strict=True)
    )
    within = status[rows[:, None, :, None], columns[None, :, None, :]]
    masked, hidden, measured = (
        (within == int(code)).mean((2, 3)) for code in (Status.MASKED, Status.HIDDEN, Status.MEASURED)
    )
    for fit in measured > 0.8, hidden < 0.1, masked == 0:
        rows, columns = np.nonzero(fit & (masked == 0))
        if len(rows) >= 3:
            break
    return np.column_stack([starts[0][rows], starts[1][columns]])


def survey(tiles: np.ndarray) -> Particles | None:
    """What (N, side, side) tiles show, or None if no particles stand out."""
    if not (step := grey_step(tiles[:, ::4])):
        return None
    light = ((tiles.astype(float) - tiles.min()) / step).astype(np.float32)
    light *= polarity(light[:, ::4].reshape(-1, light.shape[-1]))
    noise = _noise(light)
    diameter = _diameter(light, noise)
    sigma = diameter / 8 - 0.1  # smooths the noise on a wide particle, and leaves a narrow one alone
    smooth_noise = noise / max(1, 2 * math.sqrt(math.pi) * sigma)
    places, heights = _peaks(ndimage.gaussian_filter(light, sigma, axes=(1, 2), truncate=3), smooth_noise)
    if heights.size < FEWEST:
        return None
    # Neighbours merge, so the count levels off at that of a speckle pattern of this grain.
    most = 1 / (8 + 1.25 * diameter**2)
    filled = heights.size / light[:, 1:-1, 1:-1].size / most
    density = -most * math.log(1 - min(filled, CROWDED))
    smooth_height = float(np.median(heights))
    height = smooth_height * (1 + sigma**2 / (diameter**2 / 16 + 1 / 12))
    return Particles(
        density=density,
        crowded=filled > CROWDED or density * diameter**2 > COVERED,
        faint=smooth_height < 1.5 * CLEAR * smooth_noise,
        diameter=diameter,
        levels=height,
        contrast=height / noise,
        saturated=float((tiles[places] >= ceiling(tiles)).mean()),
    )


def _noise(light: np.ndarray) -> float:
    """From the smaller curvatures, which lie between the particles. Rounding alone gives 0.3 of a grey level."""
    curvature = np.diff(np.diff(light, 2, 1)[:, ::2], 2, 2)
    return max(float(np.quantile(abs(curvature), 0.4)) / (6 * 0.524), 0.3)


def _diameter(light: np.ndarray, noise: float) -> float:
    """From the autocorrelation, which has the same width however closely the particles lie.

    If Gaussian spots correlate by q at some lag, the mean squared difference at twice that lag is 1 + q + q² + q³ times
    as large. The shortest lag that spans a good part of a particle is the least disturbed by the background.
    """

    def difference(lag: int) -> float:
        across, down = light[:, :, lag:] - light[:, :, :-lag], light[:, lag:] - light[:, :-lag]
        return max(float(np.square(across).mean() + np.square(down).mean()) / 4 - noise**2, 1e-9)

    lag, near, far = 1, difference(1), difference(2)
    while far > 2.4 * near and 4 * lag < light.shape[-1]:
        lag, near, far = 2 * lag, far, difference(4 * lag)
    q = np.linspace(0.1, 0.9, 17)
    variance = lag**2 / (-4 * math.log(np.interp(far / near, 1 + q + q**2 + q**3, q)))
    return 4 * math.sqrt(variance - 1 / 12)  # less the width of a pixel


def _peaks(light: np.ndarray, noise: float) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """The places and heights of the peaks that stand clear of the noise, within the light sheet's e^-2 thickness."""
    left, middle, right = light[..., :-2], light[..., 1:-1], light[..., 2:]
    across = np.maximum(np.maximum(left, right), middle)
    before, after = np.maximum(across[:, :-2], left[:, 1:-1]), np.maximum(across[:, 2:], right[:, 1:-1])
    tile, row, column = np.nonzero((middle[:, 1:-1] > before) & (middle[:, 1:-1] >= after))  # a flat top counts once
    row, column, blocks = row + 1, column + 1, light.shape[-1] // BLOCK
    pixels = light.reshape(-1, blocks, BLOCK, blocks, BLOCK).swapaxes(2, 3).reshape(-1, blocks, blocks, BLOCK**2)
    floor = np.sort(pixels)[..., BLOCK**2 // 5] + 0.7 * noise
    heights = light[tile, row, column] - floor[tile, row // BLOCK, column // BLOCK]
    kept = heights > CLEAR * noise
    if kept.any():
        # Weighed as in a correlation, so that a JPEG's many ripples do not set the scale. Nor do a few glints.
        ranked = np.sort(heights[kept])
        power = np.cumsum(np.minimum(ranked, ranked[-min(len(ranked), FEWEST + len(ranked) // 100)]) ** 2)
        kept &= heights > 0.1 * ranked[np.searchsorted(power, power[-1] / 2)]
    return (tile[kept], row[kept], column[kept]), heights[kept]
