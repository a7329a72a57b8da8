"""Tells a file that is whole from one that a camera is still writing."""

import math
import statistics
import sys
from collections import deque
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.io import images

BLOCK = 256  # bytes
Stamp = tuple[int, int] | None


class Contents(NamedTuple):
    pages: list[np.ndarray]
    empty_blocks: int
    stamp: Stamp
    fault: str = ""

    @property
    def has_pictures(self) -> bool:
        return bool(self.pages) and all(page.any() for page in self.pages)

    def is_as_full_as(self, empty_blocks: int, deviations: int = 1) -> bool:
        return self.has_pictures and self.empty_blocks <= empty_blocks + deviations * math.sqrt(empty_blocks)


def stamp_of(file: Path) -> Stamp:
    try:
        stat = file.stat()
    except OSError:
        return None
    return stat.st_size, stat.st_mtime_ns


def read_contents(file: Path) -> Contents:
    try:
        with images.reading(file.name):
            data = np.fromfile(file, np.uint8)  # first: all that was written by now is there for the decoder too
            blocks = data[len(data) % BLOCK :].view(np.uint64).reshape(-1, BLOCK // 8)
            pages = [images.grey(pixels) for pixels in _pages(file)]
    except images.UnreadableFrame as fault:
        return Contents([], sys.maxsize, stamp_of(file), str(fault))
    return Contents(pages, int((~blocks.any(axis=1)).sum()), stamp_of(file))


def _pages(file: Path) -> list[np.ndarray]:
    if images.format_of(file) != "TIFF":
        return [images.read_picture(file)]
    with closing(images.Stack(file)) as stack:
        if len(stack) > 2:
            raise LumipivError("it is a stack, and a watched folder's files hold one frame or two")
        return [stack.read(page) for page in range(len(stack))]


class Usual:
    """What this camera's files are like. A file that was laid out first and is filled in later has more zeros."""

    def __init__(self, pages: int) -> None:
        self.pages = pages
        self._empty_blocks: deque[int] = deque(maxlen=5)

    def fits(self, contents: Contents) -> bool:
        usual = statistics.median_low(self._empty_blocks or [0])
        return contents.is_as_full_as(usual, 4) and len(contents.pages) == self.pages

    def learn(self, contents: Contents) -> None:
        if contents.has_pictures:
            self._empty_blocks.append(contents.empty_blocks)
