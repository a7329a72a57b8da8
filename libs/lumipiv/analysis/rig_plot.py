"""Draws a rig as its camera sees it, to show whether it lines up with an image."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch, Polygon
from matplotlib.patheffects import withStroke

from lumipiv.rig import Rig

# Told apart by the colour-blind too, and from any grey.
BODY, SHADOW, STREAM = "#e69f00", "#56b4e9", "#009e73"
FILL = 0.2  # opacity, low enough to see the edge beneath
REACH = 1.0  # views by which the picture may grow on each side, to show bodies outside the view
_OUTLINED = [withStroke(linewidth=2.5, foreground="white")]


def rig_title(rig: Rig) -> str:
    length = f"{rig.length * 1e3:.4g} mm = " if rig.length else ""
    parts = [f"D = {length}{rig.pixels:.4g} px", f"Re = {rig.reynolds:.{0 if rig.reynolds >= 100 else 2}f}"]
    parts += [f"U = {rig.speed:.4g} m/s"] if rig.speed else []
    return ",  ".join([*parts, f"step = {rig.step:.3g} px/frame" if rig.step else "step not known"])


def rig_limits(rig: Rig) -> np.ndarray:
    """The least and most column, then row, to show."""
    sides = np.array(rig.shape[::-1])
    corners = np.concatenate([body.outline for body in rig.bodies])
    margin = 0.03 * sides.max()
    least = np.clip(corners.min(axis=0) - margin, -REACH * sides, -0.5)
    most = np.clip(corners.max(axis=0) + margin, sides - 0.5, (1 + REACH) * sides)
    return np.stack([least, most], axis=1)


def draw_rig(axes: Axes, rig: Rig) -> None:
    """On axes of columns and rows."""
    rows, columns = rig.shape
    limits = rig_limits(rig)
    axes.set(xlim=limits[0], ylim=limits[1, ::-1], aspect="equal", xlabel="column (px)", ylabel="row (px)")
    view = [(-0.5, -0.5), (columns - 0.5, -0.5), (columns - 0.5, rows - 0.5), (-0.5, rows - 0.5)]
    axes.add_patch(Polygon(view, facecolor="white", edgecolor="black", zorder=-1))
    shown = {"body": BODY}
    if _draw_shadow(axes, rig):
        shown["shadow"] = SHADOW
    for number, body in enumerate(rig.bodies, start=1):
        axes.add_patch(Polygon(body.outline, facecolor=to_rgba(BODY, FILL), edgecolor=BODY, linewidth=1.2, zorder=3))
        if len(rig.bodies) > 1:
            axes.annotate(str(number), body.centre, ha="center", va="center", path_effects=_OUTLINED, zorder=4)
    _draw_stream(axes, rig)
    keys = [Patch(facecolor=to_rgba(colour, FILL), edgecolor=colour, label=name) for name, colour in shown.items()]
    axes.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _draw_shadow(axes: Axes, rig: Rig) -> bool:
    """From its pixels, since shadows may overlap and have holes. Says whether any is in view."""
    stride = math.ceil(max(rig.shape) / 2000)
    shadow = np.pad(rig.shadow()[::stride, ::stride], 1)
    if not shadow.any():
        return False
    rows, columns = (stride * (np.arange(side) - 1) for side in shadow.shape)
    axes.contourf(columns, rows, shadow, [0.5, 1.5], colors=[SHADOW], alpha=FILL)
    axes.contour(columns, rows, shadow, [0.5], colors=[SHADOW], linewidths=1.2)
    return True


def _draw_stream(axes: Axes, rig: Rig) -> None:
    """An arrow in the view's top left corner."""
    reach = min(0.07 * max(rig.shape), 0.3 * min(rig.shape))
    middle, half = np.full(2, 1.4 * reach), reach * np.array([math.cos(rig.direction), -math.sin(rig.direction)])
    style = {"arrowstyle": "simple", "mutation_scale": 28, "facecolor": STREAM, "edgecolor": "white"}
    axes.annotate("", tuple(middle + half), tuple(middle - half), arrowprops=style, zorder=5)
    below = middle[0], middle[1] + abs(half[1])
    axes.annotate(
        "stream", below, (0, -10), textcoords="offset points", ha="center", va="top", path_effects=_OUTLINED, zorder=5
    )
