"""Synthetic samples as a Dataset, or as a folder of TIFF frames beside truth.nc."""

import errno
import math
import os
import re
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.imaging.histogram import MOMENTS
from lumipiv.io.netcdf import add_variables, try_size
from lumipiv.io.output import writing
from lumipiv.io.sources import absolute
from lumipiv.results import Grid, Variable
from lumipiv.wording import printable

if TYPE_CHECKING:
    import xarray as xr

TRUTH = "truth.nc"
Batch = dict[str, np.ndarray]
Layout = Mapping[str, tuple[tuple[int, ...], Any]]  # the shape and type of each array in one sample
_OURS = re.compile(r"truth\.nc|sequence_\d+|(pair|frame|image)_\d+(_[ab])?\.tif")
_OTHERS = {
    "frames": (("image", "row", "column"), "grey value"),
    "hidden": (("y", "x"), "1 where the fluid is in shadow"),
    "snapshot": ((), "index along the flow's t"),
    "plane": ((), "index along the flow's z"),
    "moments_before": (("moment",), "of the lit pixels, before their histogram was matched"),
    "moments": (("moment",), "of the lit pixels"),
}


class Album:
    """Samples, laid out like `measure`'s result: pairs lie along `t`, and so do the steps of a sequence."""

    def __init__(
        self, layout: Layout, indices: range, grid: Grid, times: Variable | None, attrs: dict[str, Any]
    ) -> None:
        """`times` are those of a sequence's steps."""
        self._layout, self._count, self._attrs = layout, len(indices), attrs
        self._leading = () if len(indices) == 1 else ("sample",) if times else ("t",)
        index = np.arange(indices.start, indices.stop).reshape([-1] * len(self._leading))
        self._coordinates = grid.axes() | {"index": Variable(self._leading, index, {"long_name": "of the sample"})}
        if times or self._leading:
            pairs = Variable(("t",), np.arange(len(indices), dtype=float), {"long_name": "sample", "units": "pair"})
            self._coordinates["t"] = times or pairs
        if "moments" in layout:
            self._coordinates["moment"] = Variable(("moment",), np.array(MOMENTS, object), {})
        self._variables = {
            name: (dims, {"long_name": what}) for name, (dims, what) in _OTHERS.items() if name in layout
        }
        for name, way in zip("uvw", ("along x, to the right", "along y, upward", "toward the camera"), strict=True):
            described = {"long_name": f"true velocity {way}", "units": grid.speed_unit}
            self._variables[name] = ("t", "y", "x") if times else ("y", "x"), described

    def dataset(self, batch: Batch) -> "xr.Dataset":
        import xarray as xr

        variables = {
            name: (self._leading + dims, batch[name] if self._leading else batch[name][0], attrs)
            for name, (dims, attrs) in self._variables.items()
        }
        return xr.Dataset(variables, {name: tuple(one) for name, one in self._coordinates.items()}, self._attrs)

    def write(self, folder: Path, batches: Iterable[Batch]) -> None:
        import h5netcdf

        sizes = {name: math.prod(shape) * np.dtype(dtype).itemsize for name, (shape, dtype) in self._layout.items()}
        headers = 4096 * self._layout["frames"][0][0]
        if self._count * (sum(sizes.values()) + headers) > shutil.disk_usage(folder).free:
            raise OSError(errno.ENOSPC, "no room")
        try_size(folder / TRUTH, self._count * (sum(sizes.values()) - sizes["frames"]))
        with h5netcdf.File(folder / TRUTH, "w") as file:
            file.attrs.update(self._attrs)
            file.dimensions = {one.dims[0]: len(one.values) for one in self._coordinates.values() if one.dims}
            add_variables(file, self._coordinates)
            for name, (dims, attrs) in self._variables.items():
                if name != "frames":
                    variable = file.create_variable(name, self._leading + dims, self._layout[name][1])
                    variable.attrs.update(attrs | {"coordinates": "index"})
            done = 0
            for batch in batches:
                frames = batch["frames"]
                for name in batch.keys() - {"frames"}:
                    place = slice(done, done + len(frames)) if self._leading else ...
                    file[name][place] = batch[name] if self._leading else batch[name][0]
                for number, images in enumerate(frames, done):
                    self._write_images(folder, int(self._coordinates["index"].values.flat[number]), images)
                done += len(frames)

    def _write_images(self, folder: Path, number: int, images: np.ndarray) -> None:
        import tifffile

        if len(images) > 2:
            folder = folder / f"sequence_{number:06}" if self._leading else folder
            folder.mkdir(exist_ok=True)
            names = [f"frame_{frame:06}" for frame in range(len(images))]
        else:
            names = [f"pair_{number:06}_{pulse}" for pulse in "ab"] if len(images) == 2 else [f"image_{number:06}"]
        for name, image in zip(names, images, strict=True):
            tifffile.imwrite(folder / f"{name}.tif", image)


def check_folder(name: Any, *, overwrite: bool, inputs: Collection[Path] = ()) -> Path:
    """Only a folder that holds nothing but earlier samples is ever replaced."""
    folder = absolute(name).resolve()
    with writing(folder):
        if folder.exists() and not folder.is_dir():
            raise LumipivError(printable(f"{folder} is a file, and the output is a folder"))
        if folder == Path.cwd():
            raise LumipivError("the output is a new folder, so it cannot be the working one. Name a folder in it")
        if any(file.resolve().is_relative_to(folder) for file in inputs):
            raise LumipivError(printable(f"{folder} holds one of the inputs, and is never replaced"))
        if folder.exists() and any(folder.iterdir()):
            stray = next((entry for entry in folder.rglob("*") if not _OURS.fullmatch(entry.name)), None)
            if stray or not (folder / TRUTH).exists():
                what = stray.name if stray else f"no {TRUTH}"
                raise LumipivError(printable(f"{folder} holds {what}, so it is never replaced. Choose another name"))
            if not overwrite:
                raise LumipivError(
                    printable(f"{folder} already exists. Choose another name, or pass --overwrite (overwrite=True)")
                )
    return folder


@contextmanager
def drafting_folder(folder: Path, *, overwrite: bool) -> Iterator[Path]:
    """A hidden folder to fill, which becomes `folder` if all goes well."""
    draft, old = (folder.with_name(f".lumipiv-{secrets.token_hex(6)}.{kind}") for kind in ("draft", "old"))
    with writing(folder):
        try:
            draft.mkdir(parents=True)
            yield draft
            for parent, _, names in os.walk(draft):
                for name in names:
                    with Path(parent, name).open("r+b") as file:
                        os.fsync(file.fileno())
            if check_folder(folder, overwrite=overwrite).exists():
                folder.rename(old)
            draft.rename(folder)
        finally:
            if old.exists() and not folder.exists():
                old.rename(folder)
            for leftover in draft, old:
                shutil.rmtree(leftover, ignore_errors=True)
