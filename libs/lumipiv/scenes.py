"""The flows that `synthesize` films, each brought into the image's axes and into px a frame."""

import json
import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import ndimage

from lumipiv import units
from lumipiv.errors import LumipivError
from lumipiv.imaging import flows
from lumipiv.io.netcdf import open_result
from lumipiv.io.sources import absolute, is_path
from lumipiv.planar.field import CELL, SMALLEST_SIDE
from lumipiv.rig import Rig, read_rig
from lumipiv.rig.reading import read_record
from lumipiv.synthesis_options import EXACT_FLOWS, LARGEST_SIDE, LONGEST_STEP, SynthesisOptions
from lumipiv.wording import counted, printable, sized, suggestion

if TYPE_CHECKING:
    import xarray as xr

USUAL_SIDE, USUAL_STEP = 256, 5.0
PAPER_PIXELS = 20  # in D
MOST_NODES = 2**24  # in one plane of a field
Shape = tuple[int, int]


class Scene(ABC):
    """For `placing` and the layout of a field, see `imaging.tracers`."""

    shape: Shape
    nodes: Shape  # of a field
    placing: np.ndarray
    step: float
    fastest: float
    fastest_through = 0.0
    rig: Rig | None
    origin: str
    labels: tuple[str, ...] = ()  # what says where in a file a sample came from

    @abstractmethod
    def field(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, tuple[int, ...]]:
        """A sample's velocity, (1 or intervals, 3, h, w), NaN where unknown, and the values of its `labels`."""


def scene_for(flow: Any, options: SynthesisOptions, rig: Any) -> Scene:
    rig = None if rig is None else read_rig(rig)
    if isinstance(flow, str) and flow in EXACT_FLOWS:
        return Exact(flow, options, rig)
    if isinstance(flow, str) and flow.isalpha() and not absolute(flow).exists():
        raise LumipivError(f"there is no file or exact flow named {flow!r}. {suggestion(flow, EXACT_FLOWS)}")
    if is_path(flow) and absolute(flow).suffix.lower() == ".toml":
        raise LumipivError(f"a rig is not yet a flow. First run: lumipiv simulate {printable(flow)}")
    data = open_result(flow) if is_path(flow) else flow
    if not hasattr(data, "data_vars"):
        raise LumipivError(f"a flow is one of {', '.join(EXACT_FLOWS)}, a file or a Dataset, not {type(flow).__name__}")
    scene = (Simulated if "rig" in data.attrs and "reynolds" in data.attrs else Given)(data, options, rig)
    scene.origin = printable(absolute(flow)) if is_path(flow) else "Dataset"
    return scene


def _sized_like(usual: tuple[float, float], options: SynthesisOptions) -> Shape:
    """The view's shape. The options may enlarge or reduce it, but not stretch it."""
    zoom = options.columns / usual[1] if options.columns else options.rows / usual[0] if options.rows else 1
    shape = options.rows or round(usual[0] * zoom), options.columns or round(usual[1] * zoom)
    if abs(shape[0] - usual[0] * zoom) > 1:
        raise LumipivError(f"{sized(shape)} would stretch the view. Give only columns or only rows")
    if not SMALLEST_SIDE <= min(shape) <= max(shape) <= LARGEST_SIDE:
        raise LumipivError(f"the images would be {sized(shape)}, but a side is {SMALLEST_SIDE} to {LARGEST_SIDE} px")
    return shape


def view_of(rig: Rig, options: SynthesisOptions) -> tuple[Shape, float]:
    """The images' shape, and the stream's step in their pixels."""
    zoom = PAPER_PIXELS / rig.pixels if options.recipe == "paper" else 1
    shape = _sized_like((rig.shape[0] * zoom, rig.shape[1] * zoom), options)
    own = USUAL_STEP if rig.step is None else rig.step * shape[1] / rig.shape[1]
    pixel = rig.scale and rig.scale * rig.shape[1] / shape[1]
    _check_scale(options, pixel)
    if options.dt and rig.speed and pixel:
        own = rig.speed * units.seconds(options.dt) / pixel
        if options.step is not None and not math.isclose(options.step, own, rel_tol=0.01):
            raise LumipivError(f"dt {options.dt} moves the rig's stream {own:.3g} px, but step is {options.step:g}")
    return shape, own if options.step is None else options.step


def _check_scale(options: SynthesisOptions, pixel: float | None) -> None:
    """The truth's lengths must be those of the flow."""
    if options.scale and pixel and not math.isclose(units.metres_a_pixel(options.scale), pixel, rel_tol=0.01):
        raise LumipivError(f"scale: at this size the images have {pixel * 1e3:.4g} mm/px, not {options.scale}")


