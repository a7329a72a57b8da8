"""What a planar result holds, and the one conversion from image axes and pixels to its frame and units."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lumipiv import units
from lumipiv._version import __version__
from lumipiv.errors import LumipivError
from lumipiv.options import Options
from lumipiv.planar.field import Fields, Status
from lumipiv.recording import Recording

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1
Field = dict[str, np.ndarray]  # one pair's variables on (y, x)

_VELOCITIES = {
    "u": "velocity along x, to the right",
    "v": "velocity along y, upward",
    "u_std": "standard deviation of the whole error of u",
    "v_std": "standard deviation of the whole error of v",
    "u_noise": "standard deviation of the random noise in u",
    "v_noise": "standard deviation of the random noise in v",
}
DTYPES: dict[str, type] = {**dict.fromkeys([*_VELOCITIES, "resolution"], np.float32), "status": np.uint8}
VECTOR_BYTES = sum(np.dtype(dtype).itemsize for dtype in DTYPES.values())
_FLAG_MEANINGS = " ".join(status.name.lower() for status in Status)
_FLAG_VALUES = np.array(list(Status), np.uint8)
_last_blank: dict[tuple[bytes, bytes, str, str], "xr.Dataset"] = {}


class Variable(NamedTuple):
    dims: tuple[str, ...]
    values: Any
    attrs: dict[str, Any]


def provenance() -> dict[str, Any]:
    return {"Conventions": "CF-1.11", "format_version": FORMAT_VERSION, "lumipiv_version": __version__}


def image_extent(attrs: Mapping[str, Any]) -> tuple[float, float, float, float]:
    """The left, right, bottom and top edges of the whole image in a result's x and y."""
    pixel = float(attrs["pixel_size"])
    return -pixel / 2, (attrs["image_columns"] - 0.5) * pixel, -pixel / 2, (attrs["image_rows"] - 0.5) * pixel


