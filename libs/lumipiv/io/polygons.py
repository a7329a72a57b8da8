"""Polygons on an image, by `column` and `row`: from Python, JSON or a table, to pixels."""

import csv
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.units import number

SUFFIXES = (".json", ".csv", ".tsv", ".txt")
LARGEST_FILE = 16 * 2**20
MOST_CORNERS = 100_000
FORM = '{"column": [10, 90, 50], "row": [20, 20, 70]}'
_COMMENT = re.compile(r"\s*#(\s|\D*$)")  # but not a spreadsheet's #DIV/0!
_HEADINGS = {
    **dict.fromkeys(("column", "columns", "col"), "column"),
    **dict.fromkeys(("row", "rows"), "row"),
    **dict.fromkeys(("polygon", "polygons", "name", "shape", "body"), "polygon"),
}


def are_polygons(value: Any) -> bool:
    return isinstance(value, Mapping) or (
        isinstance(value, list | tuple) and len(value) > 0 and all(isinstance(item, Mapping) for item in value)
    )


def from_mappings(value: Any) -> list[np.ndarray]:
    """Each polygon as (corners, 2), column then row, from one mapping or a list of them."""
    if not are_polygons(value):
        raise LumipivError(f"a polygon names its axes, like {FORM}, and several go in a list")
    polygons = []
    for polygon in [value] if isinstance(value, Mapping) else value:
        axes = {_heading(str(key)): places for key, places in polygon.items()}
        try:
            polygons.append(np.array([axes["column"], axes["row"]], float).T)
        except (KeyError, TypeError, ValueError, OverflowError):
            raise LumipivError(f"a polygon has as many numbers for column as for row, like {FORM}") from None
    return _checked(polygons)


def from_file(path: Path) -> list[np.ndarray]:
    if path.stat().st_size > LARGEST_FILE:
        raise LumipivError(f"it is over the limit of {LARGEST_FILE >> 20} MB for polygons")
    if path.suffix.lower() != ".json":
        return _checked(_from_table(path.read_text("utf-8-sig", errors="replace").splitlines()))
    try:
        parsed = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise LumipivError(f"it is not valid JSON: {error}") from None
    return from_mappings(parsed)


def _heading(text: str) -> str | None:
    """What a heading names, whatever its case and with or without "(px)"."""
    return _HEADINGS.get(re.sub(r"[\s_]*[(\[]?(px|pixels?)[)\]]?$", "", text.strip(" \t#'\"").lower()))


def _cells(line: str, separator: str) -> list[str]:
    try:
        cells = next(
            csv.reader(
                [line.expandtabs().strip() if separator == " " else line], delimiter=separator, skipinitialspace=True
            )
        )
    except csv.Error as error:
        raise LumipivError(f"it is not a table: {error}") from None
    return [cell.strip() for cell in cells]


def _find_header(lines: Sequence[str]) -> tuple[int, str, list[str | None]]:
    for index, line in enumerate(lines[:100]):
        for separator in ",;\t| ":
            headings = [_heading(cell) for cell in _cells(line.lstrip("# "), separator)]
            if headings.count("column") == headings.count("row") == 1 and (separator != " " or len(headings) <= 3):
                return index, separator, headings
    raise LumipivError(
        "no line holds the headings column and row (and polygon, if there are several). "
        "They say which number is which, since x and y run other ways in a result. The file must be UTF-8 text"
    )


def _from_table(lines: Sequence[str]) -> list[np.ndarray]:
    header, separator, headings = _find_header(lines)
    polygons: dict[str, list[list[float]]] = defaultdict(list)
    blocks, label = [0], ""
    texts: list[str] = []
    for place, line in enumerate(lines[header + 1 :], start=header + 2):
        cells = _cells(unicodedata.normalize("NFKC", line), separator)
        if _COMMENT.match(line) or {cell.strip("([-])").lower() for cell in cells} - {""} in ({"px"}, {"pixels"}):
            continue
        if not any(cells) or [_heading(cell) for cell in cells] == headings:
            blocks.append(0)
            continue
        if any(cells[len(headings) :]):
            raise LumipivError(f"line {place} has more values than headings. With decimal commas, separate values by ;")
        row = dict(zip(headings, cells, strict=False))
        texts += [row.get(axis, "") for axis in ("column", "row")]
        try:
            corner = [number(text) for text in texts[-2:]]
        except LumipivError as error:
            raise LumipivError(f"line {place}: {error}") from None
        label = row.get("polygon", "").casefold() or label  # spreadsheets name a group on its first line only
        polygons[label].append(corner)
        blocks[-1] += 1
    grouped = next((text for text in texts if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text)), None)
    if grouped and any("," in text for text in texts):
        raise LumipivError(f"{grouped} is ambiguous beside decimal commas. Write numbers without thousands separators")
    sizes = [size for size in blocks if size]
    if "polygon" not in headings and len(sizes) > 1 and min(sizes) >= 3:
        raise LumipivError(
            "its empty lines may or may not part several polygons. "
            "Remove them, or add a heading polygon with a name for each"
        )
    for label, corners in polygons.items():
        if label and len(corners) < 3:
            raise LumipivError(f"the polygon named {label!r} has {len(corners)} of the 3 corners that it needs")
    return [np.array(corners) for corners in polygons.values()]


def _checked(polygons: list[np.ndarray]) -> list[np.ndarray]:
    if not polygons or any(corners.ndim != 2 or len(corners) < 3 for corners in polygons):
        raise LumipivError("a polygon needs at least 3 corners")
    if sum(map(len, polygons)) > MOST_CORNERS:
        raise LumipivError(f"the polygons are over the limit of {MOST_CORNERS} corners")
    if not all((abs(corners) < 1e9).all() for corners in polygons):
        raise LumipivError("a polygon's corners must be finite numbers of pixels")
    return polygons


def fill(polygons: Sequence[np.ndarray], shape: tuple[int, int]) -> np.ndarray:
    """True at each pixel whose centre is inside a polygon or on its edge."""
    covered = np.zeros(shape, bool)
    for index, corners in enumerate(polygons):
        if not paint(covered, corners, True):
            raise LumipivError(
                f"polygon {index + 1} covers no pixel of the frames. Its corners are in pixels, by column and row"
            )
    return covered


def paint(canvas: np.ndarray, corners: np.ndarray, value: bool) -> bool:
    """Sets the pixels that one polygon covers, and says whether there are any."""
    left, top = np.floor(corners.min(axis=0)).clip(0, canvas.shape[::-1]).astype(int)
    right, bottom = (np.ceil(corners.max(axis=0)) + 1).clip(0, canvas.shape[::-1]).astype(int)
    inside = np.zeros((bottom - top, right - left), bool)
    for nudge in (1, 2), (-1, 2), (1, -2), (-1, -2):  # so that every edge counts as inside
        inside |= _interior(corners - (left, top) + 1e-6 * np.array(nudge), inside.shape)
    canvas[top:bottom, left:right][inside] = value
    return bool(inside.any())


def _interior(corners: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The even-odd rule: each edge switches every pixel to its right."""
    switches = np.zeros((shape[0], shape[1] + 1), bool)
    for (column, row), (next_column, next_row) in zip(corners, np.roll(corners, -1, axis=0), strict=True):
        rows = np.arange(*np.ceil(sorted((row, next_row))).clip(0, shape[0]).astype(int))
        if len(rows):
            crossings = column + (rows - row) * (next_column - column) / (next_row - row)
            switches[rows, np.ceil(crossings).clip(0, shape[1]).astype(int)] ^= True
    return np.logical_xor.accumulate(switches, axis=1)[:, :-1]
