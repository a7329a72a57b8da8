"""From a TOML file or a mapping to a `Rig`."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lumipiv.errors import LumipivError
from lumipiv.io.sources import absolute, is_path
from lumipiv.rig import camera, shapes, stream
from lumipiv.rig.rig import Rig
from lumipiv.rig.tables import Table, within
from lumipiv.wording import one_line, printable

LARGEST_FILE = 2**20
_TABLES = ("camera", "stream", "body", "shadow")
_HOMES = {
    key: heading
    for heading, keys in (("[camera]", camera.KEYS), ("[stream]", stream.KEYS), ("[[body]]", shapes.KEYS))
    for key in keys
}


def read_rig(source: str | os.PathLike[str] | Mapping[str, Any] | Rig) -> Rig:
    """A rig from its TOML file, or from the same tables as a mapping, such as `Rig.record` returns.

    Mask images are found from the file's folder, or for a mapping from the working folder.
    """
    if isinstance(source, Rig):
        return source
    if isinstance(source, Mapping):
        return _assemble(source, None, Path())
    if not is_path(source):
        raise LumipivError(f"a rig is a TOML file or a mapping, not a {type(source).__name__}")
    with within(one_line(printable(os.fsdecode(source)))):
        try:
            path = absolute(source)
            return _assemble(_parse(path), path, path.parent)
        except OSError as error:
            raise LumipivError(f"cannot read it: {error.strerror}") from None


def read_record(tables: Mapping[str, Any]) -> Rig:
    """A rig from someone else, who may name none of this machine's files."""
    return _assemble(tables, None, None)


def _parse(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(LARGEST_FILE + 1).replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page
    except UnicodeDecodeError:
        raise LumipivError("it is not UTF-8 text. Save it as UTF-8") from None
    if len(text) > LARGEST_FILE:
        raise LumipivError(f"it is over the limit of {LARGEST_FILE >> 20} MB for a rig")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        found = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(found[1]) - 1].strip()[:80] if found else ""
        raise LumipivError(one_line(f"it is not valid TOML: {error}{line and ': '}{line}{_advice(line)}")) from None


def _advice(line: str) -> str:
    if re.match(r"\[(body|shadow)\]", line):
        return ". Start each of several with double brackets, like [[body]]"
    if re.match(r"\w+\s*=\s*-?\d+,\d", line):
        return ". Numbers take a decimal point, and no separators"
    if re.match(r"\w+\s*=\s*[^\s\"'\[]", line):
        return '. Words, and numbers with a unit, go in straight quotes, like side = "3mm"'
    return ". Write a file's path with /, or in single quotes" if "\\" in line else ""


def _assemble(given: Mapping[str, Any], path: Path | None, folder: Path | None) -> Rig:
    tables = Table(given, _TABLES, _HOMES).values
    if not tables:
        raise LumipivError("it is empty. A rig has a [camera], a [stream] and at least one [[body]]")
    with within("camera"):
        camera_table = Table(tables.get("camera", {}), camera.KEYS, _HOMES)
        view = camera.read_camera(camera_table)
    bodies, shadows = (shapes.Shapes(name, tables.get(name, []), view, folder, _HOMES) for name in ("body", "shadow"))
    if not bodies.shapes:
        raise LumipivError("there is no body. Add a [[body]] table with its shape, column, row and size")
    with within("stream"):
        stream_table = Table(tables.get("stream", {}), stream.KEYS, _HOMES)
        flow = stream.read_stream(stream_table, view, bodies.shapes[0])
    return Rig(
        **vars(view),
        **vars(flow),
        bodies=tuple(bodies.shapes),
        shadows=tuple(shadows.shapes),
        description=dict(
            zip(_TABLES, (camera_table.record, stream_table.record, bodies.record, shadows.record), strict=True)
        ),
        files=(*([path] if path else []), *bodies.files, *shadows.files),
    )
