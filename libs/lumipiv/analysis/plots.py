"""Pictures of a result or a rig: the public `plot`."""

import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from lumipiv._version import __version__
from lumipiv.analysis.panels import PANELS, Panel, mark_inferred, needed_for
from lumipiv.analysis.rig_plot import draw_rig, rig_limits, rig_title
from lumipiv.errors import LumipivError
from lumipiv.io import images
from lumipiv.io.frames import ArrayFrames, FileFrames
from lumipiv.io.netcdf import open_result
from lumipiv.io.output import check_output, drafting
from lumipiv.io.sources import absolute, is_path
from lumipiv.results import FORMAT_VERSION, image_extent
from lumipiv.rig import Rig, read_rig
from lumipiv.wording import counted, printable, sized, suggestion

# The keys under which each format keeps its maker and its description.
_METADATA = {".png": ("Software", "Description"), ".pdf": ("Creator", "Subject"), ".svg": ("Creator", "Description")}
PANEL_INCHES = 6.5  # the longer side


def plot(
    result: xr.Dataset | Rig | Mapping[str, Any] | str | os.PathLike[str],
    show: str | Sequence[str] = "speed",
    *,
    pair: int | None = None,
    over_image: bool = False,
    image: Any = None,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> Figure:
    """Draws one field of a result, at true aspect and with its units; or a rig, as its camera sees it.

    Parameters
    ----------
    result
        What `measure` or `statistics` returned, its file, or one mode from `pod`. Or a rig: a .toml file, or what
        `read_rig` takes.
    show
        "speed", "vorticity", "vectors", "uncertainty" or "status"; of statistics, also "uu", "vv", "uv",
        "uu_denoised", "vv_denoised" or "count"; several of them; or "all".
    pair
        Which pair of a series, counted from 0. By default, the first that did not fail.
    over_image
        Whether to draw over the pair's first frame, read from where it was measured.
    image
        A file or an (H, W) array to draw over in its place, or to draw a rig over.
    output
        A .png, .pdf or .svg file to write. Without one, the figure is pyplot's, for `plt.show()`.
    overwrite
        Whether `output` may replace a file.
    """
    if _is_rig(result):
        if show != "speed" or pair is not None:
            raise LumipivError("show and pair choose from a result, and a rig has only one picture")
        if over_image and image is None:
            raise LumipivError("a rig names no frame. Give the picture to draw over as --over IMAGE (image=...)")
        return _plot_rig(read_rig(result), image, output, overwrite)
    if is_path(result):
        with open_result(result) as opened:
            return plot(opened, show, pair=pair, over_image=over_image, image=image, output=output, overwrite=overwrite)
    if not isinstance(result, xr.Dataset):
        raise LumipivError(f"plot takes a result, a rig or the file of either, not a {type(result).__name__}")
    names = _chosen(show, result)
    field = _one_field(result, pair, {variable for name in names for variable in needed_for(name, result)})
    target = None
    if output is not None:
        inputs = [*_input_files(result, absolute(output)), *([absolute(image)] if is_path(image) else [])]
        target = check_output(output, _METADATA, overwrite=overwrite, inputs=inputs)
    backdrop = _backdrop(field, image) if over_image or image is not None else None
    figure = _draw(field, names, backdrop, on_screen=target is None)
    if target:
        record = {"format_version": FORMAT_VERSION, "show": names, "pair": _title(field)}
        record |= {key: str(result.attrs[key]) for key in ("settings", "sources") if key in result.attrs}
        _write(figure, target, record, overwrite)
    return figure


def _is_rig(given: Any) -> TypeGuard[Rig | Mapping[str, Any] | str | os.PathLike[str]]:
    if is_path(given):
        return Path(os.fsdecode(given)).suffix.lower() == ".toml"
    return isinstance(given, Rig | Mapping) and not isinstance(given, xr.Dataset)


def _plot_rig(rig: Rig, image: Any, output: str | os.PathLike[str] | None, overwrite: bool) -> Figure:
    inputs = [*rig.files, *([absolute(image)] if is_path(image) else [])]
    target = None if output is None else check_output(output, _METADATA, overwrite=overwrite, inputs=inputs)
    frame = None if image is None else _read_frame(image)
    if frame is not None and frame.shape != rig.shape:
        raise LumipivError(
            f"the image is {sized(frame.shape)}, but the columns and rows of the rig's camera are {sized(rig.shape)}"
        )
    spans = np.ptp(rig_limits(rig), axis=1)
    width, height = PANEL_INCHES * spans / spans.max()
    figure = _figure((max(width + 2, PANEL_INCHES), height + 1.4), on_screen=target is None)
    names = [printable(path.name) for path in (*rig.files[:1], *inputs[len(rig.files) :])]
    figure.suptitle(f"{' over '.join(names)}\n{rig_title(rig)}".strip(), parse_math=False)
    axes = figure.add_subplot(facecolor="0.8")
    if frame is not None:
        _show_frame(axes, frame, (-0.5, rig.shape[1] - 0.5, rig.shape[0] - 0.5, -0.5))
    draw_rig(axes, rig)
    if target:
        sources = [printable(path) for path in inputs]
        _write(figure, target, {"format_version": FORMAT_VERSION, "rig": rig.record(), "sources": sources}, overwrite)
    return figure


def _figure(size: tuple[float, float], *, on_screen: bool) -> Figure:
    layout = ConstrainedLayoutEngine(w_pad=0.15, h_pad=0.1, compress=True)
    if on_screen:
        from matplotlib import pyplot

        return pyplot.figure(figsize=size, layout=layout)
    return Figure(figsize=size, layout=layout)


def _write(figure: Figure, target: Path, record: dict[str, Any], overwrite: bool) -> None:
    metadata = dict(zip(_METADATA[target.suffix.lower()], (f"lumipiv {__version__}", json.dumps(record)), strict=True))
    with drafting(target, overwrite=overwrite) as draft:
        figure.savefig(draft, format=target.suffix.lower()[1:], dpi=150, bbox_inches="tight", metadata=metadata)


def _read_frame(image: Any, page: int = 0) -> np.ndarray:
    if not is_path(image):
        return ArrayFrames([image]).read(0)
    pages = max(images.count_pages(absolute(image)) or 1, page + 1)
    return FileFrames([absolute(image)], [pages]).read(page)


def _show_frame(axes: Axes, frame: np.ndarray, extent: tuple[float, float, float, float]) -> None:
    dark, bright = np.nanpercentile(frame, [1, 99.5])
    axes.imshow(frame, cmap="gray", vmin=dark, vmax=bright, extent=extent, origin="upper")


def _chosen(show: str | Sequence[str], result: xr.Dataset) -> list[str]:
    names = re.findall(r"[^\s,;]+", (show if isinstance(show, str) else ",".join(show)).lower())
    for name in names or [""]:
        if name not in (*PANELS, "all"):
            raise LumipivError(f"show: there is no {name!r}. {suggestion(name, [*PANELS, 'all'])}")
    held = [name for name in PANELS if all(variable in result for variable in needed_for(name, result))]
    names = (held or ["speed"]) if "all" in names else list(dict.fromkeys(names))
    if held and (lacking := [name for name in names if name not in held]):
        raise LumipivError(f"show: this result lacks what {lacking[0]} needs. It can show {', '.join(held)}")
    return names


def _one_field(result: xr.Dataset, pair: int | None, needed: set[str]) -> xr.Dataset:
    if missing := sorted((needed | {"x", "y"}) - set(map(str, result.variables))):
        raise LumipivError(f"this is not a whole planar result: it lacks {', '.join(missing)}")
    if "mode" in result.dims:
        raise LumipivError("a picture shows one mode. Choose it as in result.sel(mode=1)")
    if "t" in result.dims and not any("t" in result[name].dims for name in needed):
        result = result.drop_dims("t")  # a mode's coefficients
    count = result.sizes.get("t", 1)
    if pair is not None and not -count <= pair < count:
        raise LumipivError(f"pair: the result has {counted(count, 'pair')}, counted from 0, so there is no pair {pair}")
    if "t" in result.dims:
        if pair is None:
            pair = int(np.argmax(result.failure.values == "")) if "failure" in result.coords else 0
        result = result.isel(t=pair)
    if any(set(result[name].dims) != {"x", "y"} for name in needed) or min(result.sizes["x"], result.sizes["y"]) < 2:
        raise LumipivError("a picture needs a field on x and y, with at least two vectors along each")
    return result.transpose("y", "x", ...).compute()


def _source_folder(result: xr.Dataset) -> Path | None:
    folder = json.loads(result.attrs.get("sources", "{}")).get("folder")
    return Path(folder) if folder else None


def _input_files(result: xr.Dataset, output: Path) -> list[Path]:
    """The frames and masks that a result names, and `output` if it is another's picture in their folder."""
    settings, folder = json.loads(result.attrs.get("settings", "{}")), _source_folder(result)
    files = [Path(settings[name]) for name in ("mask", "hidden") if isinstance(settings.get(name), str)]
    if output.parent == folder and images.format_of(output) and not images.is_own_plot(output):
        files.append(output)
    for label in "first_frame", "second_frame":
        if folder and label in result.coords:
            files += [folder / name for name in np.atleast_1d(result[label].values)]
    return files


def _backdrop(field: xr.Dataset, image: Any) -> np.ndarray:
    if "image_rows" not in field.attrs:
        raise LumipivError("the result has lost its attributes, which say where the image lies")
    page = 0
    if image is None:
        folder = _source_folder(field)
        if folder is None or "first_frame" not in field.coords:
            raise LumipivError("the result names no file for its frame. Give the picture to draw over as image")
        name = str(field.first_frame.values)
        if paged := re.fullmatch(r"(.*)\[(\d+)\]", name):
            name, page = paged[1], int(paged[2])
        image = folder / name
        if not image.exists():  # its name may be stored with bytes spelled out
            beside = image.parent.iterdir() if image.parent.is_dir() else []
            image = next((file for file in beside if printable(file.name) == image.name), image)
        if not image.exists():
            raise LumipivError(
                printable(f"the frame {image} is no longer there. Give the picture to draw over as image")
            )
    frame = _read_frame(image, page)
    shape = field.attrs["image_rows"], field.attrs["image_columns"]
    if frame.shape != shape:
        raise LumipivError(f"the image is {sized(frame.shape)}, but the frames were {sized(shape)}")
    return frame


def _title(field: xr.Dataset) -> str:
    frames = " + ".join(str(field[label].values) for label in ("first_frame", "second_frame") if label in field.coords)
    parts = [frames]
    if "fields" in field.attrs:
        parts.append(f"{field.attrs.get('title', '')}, from {counted(field.attrs['fields'], 'field')}")
    if "mode" in field.coords and "energy" in field:
        parts.append(f"mode {int(field.mode)} with {float(field.energy):.1%} of the energy")
    if "t" in field.coords:
        unit = field.t.attrs.get("units", "")
        parts.append(f"{unit} {float(field.t):g}" if unit in ("pair", "frame") else f"t = {float(field.t):g} {unit}")
    title = ", ".join(filter(None, parts))
    if "failure" in field.coords and str(field.failure.values):
        title += f"\nfailed: {field.failure.values}"
    return title


def _draw(field: xr.Dataset, names: list[str], backdrop: np.ndarray | None, *, on_screen: bool) -> Figure:
    unit, factor = field.x.attrs.get("units", "px"), 1.0
    if unit == "m":
        span = max(np.ptp(field.x.values), np.ptp(field.y.values))
        unit, factor = ("m", 1.0) if span > 2 else ("mm", 1e3) if span > 1e-3 else ("µm", 1e6)
    x, y = field.x.values * factor, field.y.values * factor
    limits = [(axis.min() - half, axis.max() + half) for axis in (x, y) for half in [abs(axis[1] - axis[0]) / 2]]
    width, height = (high - low for low, high in limits)
    inches = PANEL_INCHES / max(width, height)
    columns = min(len(names), 1 if width > 2.5 * height else 5 if height > 2.5 * width else 3 if len(names) != 4 else 2)
    rows = math.ceil(len(names) / columns)
    size = columns * (width * inches + 2), rows * (height * inches + (1.6 if width > 4 * height else 0.8)) + 0.3
    figure = _figure(size, on_screen=on_screen)
    figure.suptitle(_title(field), parse_math=False)
    for index, name in enumerate(names):
        axes = figure.add_subplot(rows, columns, index + 1, facecolor="white" if name == "vectors" else "0.8")
        if backdrop is not None:
            left, right, bottom, top = (edge * factor for edge in image_extent(field.attrs))
            _show_frame(axes, backdrop, (left, right, bottom, top))
        axes.set(xlim=limits[0], ylim=limits[1], aspect="equal", xlabel=f"x ({unit})", ylabel=f"y ({unit})")
        panel = Panel(axes, field, x, y, backdrop is not None)
        PANELS[name][0](panel)
        mark_inferred(panel)
    return figure