class Layout:
    """The grid, times, units and attributes of one measurement's result."""

    def __init__(self, recording: Recording, options: Options, settings: Mapping[str, Any]) -> None:
        """`settings` is what the result records."""
        if options.rate and recording.pairing == "consecutive":
            raise LumipivError(
                "rate is for double-pulsed recordings, but these frames are consecutive: give only dt, "
                "the delay between frames, or set pairing to double"
            )
        self._recording = recording
        self._pixel = units.metres_a_pixel(options.scale) if options.scale else 1.0
        self._dt = units.seconds(options.dt) if options.dt else None
        self._rate = units.hertz(options.rate) if options.rate else None
        self._frames_apart = recording.chosen_by["skip"] + 1
        self._speed = self._pixel / ((self._dt or 1.0) * self._frames_apart)
        self._length_unit = "m" if options.scale else "px"
        self.speed_unit = f"{self._length_unit}/{'s' if options.dt else 'frame'}"
        rows, columns = (
            span.start + options.settings.centres(span.stop - span.start) for span in options.box(recording.shape)
        )
        self._x, self._y = columns * self._pixel, (recording.shape[0] - 1 - rows[::-1]) * self._pixel
        self.grid = len(rows), len(columns)
        self.dims = ("t", "y", "x") if recording.is_series else ("y", "x")
        self.shape = (len(recording), *self.grid) if recording.is_series else self.grid
        self.attrs = provenance() | {
            "title": "Planar velocity from particle images",
            "settings": json.dumps(settings),
            "sources": json.dumps(recording.frames.origin()),
            "pairing": recording.pairing,
            "image_rows": recording.shape[0],
            "image_columns": recording.shape[1],
            "pixel_size": self._pixel,
        }

    @staticmethod
    def upright(values: np.ndarray) -> np.ndarray:
        """From rows, which run down, to y, which runs up."""
        return values[..., ::-1, :]

    def convert(self, fields: Fields, index: int) -> Field:
        """One of the engine's fields, with y and v turned upward and in the result's units."""
        displacement, std, noise = (
            self.upright(part[index]) for part in (fields.displacement, fields.std, fields.noise)
        )
        speed, pixel = self._speed, self._pixel
        return {
            "u": displacement[0] * speed,
            "v": displacement[1] * -speed,
            "u_std": std[0] * speed,
            "v_std": std[1] * speed,
            "u_noise": noise[0] * speed,
            "v_noise": noise[1] * speed,
            "resolution": self.upright(fields.resolution[index]) * pixel,
            "status": self.upright(fields.status[index]).copy(),
        }

    def in_pixels(self, velocity: np.ndarray) -> np.ndarray:
        return velocity / self._speed

    def variables(self) -> dict[str, dict[str, Any]]:
        """The attributes of each variable in a `Field`."""
        attrs: dict[str, dict[str, Any]] = {
            name: {"long_name": meaning, "units": self.speed_unit} for name, meaning in _VELOCITIES.items()
        }
        for name in "uv":
            attrs[name]["ancillary_variables"] = f"{name}_std {name}_noise status"
        attrs["resolution"] = {"long_name": "wavelength that keeps half its amplitude", "units": self._length_unit}
        attrs["status"] = {
            "long_name": "how the vector was obtained",
            "flag_values": _FLAG_VALUES.copy(),
            "flag_meanings": _FLAG_MEANINGS,
        }
        return attrs

    def coordinates(self, failures: Sequence[str]) -> dict[str, Variable]:
        """`failures` has, for each pair, why it failed or else nothing."""
        names, pairs = self._recording.frames.names, self._recording.pairs
        coordinates = {
            "x": Variable(
                ("x",), self._x, {"long_name": "distance to the right", "units": self._length_unit, "axis": "X"}
            ),
            "y": Variable(("y",), self._y, {"long_name": "distance upward", "units": self._length_unit, "axis": "Y"}),
        }
        labels = {
            "first_frame": ([names[pair.first] for pair in pairs], "first frame of the pair"),
            "second_frame": ([names[pair.second] for pair in pairs], "second frame of the pair"),
        }
        if self._recording.is_series:
            coordinates["t"] = self._times()
            labels["failure"] = list(failures), "why the pair failed; empty if it did not"
        for name, (texts, meaning) in labels.items():
            values = np.array(texts, object) if self._recording.is_series else np.array(texts[0])
            coordinates[name] = Variable(self.dims[:-2], values, {"long_name": meaning})
        return coordinates

    def _times(self) -> Variable:
        ticks = np.array([pair.tick for pair in self._recording.pairs], float)
        if self._recording.pairing == "consecutive":
            times, unit = (ticks + self._frames_apart / 2) * (self._dt or 1), "s" if self._dt else "frame"
        elif self._rate:
            times, unit = ticks / self._rate + (self._dt or 0) / 2, "s"
        else:
            times, unit = ticks, "pair"
        return Variable(("t",), times, {"long_name": "time at the middle of the pair", "units": unit})

    def dataset(self, values: Field, failures: Sequence[str]) -> "xr.Dataset":
        if self._recording.is_series:
            return self._built(values, failures)
        # Building a Dataset is a large part of a fast call in a live loop. Copying a blank one is not.
        key = self._x.tobytes(), self._y.tobytes(), self.speed_unit, self._recording.name(self._recording.pairs[0])
        blank = _last_blank.get(key)
        if blank is None:
            blank = self._built(dict.fromkeys(DTYPES, np.broadcast_to(0, self.shape)), failures)
            _last_blank.clear()
            _last_blank[key] = blank
        result = blank.copy(data=values)
        result.attrs = self.attrs
        result.variables["status"].attrs["flag_values"] = _FLAG_VALUES.copy()
        return result

    def _built(self, values: Field, failures: Sequence[str]) -> "xr.Dataset":
        import xarray as xr

        variables = {name: (self.dims, values[name], attrs) for name, attrs in self.variables().items()}
        coordinates = {name: tuple(variable) for name, variable in self.coordinates(failures).items()}
        return xr.Dataset(variables, coordinates, self.attrs)


def failed_field(masked: np.ndarray) -> Field:
    """A pair that gave nothing. `masked` is on (y, x)."""
    field = {name: np.full(masked.shape, np.nan, np.float32) for name in DTYPES if name != "status"}
    return field | {"status": np.where(masked, Status.MASKED, Status.FAILED).astype(np.uint8)}
