"""Draws one quantity of one field on a pair of axes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from lumipiv.analysis.derivatives import vorticity, vorticity_unit
from lumipiv.analysis.tiles import outline
from lumipiv.planar.field import Status

ARROWS = 40  # along the longer side
# Told apart by the colour-blind too.
STATUS_COLOURS = {
    Status.MEASURED: "#009e73",
    Status.INFERRED: "#56b4e9",
    Status.MASKED: "#444444",
    Status.HIDDEN: "#f0e442",
    Status.FAILED: "#d55e00",
}


@dataclass(frozen=True)
class Panel:
    axes: Axes
    field: xr.Dataset  # on (y, x)
    x: np.ndarray  # in the units of the axes
    y: np.ndarray
    over_image: bool

    @property
    def speed(self) -> np.ndarray:
        return np.hypot(self.field.u.values, self.field.v.values)

    @property
    def speed_unit(self) -> str:
        return str(self.field.u.attrs.get("units", "px/frame"))

    def paint(self, values: np.ndarray, **style: Any) -> Any:
        alpha = 0.6 if self.over_image else 1
        return self.axes.pcolormesh(self.x, self.y, values, shading="nearest", alpha=alpha, rasterized=True, **style)

    def colour_bar(self, drawn: Any, label: str, **style: Any) -> Any:
        """Beside the picture and as long as it is, or beneath a flat one."""
        width, height = np.ptp(self.axes.get_xlim()), np.ptp(self.axes.get_ylim())
        flat = width > 4 * height
        place = (0.25, -0.1 * width / height, 0.5, 0.02 * width / height)
        if not flat:
            unit = max(width, height) / width
            place = (1 + 0.025 * unit, 0, 0.03 * unit, 1)
        bar = self.axes.figure.colorbar(
            drawn, cax=self.axes.inset_axes(place), orientation="horizontal" if flat else "vertical", **style
        )
        bar.set_label(label, parse_math=False)
        return bar

    def arrows(self, *, coloured: bool, **style: Any) -> Any:
        """Every few vectors, scaled so that a fast one reaches the next."""
        stride = max(1, round(max(len(self.x), len(self.y)) / ARROWS))
        rows, columns = (slice(min(stride, len(axis)) // 2, None, stride) for axis in (self.y, self.x))
        x, y = np.meshgrid(self.x[columns], self.y[rows])
        u, v, speed = (values[rows, columns] for values in (self.field.u.values, self.field.v.values, self.speed))
        gap = stride * np.ptp(self.x) / (len(self.x) - 1)
        known = np.isfinite(speed)
        parts = [values[known] for values in (x, y, u, v, speed)[: 5 if coloured else 4]]
        scale = upper(self.speed) / (1.2 * gap)
        return self.axes.quiver(
            *parts, angles="xy", scale_units="xy", scale=scale, units="xy", width=gap / 11, pivot="mid", **style
        )


def upper(values: np.ndarray, percentile: float = 99.5) -> float:
    """The top of a colour scale, which a few extreme values do not set."""
    known = values[np.isfinite(values)]
    return float(np.percentile(known, percentile)) or 1.0 if known.size else 1.0


def draw_speed(panel: Panel) -> None:
    drawn = panel.paint(panel.speed, cmap="viridis", vmin=0, vmax=upper(panel.speed))
    panel.arrows(coloured=False, color="white", edgecolor="black", linewidth=0.2)
    panel.colour_bar(drawn, f"speed ({panel.speed_unit})")


def draw_vectors(panel: Panel) -> None:
    # Light arrows on a dark image, and dark ones on white.
    colours = "spring" if panel.over_image else ListedColormap(colormaps["plasma"](np.linspace(0, 0.8, 256)))
    panel.colour_bar(
        panel.arrows(coloured=True, cmap=colours, clim=(0, upper(panel.speed))), f"speed ({panel.speed_unit})"
    )


def draw_vorticity(panel: Panel) -> None:
    field = panel.field
    if "vorticity" in field:
        values, unit = field.vorticity.values, field.vorticity.attrs.get("units", "")
    else:
        values = vorticity(field.u.values, field.v.values, field.x.values, field.y.values)
        unit = vorticity_unit(panel.speed_unit)
    limit = upper(abs(values), 99)
    drawn = panel.paint(values, cmap="RdBu_r", vmin=-limit, vmax=limit)
    panel.colour_bar(drawn, f"vorticity ({unit}), anticlockwise positive")


def draw_uncertainty(panel: Panel) -> None:
    is_mean = "u_error" in panel.field
    values = np.hypot(*(panel.field[f"{name}_{'error' if is_mean else 'std'}"].values for name in "uv"))
    meaning = "standard error of the mean" if is_mean else "uncertainty, one standard deviation"
    drawn = panel.paint(values, cmap="magma", vmin=0, vmax=upper(values, 99))
    panel.colour_bar(drawn, f"{meaning} ({panel.speed_unit})")


def draw_statistic(name: str, panel: Panel) -> None:
    values, attrs = panel.field[name].values, panel.field[name].attrs
    limit, unit = upper(abs(values)), attrs.get("units", "1").replace("^2", "²")
    style = {"cmap": "RdBu_r", "vmin": -limit} if name == "uv" else {"cmap": "viridis", "vmin": 0}
    label = attrs.get("long_name", name) + f", {unit}" * (unit != "1")
    panel.colour_bar(panel.paint(values, vmax=limit, **style), label)


def draw_status(panel: Panel) -> None:
    colours = ListedColormap([STATUS_COLOURS[status] for status in Status])
    drawn = panel.paint(panel.field.status.values, cmap=colours, vmin=min(Status) - 0.5, vmax=max(Status) + 0.5)
    shares = [f"{status.name.lower()}\n{(panel.field.status.values == status).mean():.1%}" for status in Status]
    panel.colour_bar(drawn, "status").set_ticks(list(Status), labels=shares)


def mark_inferred(panel: Panel) -> None:
    """Hatches what a model had a part in, and says so above the panel, which may be cut out and used alone."""
    field = panel.field
    if "inferred_share" in field:
        shares = field.inferred_share.values
    elif "status" in field:
        status = field.status.values
        shares = np.where(np.isin(status, [Status.MEASURED, Status.INFERRED]), status == Status.INFERRED, np.nan)
    else:
        return
    region = shares > 0
    if not region.any():
        return
    if np.nanmin(shares) == 1:
        panel.axes.set_title("every vector is inferred by a model", fontsize="medium")
        return
    panel.axes.set_title(f"hatched: inferred by a model, {np.nanmean(shares):.1%} of vectors", fontsize="medium")
    panel.axes.contourf(panel.x, panel.y, region, [0.5, 1.5], colors="none", hatches=["//"]).set(
        edgecolor=(0.5, 0.5, 0.5), linewidth=0
    )
    outline(panel.axes, panel.x, panel.y, region)


# How each is drawn, and the variables that it needs.
PANELS: dict[str, tuple[Callable[[Panel], None], tuple[str, ...]]] = {
    "speed": (draw_speed, ("u", "v")),
    "vorticity": (draw_vorticity, ("u", "v")),
    "vectors": (draw_vectors, ("u", "v")),
    "uncertainty": (draw_uncertainty, ("u", "u_std", "v_std")),
    "status": (draw_status, ("status",)),
}
STATISTICS = "uu", "vv", "uv", "uu_denoised", "vv_denoised", "count"
PANELS |= {name: (partial(draw_statistic, name), (name,)) for name in STATISTICS}


def needed_for(name: str, result: xr.Dataset) -> tuple[str, ...]:
    """Statistics and modes hold some quantities in a form of their own."""
    if name == "vorticity" and name in result:
        return (name,)
    return ("u", "u_error", "v_error") if name == "uncertainty" and "u_error" in result else PANELS[name][1]
