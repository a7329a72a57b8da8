"""Turns whatever names a recording (folders, globs, files, arrays) into frames in the order of time."""

import glob
import logging
import os
import re
import statistics
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from natsort import natsorted

from lumipiv.errors import LumipivError
from lumipiv.io import images
from lumipiv.io.frames import ArrayFrames, FileFrames, Frames, common_folder
from lumipiv.io.names import Family, families
from lumipiv.io.video import VideoFrames
from lumipiv.wording import counted, listed, printable

log = logging.getLogger(__name__)

BACKGROUND_FRAMES = 16
_READABLE = "TIFF, PNG, BMP or JPEG"
_NOT_PARTICLES = re.compile(r"mask|hidden|calib|target|board|background|thumb|preview|(?<![a-z])(cal|bg|dark)(?![a-z])")


class Pair(NamedTuple):
    first: int  # indices of its frames
    second: int
    tick: int  # when it was taken: in frames if they are consecutive, else in pairs


@dataclass(frozen=True)
class Source:
    frames: Frames
    ticks: Sequence[int]  # each frame's place in the numbering, so that gaps show
    pairs: list[Pair] | None = None  # where names or layout settle them
    paired_by: str = ""
    growing: bool = False  # whether these are only the first of the frames


def is_path(value: Any) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def evenly(indices: Sequence[int], most: int) -> list[int]:
    """Up to `most` of them, spread from the first to the last."""
    count = min(len(indices), most)
    return [indices[place * (len(indices) - 1) // max(count - 1, 1)] for place in range(count)]


def absolute(name: Any) -> Path:
    """Symbolic links are kept, since it is their names that say how frames pair."""
    path = Path(os.fsdecode(name))
    path = path if os.path.lexists(path) else Path(os.path.expanduser(path))  # noqa: PTH111 (never raises)
    return path.parent.resolve() / path.name if path.name not in ("", "..") else path.resolve()


def find_source(source: Any, ignore: Collection[Path] = ()) -> Source:
    """`ignore` holds files that are known to be something else, such as masks."""
    if isinstance(source, Source):
        return source
    shape: tuple[int, ...] = tuple(getattr(source, "shape", ()))
    if is_path(source):
        return _from_files([source], ignore)
    if isinstance(source, Iterator | set):
        source = list(source)
    if isinstance(source, list | tuple):
        if not source:
            raise LumipivError("no frames were given")
        if all(map(is_path, source)):
            return _from_files(source, ignore)
        if all(np.ndim(frame) in (2, 3) for frame in source):
            return Source(ArrayFrames(source), range(len(source)))
    elif len(shape) in (3, 4):
        if len(shape) == 4 and shape[1] == 2:
            pairs = [Pair(2 * index, 2 * index + 1, index) for index in range(shape[0])]
            return Source(ArrayFrames(source, in_pairs=True), range(2 * shape[0]), pairs, "the array's second axis")
        if shape[2] > 4:
            return Source(ArrayFrames(source), range(shape[0]))
    given = f"an array of shape {shape}" if shape else f"this {type(source).__name__}"
    raise LumipivError(f"a recording is a path, paths, two (H, W) arrays or a (frames, H, W) array, not {given}")


def image_files(names: Iterable[Any]) -> list[Path]:
    """The images that these folders, globs and files stand for, each once."""
    found: list[Path] = []
    for name in names:
        if not os.fspath(name):
            raise LumipivError("the name of a file or folder is empty")
        try:
            found += _expand(name)
        except OSError as error:
            raise LumipivError(printable(f"cannot read {os.fsdecode(name)}: {error.strerror}")) from error
    return list(dict.fromkeys(found))


def _expand(name: Any) -> list[Path]:
    path, shown = absolute(name), printable(os.fsdecode(name))
    if re.match(r"[a-zA-Z]{2,}://", shown):  # not repeated, since it may hold a password
        raise LumipivError(
            "an address is not a recording. lumipiv stream takes one that starts with rtsp://, by itself"
        )
    if path.is_file():  # before globbing: a real name may hold [ or *
        return [path]
    if path.is_dir():
        entries = list(path.iterdir())
    else:
        # The part of the pattern that exists is taken as it is.
        root = next(parent for parent in path.parents if parent.is_dir())
        matches = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207 (skips dot folders)
        entries = [root / match for match in matches]
        if not entries:
            raise LumipivError(f"nothing matches {shown}" if glob.has_magic(shown) else f"{shown} does not exist")
    files = [entry for entry in entries if images.format_of(entry) and entry.name[0] != "." and not entry.is_dir()]
    if not files:
        folders = natsorted(entry.name for entry in entries if entry.is_dir() and entry.name[0] != ".")
        hint = f". Name one of its folders: {listed(folders)}" if folders else ""
        if videos := natsorted(entry.name for entry in entries if images.is_video(entry)):
            hint = f". Name one of its videos: {listed(videos)}"
        raise LumipivError(f"{shown} holds no {_READABLE} images{hint}")
    return natsorted(files, key=str)


def _from_files(names: Sequence[Any], ignore: Collection[Path]) -> Source:
    given = image_files(names)
    if images.is_video(given[0]):
        if len(given) > 1:
            raise LumipivError(f"a video is a recording by itself. Give one of {listed([file.name for file in given])}")
        video = VideoFrames(given[0])
        return Source(video, video.ticks)
    one_by_one = len(given) == len(names) and all(absolute(name).is_file() for name in names)
    files = [file for file in given if images.format_of(file) and file not in ignore]
    if not files:
        what = "is given as a mask" if given[0] in ignore else f"is not a {_READABLE} file, nor a video"
        raise LumipivError(printable(f"{given[0].name} {what}"))
    family = the_recording(files, in_order=one_by_one)
    members = set(family.files)
    if others := [file.name for file in given if file not in members and file not in ignore]:
        log.warning("left out, as not part of the recording: %s", listed(others))
    if one_by_one and len(files) == 2 and family.files == files[::-1]:
        log.warning(printable(f"{files[1].name} is taken before {files[0].name}, as their names say"))
    return _with_pages(family)


def the_recording(files: list[Path], *, in_order: bool = False) -> Family:
    """The one recording among these images. `in_order` takes them as listed if their names give no order."""
    found = families(files)
    recordings = [family for family in found if len(family.files) > 1 or images.count_pages(family.files[0]) != 1]
    # A stray file that cannot be opened is no rival to a recording that can.
    recordings = [family for family in recordings if len(family.files) > 1 or images.count_pages(family.files[0])] or (
        recordings if len(files) == 1 else []
    )
    recordings = [family for family in recordings if not images.is_own_plot(family.files[0])]
    recordings = [
        family for family in recordings if not _NOT_PARTICLES.search(family.files[0].name.lower())
    ] or recordings
    folder = common_folder(files)
    if len(recordings) > 1:
        each = [
            f"{family.files[0].relative_to(folder)} to {family.files[-1].relative_to(folder)}" for family in recordings
        ]
        raise LumipivError(
            f"these files are {len(recordings)} recordings ({listed(each, 4, '; ')}). "
            f"Measure one at a time, with a pattern such as '{printable(folder / _pattern(recordings[0], folder))}'"
        )
    if not recordings and len(files) > 1 and not in_order:
        raise LumipivError(
            f"the names of {listed([file.name for file in files])} do not say which frame comes first. "
            "List the files in order, or number them"
        )
    return recordings[0] if recordings else Family(files, list(range(len(files))), None)


def _pattern(family: Family, folder: Path) -> str:
    names = [str(file.relative_to(folder)) for file in family.files]
    if len(names) == 1:
        return names[0]
    start = os.path.commonprefix(names)  # noqa: RUF071 (letters are meant, not folders)
    end = os.path.commonprefix([name[len(start) :][::-1] for name in names])[::-1]  # noqa: RUF071
    return f"{glob.escape(start)}*{glob.escape(end)}"


def page_counts(files: Sequence[Path]) -> list[int]:
    """Frames in each file. Where a few samples hold one each, the rest are checked only as they are read."""
    if len(files) > 16 and all(images.count_pages(files[index]) == 1 for index in (0, len(files) // 2, -1)):
        return [1] * len(files)
    counts = [images.count_pages(file) for file in files]
    usual = statistics.mode([count for count in counts if count] or [1])
    return [count or usual for count in counts]


def _with_pages(family: Family) -> Source:
    pages = page_counts(family.files)
    frames = FileFrames(family.files, pages)
    if family.pulses is not None:
        return _paired_by_suffix(frames, family, family.pulses, pages)
    ticks: list[int] = []
    for index, count in enumerate(pages):
        missing = family.ticks[index] - family.ticks[index - 1] - 1 if index else 0
        start = (ticks[-1] + 1 if ticks else 0) + missing * pages[index - 1]
        ticks += range(start, start + count)
    if len(pages) > 1 and statistics.mode(pages) == 2 == max(pages):
        starts = [index for index, (_, page) in enumerate(frames.places) if page == 0]
        pairs = [
            Pair(start, start + 1, tick)
            for start, tick, count in zip(starts, family.ticks, pages, strict=True)
            if count == 2
        ]
        return Source(frames, ticks, pairs, "the two pages of each file")
    if len(pages) > 1 and max(pages) > 1:
        log.warning("%s are joined end to end into one recording", counted(len(pages), "stack"))
    return Source(frames, ticks)


def _paired_by_suffix(frames: FileFrames, family: Family, pulses: list[int], pages: list[int]) -> Source:
    """Page k of an a file goes with page k of its b file."""
    index_of: dict[tuple[int, int, int], int] = {}
    for tick, pulse, count in zip(family.ticks, pulses, pages, strict=True):
        for page in range(count):
            index_of[tick, page, pulse] = len(index_of)
    tick_of = {place: place[0] * max(pages) + place[1] for place in index_of}
    pairs = [
        Pair(index, index_of[tick, page, 1], tick_of[tick, page, pulse])
        for (tick, page, pulse), index in index_of.items()
        if pulse == 0 and (tick, page, 1) in index_of
    ]
    return Source(frames, [2 * tick + place[2] for place, tick in tick_of.items()], pairs, "suffix")


def usual_shape(frames: Frames, among: Sequence[int]) -> tuple[int, int]:
    """The size that most of these frames have, judged from a few that are spread among them."""
    shapes: Counter[tuple[int, int]] = Counter()
    faults: list[str] = []
    for index in dict.fromkeys([among[len(among) * eighth // 8] for eighth in (0, 4, 7, 2, 6, 1, 5, 3)] + list(among)):
        try:
            shape = frames.read(index).shape
            shapes[shape[0], shape[1]] += 1
        except images.UnreadableFrame as fault:
            faults = [*faults[:2], str(fault)]
        if shapes.total() >= 7 or (len(shapes) == 1 and shapes.total() >= (3 if len(among) > 2 else 1)):
            break
    if not shapes:
        raise LumipivError(f"no frame can be read: {listed(faults, separator='; ')}")
    return shapes.most_common(1)[0][0]
