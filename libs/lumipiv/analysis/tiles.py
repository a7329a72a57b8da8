"""Images and fields side by side, on shared colour scales, to be compared."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patheffects import withStroke

TILE_INCHES, WIDEST = 2.6, 13
TITLE, MARGIN, BARS = 0.25, 0.3, 0.7  # inches above each tile, left of them all, and below


class Scale(NamedTuple):
    label: str
    colours: str
    least: float
    most: float


ALONG = Scale("u / U", "RdBu_r", -1.6, 1.6)
ACROSS = Scale("v / U", "PuOr_r", -1.2, 1.2)


class Tile(NamedTuple):
    title: str
    values: np.ndarray  # rows down, and NaN where there is nothing
    scale: Scale | None = None  # by default, grey over its own range
    outlined: np.ndarray | None = None  # a region, at any resolution


def tiled(rows: Sequence[Sequence[Tile | None]], names: Sequence[str] = ()) -> Figure:
    """Every tile shows the same view as the first. `names` label the rows."""
    columns = max(map(len, rows))
    height, width = next(tile for tile in rows[0] if tile).values.shape
    across = min(TILE_INCHES, WIDEST / columns)
    down = across * float(np.clip(height / width, 0.2, 2)) + TITLE
    # Placed by hand, since a layout engine would take most of the time.
    figure = Figure(figsize=(columns * across + MARGIN, len(rows) * down + BARS))
    to_shares, drawn = 1 / np.tile(figure.get_size_inches(), 2), {}
    for row, tiles in enumerate(rows):
        for column, tile in enumerate(tiles):
            if tile:
                place = MARGIN + column * across, BARS + (len(rows) - 1 - row) * down, 0.97 * across, down - TITLE
                axes = figure.add_axes(tuple(place * to_shares), facecolor="0.6")
                drawn[tile.scale] = _draw(axes, tile, width / height)
                if names and not column:
                    axes.set_ylabel(names[row], fontsize=9, parse_math=False)
    scales = [scale for scale in drawn if scale]
    for index, scale in enumerate(scales):
        room = columns * across / len(scales)
        bar = figure.add_axes(tuple((MARGIN + (index + 0.2) * room, 0.7 * BARS, 0.6 * room, 0.16 * BARS) * to_shares))
        figure.colorbar(drawn[scale], cax=bar, orientation="horizontal").set_label(scale.label, fontsize=9)
        bar.tick_params(labelsize=8)
    return figure


def _draw(axes: Axes, tile: Tile, aspect: float) -> AxesImage:
    values = np.asarray(tile.values, np.float32)
    scale = tile.scale or Scale("", "gray", *np.nanpercentile(values, [0, 99.8]))
    drawn = axes.imshow(values, cmap=scale.colours, vmin=scale.least, vmax=scale.most, extent=(0, aspect, 1, 0))
    if tile.outlined is not None:
        rows, columns = ((np.arange(side) + 0.5) / side for side in tile.outlined.shape)
        outline(axes, columns * aspect, rows, tile.outlined > 0)
    axes.set(xticks=[], yticks=[], xlim=(0, aspect), ylim=(1, 0))
    axes.set_title(tile.title, fontsize=9, parse_math=False, y=1, pad=3)
    return drawn


def outline(axes: Axes, x: np.ndarray, y: np.ndarray, region: np.ndarray) -> None:
    """A line that shows on any colour."""
    if region.any() and not region.all():
        line = axes.contour(x, y, region, [0.5], colors="black", linewidths=0.7)
        line.set_path_effects([withStroke(linewidth=2, foreground="white")])
