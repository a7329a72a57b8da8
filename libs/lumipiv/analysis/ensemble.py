"""The fields of a series, read a few at a time, with only the vectors that a statistic may use."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from lumipiv.errors import LumipivError
from lumipiv.io.netcdf import open_result
from lumipiv.io.sources import absolute, is_path
from lumipiv.planar.field import Status
from lumipiv.results import provenance
from lumipiv.wording import printable

Source = xr.Dataset | str | os.PathLike[str]
CHUNK_VECTORS = 2**18  # read at once, unless one instant has more
ALONG = "sample", "t", "z"  # what fields may lie along, the slowest first
_KEPT = "image_rows", "image_columns", "pixel_size", "sources"
_CAUTION = "Vectors that a model inferred went into this. inferred_share says where."


class Chunk(NamedTuple):
    """Each is (fields, y, x)."""

    values: dict[str, np.ndarray]  # NaN where not `used`
    used: np.ndarray
    inferred: np.ndarray  # the share that a model had in each used value


class Ensemble:
    """Make one with `ensemble_of`. It keeps count of what `chunks` has given."""

    def __init__(self, data: xr.Dataset, inferred: bool, origin: str) -> None:
        if not isinstance(inferred, bool | np.bool_):
            raise LumipivError(f"inferred is True or False, not {inferred!r}")
        if not {"u", "v", "x", "y"} <= set(data.variables) or any(
            not {"y", "x"} <= set(part.dims) <= {*ALONG, "y", "x"} or part.dtype.kind not in "fiu"
            for part in (data.u, data.v)
        ):
            raise LumipivError("this is not a planar result: that has numbers u and v on y and x, and may have t and z")
        self.data, self._wanted, self._origin = data, bool(inferred), origin
        self.along = [name for name in ALONG if name in data.u.dims]
        self.dims = *self.along, "y", "x"
        self.shape = data.sizes["y"], data.sizes["x"]
        self.fields = math.prod(data.sizes[name] for name in self.along)
        if not self.fields * math.prod(self.shape):
            raise LumipivError("the selection is empty. x and y ascend, so a slice runs from the lesser to the greater")
        self._slowest = next((name for name in self.along if data.sizes[name] > 1), "")
        self.instants = data.sizes[self._slowest] if self._slowest else 1
        self.unit = str(data.u.attrs.get("units", "px/frame"))
        self.count, self._inferred, self._left_out = np.zeros(self.shape, np.int64), np.zeros(self.shape), 0

    def need_series(self, what: str) -> None:
        if self.fields < 2:
            raise LumipivError(f"{what} a series of at least two fields, and this is only one")

    def chunks(self, names: tuple[str, ...] = ("u", "v"), instants: range | None = None) -> Iterator[Chunk]:
        span = range(self.instants) if instants is None else instants
        most = max(1, CHUNK_VECTORS * self.instants // (self.fields * math.prod(self.shape)))
        for start in span[::most]:
            yield self._chunk({*names, "u", "v"}, slice(start, min(start + most, span.stop)))

    def _chunk(self, names: set[str], instants: slice) -> Chunk:
        values = {name: self._read(name, instants) for name in names}
        used = np.isfinite(values["u"]) & np.isfinite(values["v"])
        inferred = np.zeros(used.shape, bool)
        if "status" in self.data:
            status = self._read("status", instants)
            inferred = used & (status == Status.INFERRED)
            used &= (status == Status.MEASURED) | (inferred & self._wanted)
            self._left_out += int(np.count_nonzero(inferred & ~used))
        elif "inferred_share" in self.data:  # statistics, for which they were asked for already
            inferred = self._read("inferred_share", instants)
        inferred = np.where(used, inferred, 0)
        self.count += used.sum(0)
        self._inferred += inferred.sum(0)
        return Chunk({name: np.where(used, one, np.nan) for name, one in values.items()}, used, inferred)

    def _read(self, name: str, instants: slice) -> np.ndarray:
        if set(self.data[name].dims) != set(self.dims):
            raise LumipivError(f"{name} must lie on the same dimensions as u: {', '.join(self.dims)}")
        try:
            part = self.data[name].variable.isel({self._slowest: instants}, missing_dims="ignore").compute()
        except OSError as error:
            raise LumipivError(printable(f"{self._origin} is damaged ({error})")) from error
        return part.transpose(*self.dims).values.reshape(-1, *self.shape)

    def check_some_used(self) -> None:
        if self.count.any():
            return
        if self._left_out:
            raise LumipivError(
                "no vector here was measured: a model inferred them. To use them all the same, "
                "pass --inferred (inferred=True)"
            )
        raise LumipivError("there are no vectors here: every one is masked, hidden or failed")

    def places(self) -> dict[str, Any]:
        """The variables on (y, x) that say what went in."""
        with np.errstate(invalid="ignore"):
            share = (self._inferred / self.count).astype(np.float32)
        return {
            "count": (("y", "x"), self.count, {"long_name": "vectors that went in", "units": "1"}),
            "inferred_share": (("y", "x"), share, INFERRED_SHARE),
        }

    def axes(self) -> dict[str, Any]:
        return {name: (name, self.data[name].values, self.data[name].attrs) for name in "yx"}

    def labels(self) -> dict[str, Any]:
        """The coordinates that tell the fields apart."""
        return {name: (name, self.data[name].values, self.data[name].attrs) for name in self.along if name in self.data}

    def attrs(self, title: str, share: float | None = None, **settings: Any) -> dict[str, Any]:
        """`share` is of what went in that was inferred, where not all that was read did."""
        share = float(self._inferred.sum() / self.count.sum()) if share is None else share
        attrs = {name: self.data.attrs[name] for name in _KEPT if name in self.data.attrs} | provenance()
        attrs |= {"title": title, "settings": json.dumps({"inferred": self._wanted} | settings), "input": self._origin}
        attrs |= {"input_settings": self.data.attrs.get("settings", "{}"), "fields": self.fields}
        attrs |= {"inferred_overall": share, "inferred_left_out": self._left_out}
        return attrs | ({"comment": _CAUTION} if share else {})


INFERRED_SHARE = {"long_name": "share of the vectors that went in that a model inferred", "units": "1"}


@contextmanager
def ensemble_of(source: Source, inferred: bool) -> Iterator[Ensemble]:
    with open_result(source) if is_path(source) else nullcontext(source) as data:
        if not isinstance(data, xr.Dataset):
            raise LumipivError(f"give a result or its file, not a {type(data).__name__}")
        yield Ensemble(data, inferred, printable(absolute(source)) if is_path(source) else "Dataset")


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not least <= value <= most:
        raise LumipivError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return int(value)


def two_numbers(name: str, value: Any, meaning: str) -> np.ndarray:
    try:
        numbers = np.array(value, float)
    except (TypeError, ValueError):
        numbers = np.zeros(0)
    if numbers.shape != (2,) or not np.isfinite(numbers).all():
        raise LumipivError(f"{name} is two numbers, {meaning}, not {value!r}")
    return numbers
