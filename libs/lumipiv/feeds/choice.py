"""Decides whether a source is replayed, watched or received."""

import glob
import logging
import math
import os
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lumipiv import units
from lumipiv.errors import LumipivError
from lumipiv.feeds.camera import follow
from lumipiv.feeds.feed import Feed, Take
from lumipiv.feeds.folder import Folder
from lumipiv.feeds.landing import Stamp, stamp_of
from lumipiv.feeds.listing import is_frame
from lumipiv.feeds.replay import replay
from lumipiv.feeds.rtsp import Rtsp, is_address, without_secrets
from lumipiv.io.masks import Exclusion
from lumipiv.io.sources import absolute, is_path
from lumipiv.job import Job
from lumipiv.options import check_options
from lumipiv.wording import counted, printable

log = logging.getLogger(__name__)

FRESH = 60.0  # seconds since a folder changed, within which it may still be growing
GLANCE = 1.0  # seconds to wait and see


def default_name(source: Any) -> str:
    first = source[0] if isinstance(source, list | tuple) and source else source
    if is_address(first):
        return without_secrets(first)[:200]
    if not is_path(first):
        return ""
    path = absolute(first)
    return printable((path if first is source and path.exists() else path.parent).name)[:200]


def open_feed(
    source: Any,
    given: Mapping[str, Any],
    stop: threading.Event,
    *,
    live: bool,
    watch: bool | None,
    idle: str | None,
    speed: float | str | None,
    loop: bool,
) -> Feed:
    """Waits for a camera's first frames. The feed ends once `stop` is set."""
    options, seconds, factor = check_options(given), _seconds(idle), _factor(speed)
    place = _folder_and_pattern(source)
    for_replay = "speed" if speed is not None else "loop" if loop else "range" if options.range else ""
    if is_address(source) or watch or idle:
        if for_replay or watch is False:
            raise LumipivError(f"{for_replay or 'no-watch'} is for a recording, not for frames that are still coming")
        if is_address(source):
            return follow(Rtsp(source, stop, idle=seconds, live=live, has_dt=bool(options.dt)), given, live=live)
        if place is None:
            raise LumipivError("watch and idle take one folder that exists, or a quoted pattern like 'run1/cam2_*.tif'")
    elif place is None or for_replay or watch is False:
        return replay(Job(source, options), stop, speed=factor, loop=loop, live=live)
    elif not _is_growing(*place):
        names = _frames_in(*place)
        feed = replay(Job(source, options), stop, speed=factor, loop=loop, live=live)
        feed.takes = _then_check(feed.takes, names, *place)
        return feed
    masks = [Exclusion(name, given[name]) for name in ("mask", "hidden") if given.get(name) is not None]
    ignore = {file for mask in masks for file in mask.files}
    folder = Folder(*place, ignore, stop, idle=seconds, live=live)
    return replace(follow(folder, given, live=live), newest=None if live else folder.newest)


def _seconds(idle: str | None) -> float:
    try:
        return math.inf if idle is None else units.seconds(str(idle))
    except LumipivError as error:
        raise LumipivError(f"idle: {error}") from None


def _factor(speed: float | str | None) -> float:
    try:
        factor = 1 if speed is None else math.inf if speed == "max" else units.number(str(speed).removesuffix("x"))
    except LumipivError:
        factor = 0
    if factor <= 0:
        raise LumipivError(f"speed: give a factor above zero, such as 0.01 or 2, or max, not {speed!r}")
    return factor


def _folder_and_pattern(source: Any) -> tuple[Path, str] | None:
    if not is_path(source) or is_address(source) or not os.fspath(source):
        return None
    path = absolute(source)
    if path.is_dir():
        return path, "*"
    return (
        (path.parent, path.name) if glob.has_magic(path.name) and path.parent.is_dir() and not path.exists() else None
    )


def _frames_in(folder: Path, pattern: str) -> set[str]:
    return {name for name in os.listdir(folder) if is_frame(name, pattern)}  # noqa: PTH208


def _is_growing(folder: Path, pattern: str) -> bool:
    def look() -> dict[str, Stamp]:
        return {name: stamp_of(folder / name) for name in _frames_in(folder, pattern)}

    if not (before := look()):
        return all(entry.name[0] == "." for entry in folder.iterdir())  # other contents suggest the wrong folder
    if max((stamp or (0, 0))[1] for stamp in before.values()) / 1e9 < time.time() - FRESH:
        return False
    time.sleep(GLANCE)
    return look() != before


def _then_check(takes: Iterator[Take], names: set[str], folder: Path, pattern: str) -> Iterator[Take]:
    """A slow camera may have written nothing during the glance."""
    yield from takes
    if added := _frames_in(folder, pattern) - names:
        raise LumipivError(
            f"{counted(len(added), 'image')} came after the replay began, and went unmeasured. "
            "Pass --watch (watch=True) to follow a folder as it grows"
        )
