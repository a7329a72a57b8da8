"""The [[body]] and [[shadow]] tables: squares, circles, polygons and mask images, as outlines on the image."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lumipiv import units
from lumipiv.errors import LumipivError
from lumipiv.io.masks import Exclusion
from lumipiv.io.sources import absolute
from lumipiv.rig import geometry
from lumipiv.rig.camera import FARTHEST, Camera
from lumipiv.rig.tables import Table, choice, pixels, text, within
from lumipiv.rig.tracing import trace
from lumipiv.wording import printable

MOST_SHAPES = 100  # bodies, and as many shadows
MOST_CORNERS = 10_000  # of the bodies' polygons together, and of the shadows'
CIRCLE_CORNERS = 256
_KEYS_OF = {
    "square": ("column", "row", "side", "angle"),
    "circle": ("column", "row", "diameter"),
    "polygon": ("column", "row", "angle"),
    "mask": ("mask",),
}
KEYS = ("shape", "column", "row", "side", "diameter", "angle", "mask")


@dataclass(frozen=True)
class Shape:
    """Places are column, then row."""

    corners: tuple[tuple[float, float], ...]
    centre: tuple[float, float]
    diameter: float | None = None  # of a circle
    lit: bool = False  # a hole in the shadows before it

    @property
    def outline(self) -> np.ndarray:
        return np.array(self.corners)

    def width_across(self, direction: float) -> float:
        return self.diameter or float(f"{np.ptp(geometry.turned(self.outline, -direction)[:, 1]):.12g}")


class Shapes:
    """All the tables called `name`, which is "body" or "shadow". Mask images are found from `folder`."""

    def __init__(
        self, name: str, given: Any, camera: Camera, folder: Path | None, elsewhere: Mapping[str, str]
    ) -> None:
        self.shapes: list[Shape] = []
        self.record: list[dict[str, Any]] = []
        self.files: list[Path] = []
        self._camera, self._folder, self._corners = camera, folder, 0
        self._keys = (*KEYS, "lit") if name == "shadow" else KEYS
        for index, entry in enumerate(given if isinstance(given, list | tuple) else [given], start=1):
            with within(f"{name} {index}"):
                self._add(Table(entry, self._keys, elsewhere))

    def _add(self, table: Table) -> None:
        if len(self.shapes) == MOST_SHAPES:
            raise LumipivError(f"it is over the limit of {MOST_SHAPES}")
        kind = _kind(table)
        lit = table.get("lit", choice(("true", "false"))) == "true"
        if kind == "mask":
            return self._add_traced(table.need("mask", self._path, '"mask.png"'), lit)
        angle, diameter = table.get("angle", units.radians), None
        if kind == "polygon":
            corners = self._polygon(table)
            centre = geometry.centroid(corners)
            if angle:
                corners = centre + geometry.turned(corners - centre, angle)
        else:
            centre = np.array([table.need(axis, _place, "120") for axis in ("column", "row")])
            if kind == "square":
                side = table.need("side", self._camera.size, '"80px"')
                offsets = side / 2 * np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)])
            else:
                diameter = table.need("diameter", self._camera.size, '"80px"')
                around = np.linspace(0, 2 * np.pi, CIRCLE_CORNERS, endpoint=False)
                offsets = diameter / 2 * np.stack([np.cos(around), -np.sin(around)], axis=1)
            corners = centre + geometry.turned(offsets, angle or 0)
        self.shapes.append(Shape(tuple(map(tuple, corners.tolist())), tuple(centre.tolist()), diameter, lit))
        self.record.append({"shape": kind} | table.record)

    def _polygon(self, table: Table) -> np.ndarray:
        axes = [table.values.get(axis) for axis in ("column", "row")]
        columns, rows = (list(places) if _is_list(places) else [] for places in axes)  # type: ignore[arg-type]
        if len(columns) != len(rows) or len(rows) < 3:
            raise LumipivError(
                "a polygon has 3 or more corners, with as many numbers for column as for row, "
                "like column = [10, 90, 50] and row = [20, 20, 70]"
            )
        self._corners += len(rows)
        if self._corners > MOST_CORNERS:
            raise LumipivError(f"the polygons are over the limit of {MOST_CORNERS} corners together")
        for axis, places in ("column", columns), ("row", rows):
            with within(axis):
                table.record[axis] = [_place(text(place)) for place in places]
        corners = np.array([table.record["column"], table.record["row"]]).T
        if crossing := geometry.first_crossing(corners):
            raise LumipivError(
                f"the edges from corners {crossing[0] + 1} and {crossing[1] + 1} cross. "
                "List the corners in order around the outline"
            )
        if abs(geometry.signed_area(corners)) < 0.25:
            raise LumipivError("the polygon encloses next to nothing. Its corners are in pixels, by column and row")
        return corners[(corners != np.roll(corners, -1, axis=0)).any(axis=1)]  # no edge of length zero

    def _path(self, name: str) -> Path:
        if self._folder is None:
            raise LumipivError("a rig on a server names no files. Give the outline as a polygon")
        path = absolute(name if name.startswith("~") else self._folder / name.replace("\\", "/"))
        if not os.path.isfile(path):  # noqa: PTH113 (never raises)
            raise LumipivError(printable(f"there is no file {path}"))
        return path

    def _add_traced(self, path: Path, lit: bool) -> None:
        self.files.append(path)
        mask = Exclusion("mask", path).still(self._camera.shape)
        with within("mask"):
            outlines = trace(mask)
            if not outlines:
                raise LumipivError("it is all black. Paint the shape in white, or any value but zero")
            if len(outlines) + len(self.shapes) > MOST_SHAPES:
                raise LumipivError(f"it has {len(outlines)} pieces and holes, and the limit is {MOST_SHAPES} in all")
            has_holes = "lit" in self._keys  # no stream reaches a hole in a body
            if not has_holes and geometry.signed_area(outlines[0]) > mask.size - 1:
                raise LumipivError("the body surrounds the whole view. Non-zero is solid, so the fluid must be black")
            for corners in outlines:
                hole = geometry.signed_area(corners) < 0
                if has_holes or not hole:
                    holes = {"lit": True} if hole != lit else {}
                    self._add(Table({"column": corners[:, 0], "row": corners[:, 1]} | holes, self._keys))


def _kind(table: Table) -> str:
    """What `shape` says, or else what the other keys leave no doubt of."""
    implied = [kind for kind, key in (("mask", "mask"), ("square", "side"), ("circle", "diameter")) if key in table]
    if _is_list(table.values.get("column")):
        implied.append("polygon")
    kind = implied[0] if implied and "shape" not in table else table.need("shape", choice([*_KEYS_OF]), '"square"')
    for key in table.values:
        if key not in (*_KEYS_OF[kind], "shape", "lit"):
            raise LumipivError(f"a {kind} has no {key}. It takes {', '.join(_KEYS_OF[kind])}")
    return kind


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1


def _place(typed: str) -> float:
    place = pixels(typed)
    if abs(place) > FARTHEST:
        raise LumipivError(f"{typed} is over the limit of {FARTHEST:.0f} px from the view's corner")
    return place
