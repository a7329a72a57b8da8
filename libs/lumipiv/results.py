"""What a planar result holds, and the one conversion from image axes and pixels to its frame and units."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lumipiv import units
from lumipiv._version import __version__
from lumipiv.options import Options
from lumipiv.planar.field import Fields, Status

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
FLAG_VALUES = np.array(list(Status), np.uint8)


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


class Grid:
    """Where the vectors of frames of one shape lie, and in what units. It knows nothing of time."""

    def __init__(self, options: Options, image: tuple[int, int]) -> None:
        self.image = image
        self._pixel = units.metres_a_pixel(options.scale) if options.scale else 1.0
        self._speed = self._pixel / ((units.seconds(options.dt) if options.dt else 1.0) * (options.skip + 1))
        self.length_unit = "m" if options.scale else "px"
        self.speed_unit = f"{self.length_unit}/{'s' if options.dt else 'frame'}"
        rows, columns = (span.start + options.settings.centres(span.stop - span.start) for span in options.box(image))
        self.x, self.y = columns * self._pixel, (image[0] - 1 - rows[::-1]) * self._pixel
        self.shape = len(rows), len(columns)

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
        attrs["resolution"] = {"long_name": "wavelength that keeps half its amplitude", "units": self.length_unit}
        attrs["status"] = {
            "long_name": "how the vector was obtained",
            "flag_values": FLAG_VALUES.copy(),
            "flag_meanings": _FLAG_MEANINGS,
        }
        return attrs

    def axes(self) -> dict[str, Variable]:
        return {
            "x": Variable(
                ("x",), self.x, {"long_name": "distance to the right", "units": self.length_unit, "axis": "X"}
            ),
            "y": Variable(("y",), self.y, {"long_name": "distance upward", "units": self.length_unit, "axis": "Y"}),
        }

    def attrs(self, settings: Mapping[str, Any], sources: Mapping[str, Any], pairing: str) -> dict[str, Any]:
        """What a result records of itself."""
        return provenance() | {
            "title": "Planar velocity from particle images",
            "settings": json.dumps(settings),
            "sources": json.dumps(sources),
            "pairing": pairing,
            "image_rows": self.image[0],
            "image_columns": self.image[1],
            "pixel_size": self._pixel,
        }

    def dataset(self, values: Field, labels: Mapping[str, Variable], attrs: dict[str, Any]) -> "xr.Dataset":
        """`values` are on (y, x), or on (t, y, x) where `labels` has `t`."""
        import xarray as xr

        dims = ("t", "y", "x") if "t" in labels else ("y", "x")
        variables = {name: (dims, values[name], described) for name, described in self.variables().items()}
        coordinates = {name: tuple(variable) for name, variable in (self.axes() | dict(labels)).items()}
        return xr.Dataset(variables, coordinates, attrs)


def failed_field(masked: np.ndarray) -> Field:
    """A pair that gave nothing. `masked` is on (y, x)."""
    field = {name: np.full(masked.shape, np.nan, np.float32) for name in DTYPES if name != "status"}
    return field | {"status": np.where(masked, Status.MASKED, Status.FAILED).astype(np.uint8)}


def measured_share(status: np.ndarray, how: Status = Status.MEASURED) -> float:
    """Of the vectors that are not masked."""
    unmasked = int(np.count_nonzero(status != int(Status.MASKED)))
    return int(np.count_nonzero(status == int(how))) / max(unmasked, 1)