class Exact(Scene):
    """A flow drawn afresh for each sample, on the places of `measure`'s vectors and a border around them."""

    def __init__(self, name: str, options: SynthesisOptions, rig: Rig | None) -> None:
        self.origin, self.rig, self._size = name, rig, options.size / CELL
        if rig:
            self.shape, self.step = view_of(rig, options)
        else:
            side = options.columns or options.rows or USUAL_SIDE
            self.shape = options.rows or side, side
            self.step = USUAL_STEP if options.step is None else options.step
        if name == "eddies" and options.size > 4 * max(self.shape):
            raise LumipivError(f"size: eddies of {options.size:g} px leave no flow in images of {sized(self.shape)}")
        self.nodes, self.fastest = (self.shape[0] // CELL + 4, self.shape[1] // CELL + 4), self.step
        self.placing = np.array([[1, 0, 1.5 * CELL + 0.5], [0, 1, 1.5 * CELL + 0.5]]) / CELL

    def field(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, tuple[int, ...]]:
        field = np.zeros((1, 3, *self.nodes), np.float32)
        flow = self._draw(rng)
        field[0, :2] = flow * (self.step / np.sqrt((flow[0] ** 2 + flow[1] ** 2).max()))
        return field, ()

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        shape, size, angle = self.nodes, self._size, rng.uniform(0, 2 * np.pi)
        cos, sin = math.cos(angle), math.sin(angle)
        match self.origin:
            case "uniform":
                return flows.uniform(shape, cos, sin)
            case "shear":
                return flows.shear_layer(shape, 2, size, angle)
            case "vortices":
                places = rng.uniform(0.1, 0.9, (6, 2)) * shape[::-1]
                cores, turns = size / 2 * rng.uniform(0.7, 1.4, 6), rng.uniform(0.5, 1, 6) * ([1, -1] * 3)
                return np.sum([flows.vortex(shape, *vortex) for vortex in np.c_[places, cores, turns]], axis=0)
            case "eddies":
                return flows.eddies(shape, rng, 1, size, 6 * size)
        down, right = np.indices(shape) - (rng.uniform(0.45, 0.55, 2) * shape)[:, None, None]
        x, y = cos * right + sin * down, cos * down - sin * right
        along, across, _ = flows.vortex_ring(x, y, 0 * x, size, size / 3)
        return np.array([cos * along - sin * across, sin * along + cos * across])


class Stored(Scene):
    """Planes of `u`, `v` and perhaps `w` on (y, x), along any `t` and `z`. Each is read when it is needed."""

    labels = "snapshot", "plane"
    turning: np.ndarray  # (3, 3), from the stored components to the image's

    def __init__(self, data: "xr.Dataset", options: SynthesisOptions, rig: Rig | None) -> None:
        self.rig, self._shuffle = rig, options.shuffle
        self._parts = [data[name].variable for name in "uvw" if name in data]
        if not {"u", "v", "x", "y"} <= set(data.variables) or any(
            not {"y", "x"} <= set(part.dims) <= set("tzyx") or part.dtype.kind not in "fiu" for part in self._parts
        ):
            raise LumipivError("a field has numbers u and v on coordinates y and x, and may have w, t and z")
        self.nodes, self._planes, times = (data.sizes["y"], data.sizes["x"]), *(data.sizes.get(dim, 1) for dim in "zt")
        if math.prod(self.nodes) > MOST_NODES:
            raise LumipivError(
                f"the field has {math.prod(self.nodes):,} vectors a plane, and the limit is {MOST_NODES:,}"
            )
        self._x, self._y = (_axis(data, name) for name in "xy")
        if max(options.first, options.last or 0) >= times or not self._planes:
            raise LumipivError(f"the field has only {counted(times * bool(self._planes), 'snapshot')}, counted from 0")
        self._snapshots = range(options.first, times if options.last is None else options.last + 1)

    def _choose(self, index: int, rng: np.random.Generator) -> tuple[int, int]:
        count = len(self._snapshots)
        turn = int(rng.integers(count * self._planes)) if self._shuffle else index
        return self._snapshots[turn % count], turn // count % self._planes

    def _read(self, snapshot: int, plane: int) -> np.ndarray:
        """(3, h, w), as stored."""
        values = np.zeros((3, *self.nodes), np.float32)
        try:
            for into, part in zip(values, self._parts, strict=False):
                one = part.isel({"t": snapshot, "z": plane}, missing_dims="ignore")
                into[:] = one.values if one.dims == ("y", "x") else one.values.T
        except OSError as error:
            raise LumipivError(f"snapshot {snapshot} of the field is damaged ({error})") from error
        return values

    def _turned(self, values: np.ndarray) -> np.ndarray:
        return np.einsum("ij,jyx->iyx", self.turning.astype(np.float32), values)

    def _place(self, x: np.ndarray, y: np.ndarray) -> None:
        """From the x and y of the pixels at (column, row) = (0, 0), (1, 0) and (0, 1)."""
        nodes = np.array([(x - self._x[0]) / self._x[1], (y - self._y[0]) / self._y[1]])
        self.placing = np.c_[nodes[:, 1:] - nodes[:, :1], nodes[:, 0]]


def _axis(data: "xr.Dataset", name: str) -> tuple[float, float]:
    """Its first value and its step."""
    values = data[name].values
    if values.ndim == 1 and len(values) > 1 and values.dtype.kind in "fiu":
        first, step = float(values[0]), (float(values[-1]) - float(values[0])) / (len(values) - 1)
        if abs(values - first - step * np.arange(len(values))).max() < 0.01 * abs(step):
            return first, step
    raise LumipivError(f"the field's {name} must be two or more evenly spaced numbers. Dataset.interp can make it so")


class Simulated(Stored):
    """A result of `simulate`, seen by a rig's camera. A sequence moves on through the snapshots."""

    def __init__(self, data: "xr.Dataset", options: SynthesisOptions, rig: Rig | None) -> None:
        try:
            own = read_record(dict(json.loads(data.attrs["rig"])))
        except (TypeError, ValueError) as error:
            raise LumipivError(f"the simulation's record of its rig is damaged ({error})") from None
        rig = rig or own
        if len(rig.bodies) != len(own.bodies) or abs(_extents(rig) - _extents(own)).max() > 0.05:
            raise LumipivError("the rig's bodies are not those that were simulated. Simulate this rig")
        super().__init__(data, options, rig)
        self.shape, self.step = view_of(rig, options)
        zoom = self.shape[1] / rig.shape[1]
        self._place(*rig.to_flow(*((np.array([[0, 1, 0], [0, 0, 1]]) + 0.5) / zoom - 0.5)))
        rows, columns = np.meshgrid(*[(0, side - 1) for side in self.shape])
        corners = self.placing @ [columns.ravel(), rows.ravel(), np.ones(4)]
        if corners.min() < -1.5 or (corners.max(1) > np.array(self.nodes[::-1]) + 0.5).any():
            raise LumipivError(
                "the rig's view reaches beyond what this flow holds. Simulate this rig, and use all of it"
            )
        cos, sin = math.cos(rig.direction), math.sin(rig.direction)
        self.turning = self.step * np.array([[cos, -sin, 0], [-sin, -cos, 0], [0, 0, 1]])
        self.fastest = 1.6 * self.step  # beside a bluff body
        self.fastest_through = 0.5 * self.step * bool(self._read(self._snapshots[0], 0)[2].any())
        self._delays = np.zeros(1)  # in snapshots, from the first interval's middle to each one's
        if options.frames > 2 and data.sizes.get("t", 1) > 1:
            self._delays = np.arange(options.frames - 1) * self.step / (rig.pixels * zoom) / abs(_axis(data, "t")[1])
            spanned, count = math.ceil(self._delays[-1]) + 1, len(self._snapshots)
            if spanned > count:
                raise LumipivError(f"{options.frames} frames span {spanned} snapshots, but there are only {count}")
            self._snapshots = self._snapshots[: count - spanned + 1]

    def field(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, tuple[int, ...]]:
        snapshot, plane = self._choose(index, rng)
        field = np.zeros((len(self._delays), 3, *self.nodes), np.float32)
        for later in np.union1d(np.floor(self._delays), np.ceil(self._delays)):
            values, weights = self._turned(self._read(snapshot + int(later), plane)), 1 - abs(self._delays - later)
            for interval in np.flatnonzero(weights > 0):
                field[interval] += values * np.float32(weights[interval])
        return field, (snapshot, plane)


def _extents(rig: Rig) -> np.ndarray:
    """How far each body reaches in eight directions, in D."""
    angles = np.arange(8) * np.pi / 4
    return np.array([(body @ [np.cos(angles), np.sin(angles)]).max(0) for body in rig.case().outlines])


class Given(Stored):
    """A user's own field, with x to the right and y up. It is held still throughout a sample."""

    def __init__(self, data: "xr.Dataset", options: SynthesisOptions, rig: Rig | None) -> None:
        super().__init__(data, options, rig)
        width, height = abs(self._x[1]) * self.nodes[1], abs(self._y[1]) * self.nodes[0]
        x, y = (
            first + step * (count - 1) / 2
            for (first, step), count in zip((self._x, self._y), self.nodes[::-1], strict=True)
        )
        pixel, pace = _units_of(data, options, rig)
        if "image_rows" in data.attrs and "pixel_size" in data.attrs and pixel:
            # A result of `measure` keeps its place on its images, unless it has been cut down.
            rows, columns = int(data.attrs["image_rows"]), int(data.attrs.get("image_columns", 0))
            if abs(rows - height / pixel) < 8 * CELL and abs(columns - width / pixel) < 8 * CELL:
                width, height, x, y = columns * pixel, rows * pixel, (columns - 1) / 2 * pixel, (rows - 1) / 2 * pixel
        pixel = pixel or width / (rig.shape[1] if rig else max(USUAL_SIDE, CELL * self.nodes[1]))
        self.shape = _sized_like((height / pixel, width / pixel), options)
        zoom = self.shape[1] * pixel / width
        if options.scale and pace and not math.isclose(zoom, 1, rel_tol=0.01):
            raise LumipivError("scale sets the size of the field's images, so leave out columns and rows")
        if rig and abs(rig.shape[0] * self.shape[1] / rig.shape[1] - self.shape[0]) > 1:
            raise LumipivError(
                f"the rig's view, {sized(rig.shape)}, is not shaped like the field's, {sized(self.shape)}"
            )
        columns, rows = np.array([[0, 1, 0], [0, 0, 1]]) - (np.array(self.shape[::-1])[:, None] - 1) / 2
        self._place(x + columns * pixel / zoom, y - rows * pixel / zoom)
        values = self._read(self._snapshots[0], 0)
        if not (known := np.isfinite(values).all(0)).any():
            raise LumipivError(f"snapshot {self._snapshots[0]} of the field has no vectors. Choose another as first")
        fastest, through = float(np.hypot(*values[:2, known]).max()), float(abs(values[2, known]).max())
        if pace and options.step is None:
            pace *= zoom
        else:
            pace = (USUAL_STEP if options.step is None else options.step) / (fastest or 1)
        self.step = fastest * pace
        if not max(fastest, through) * pace <= LONGEST_STEP * 1.001:
            raise LumipivError(f"particles would move over {LONGEST_STEP} px between frames. Set step, or check dt")
        spare = 1 if len(self._snapshots) * self._planes == 1 else 1.5  # others may be faster than the first
        self.turning = pace * np.diag([1, -1, 1])
        self.fastest, self.fastest_through = spare * self.step, spare * through * pace
        self._kept: tuple[tuple[int, int], np.ndarray] = (self._snapshots[0], 0), self._turned(values)[None]

    def field(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, tuple[int, ...]]:
        place, kept = self._choose(index, rng), self._kept
        if kept[0] != place:
            kept = self._kept = place, self._turned(self._read(*place))[None]
        return kept[1], place


def _units_of(data: "xr.Dataset", options: SynthesisOptions, rig: Rig | None) -> tuple[float | None, float | None]:
    """A pixel's size in the field's x, and the px a frame in one unit of its u, where its units settle them."""
    length, speed = str(data["x"].attrs.get("units", "")), str(data["u"].attrs.get("units", ""))
    try:
        recorded = dict(json.loads(data.attrs["settings"])) if "pixel_size" in data.attrs else {}
        metres = units.metres_a_pixel(scale) if (scale := recorded.get("scale") or options.scale) else None
        delay = units.seconds(options.dt or recorded["dt"]) if options.dt or recorded.get("dt") else None
    except (KeyError, TypeError, ValueError) as error:
        raise LumipivError(f"the field's record of its settings is damaged ({error})") from None
    if rig:
        metres, delay = metres or rig.scale, delay or rig.dt

    def in_pixels(unit: str) -> float | None:
        per_unit = {"m": 1, "cm": 1e-2, "mm": 1e-3, "um": 1e-6}.get(unit)
        return 1 if unit == "px" else per_unit / metres if per_unit and metres else None

    moved, _, during = speed.replace(" s-1", "/s").partition("/")
    pixels, distance, time = in_pixels(length), in_pixels(moved), {"frame": 1, "s": delay}.get(during)
    return 1 / pixels if pixels else None, distance * time if pixels and distance and time else None


def filled(field: np.ndarray) -> np.ndarray:
    """The field, (intervals, 3, h, w), with each unknown vector replaced by the nearest that is known."""
    unknown = ~np.isfinite(field).all((0, 1))
    if unknown.all():
        return np.zeros_like(field)
    rows, columns = ndimage.distance_transform_edt(unknown, return_distances=False, return_indices=True)
    return field[..., rows, columns]
