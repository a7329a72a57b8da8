"""Results as CF NetCDF-4 files, written whole or one pair at a time."""

import errno
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.io.output import check_output, drafting
from lumipiv.io.sources import absolute
from lumipiv.results import DTYPES, FORMAT_VERSION, VECTOR_BYTES, Field, Grid, Variable, provenance
from lumipiv.wording import printable

if TYPE_CHECKING:
    import xarray as xr

SUFFIXES = (".nc", ".nc4")
LONGEST_AXIS = 50_000_000


def save(result: "xr.Dataset", path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Writes a result, or any part of one, as NetCDF. The file appears whole or not at all."""
    import xarray as xr

    if not isinstance(result, xr.Dataset):
        raise LumipivError(f"save takes a result and then a path, not a {type(result).__name__}")
    target = check_output(path, SUFFIXES, overwrite=overwrite)
    result = result.drop_encoding().assign_attrs(provenance() | result.attrs)
    encoding = {name: {"_FillValue": None} for name in result.indexes}  # CF allows no gaps in an axis
    with drafting(target, overwrite=overwrite) as draft:
        try_size(draft, result.nbytes)
        result.to_netcdf(draft, engine="h5netcdf", encoding=encoding)


def open_result(name: Any) -> "xr.Dataset":
    """A stored result, whose values are read when they are used."""
    import xarray as xr

    path = absolute(name)
    if not path.is_file():
        raise LumipivError(
            printable(f"{path} is a folder, not a result" if path.is_dir() else f"{path} does not exist")
        )
    try:
        result = xr.open_dataset(path, engine="h5netcdf", decode_timedelta=False, cache=False)
    except (OSError, ValueError, KeyError) as error:
        raise LumipivError(printable(f"{path} is not a result of lumipiv measure, or is damaged ({error})")) from error
    if result.attrs.get("format_version", 0) > FORMAT_VERSION:
        result.close()
        raise LumipivError(printable(f"{path} was written by a newer lumipiv. Upgrade to read it"))
    return result


def open_untrusted(file: Any) -> "xr.Dataset":
    """Someone else's NetCDF-4 file, which must not lead HDF5 to any other, nor claim vast axes."""
    import h5py
    import xarray as xr

    def check(name: str, link: Any) -> None:
        item = root[name] if isinstance(link, h5py.HardLink) else None
        is_array = isinstance(item, h5py.Dataset)
        if item is None or (is_array and (item.external or item.is_virtual)):
            raise LumipivError(f"{name[:80]} is not stored in the file itself")
        if is_array and item.ndim == 1 and item.size > LONGEST_AXIS:
            raise LumipivError(f"{name[:80]} has more than {LONGEST_AXIS:,} values")

    try:
        with h5py.File(file, "r") as root:
            links: dict[str, Any] = {}
            root.visititems_links(links.__setitem__)
            for name, link in links.items():
                check(name, link)
        return xr.open_dataset(file, engine="h5netcdf", decode_timedelta=False, cache=False)
    except (OSError, ValueError, KeyError) as error:
        raise LumipivError(printable(f"the flow is not a sound NetCDF-4 file: {error}")) from error


class Described(Protocol):
    """A result, but for its fields: a recording's `Layout`, or a stream's once it has ended."""

    grid: Grid
    attrs: dict[str, Any]

    @property
    def dims(self) -> tuple[str, ...]: ...

    @property
    def shape(self) -> tuple[int, ...]: ...

    def labels(self, failures: Sequence[str]) -> dict[str, Variable]: ...


class ResultWriter:
    """A result on disk that is filled in one pair at a time.

    HDF5 lays the file out, with every variable in one block. The values then go in by plain writes, which
    release the GIL and fail cleanly on a full disk.
    """

    def __init__(self, path: Path, layout: Described) -> None:
        import h5netcdf
        import h5py

        self._path, self._layout = path, layout
        coordinates = layout.grid.axes() | layout.labels([""] * layout.shape[0])
        labels = " ".join(name for name in coordinates if name not in layout.dims)
        try_size(path, int(np.prod(layout.shape)) * VECTOR_BYTES)
        with h5netcdf.File(path, "w") as file:
            file.dimensions = dict(zip(layout.dims, layout.shape, strict=True))
            file.attrs.update(layout.attrs)
            add_variables(file, {name: variable for name, variable in coordinates.items() if name != "failure"})
            for name, attrs in layout.grid.variables().items():
                gap = None if name == "status" else np.float32("nan")
                variable = file.create_variable(name, layout.dims, DTYPES[name], fillvalue=gap, fill_time="never")
                variable.attrs.update(attrs | {"coordinates": labels})
        with h5py.File(path, "r+") as file:
            for name in DTYPES:
                file[name][(0,) * len(layout.dims)] = 0  # the first write sets the block's place
            self._offsets = {name: file[name].id.get_offset() for name in DTYPES}
        self._file = path.open("r+b")

    def write(self, index: int, field: Field) -> None:
        for name, offset in self._offsets.items():
            values: np.ndarray = np.ascontiguousarray(field[name], DTYPES[name])
            self._file.seek(offset + index * values.nbytes)
            self._file.write(values.data)
        self._file.flush()

    def read(self, index: int, earlier: BinaryIO | None = None) -> Field:
        """A pair as it was written, here or in an earlier draft of the same layout. What is missing reads as zeros."""
        file = earlier or self._file
        field: Field = {}
        for name, offset in self._offsets.items():
            field[name] = np.zeros(self._layout.grid.shape, DTYPES[name])
            file.seek(offset + index * field[name].nbytes)
            file.readinto(field[name].data)  # type: ignore[attr-defined]
        return field

    def finish(self, failures: list[str]) -> None:
        import h5netcdf

        self.close()
        if "t" in self._layout.dims:
            with h5netcdf.File(self._path, "r+") as file:
                add_variables(file, {"failure": self._layout.labels(failures)["failure"]})

    def close(self) -> None:
        self._file.close()


def try_size(path: Path, size: int) -> None:
    """Meets a full disk, or FAT's limit of 4 GB a file, here: HDF5 does not recover from either."""
    size += 2**16  # for the headers
    if size > shutil.disk_usage(path.parent).free:
        raise OSError(errno.ENOSPC, "no room")
    with path.open("wb") as file:
        file.truncate(size)


def add_variables(file: Any, variables: Mapping[str, Variable]) -> None:
    import h5py

    for name, (dims, values, attrs) in variables.items():
        is_text = values.dtype.kind in "OU"
        variable = file.create_variable(name, dims, h5py.string_dtype() if is_text else values.dtype)
        variable[...] = values.astype(object) if is_text else values
        variable.attrs.update(attrs)
