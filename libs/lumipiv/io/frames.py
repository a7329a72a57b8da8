"""Sequences of frames that are read one at a time, from files or from arrays."""

import hashlib
import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.io import images
from lumipiv.wording import printable

MOST_FRAMES = 2_000_000


class Frames(ABC):
    names: list[str]  # as shown to users

    def __len__(self) -> int:
        return len(self.names)

    def read(self, index: int) -> np.ndarray:
        """A grey frame of uint8, uint16 or float32. Raises `UnreadableFrame`."""
        with images.reading(self.names[index]):
            return images.grey(self.pixels(index))

    @abstractmethod
    def pixels(self, index: int) -> np.ndarray:
        """A frame as it is stored, with its colours and alpha."""

    @abstractmethod
    def origin(self) -> dict[str, Any]:
        """Where the frames came from, for a result to record."""

    @abstractmethod
    def digest(self) -> str:
        """Changes whenever the frames do."""


class ArrayFrames(Frames):
    """Anything that gives a frame when indexed: a list, an array, a memory map, an HDF5 dataset."""

    def __init__(self, arrays: Any, *, in_pairs: bool = False) -> None:
        self._arrays, self._in_pairs = arrays, in_pairs
        self.names = [f"frame {index}" for index in range(within_limit(len(arrays) * (2 if in_pairs else 1)))]

    def pixels(self, index: int) -> np.ndarray:
        frame = self._arrays[index // 2, index % 2] if self._in_pairs else self._arrays[index]
        pixels = frame if isinstance(frame, np.ma.MaskedArray) else np.asarray(frame)
        if pixels.ndim > 1:
            images.check_size(pixels.shape)
        return pixels

    def origin(self) -> dict[str, Any]:
        return {"arrays": len(self)}

    def digest(self) -> str:
        digest = hashlib.sha256()
        for index in range(len(self)):
            pixels = self.pixels(index)
            digest.update(f"{pixels.shape} {pixels.dtype}".encode())
            digest.update(pixels.tobytes())
        return digest.hexdigest()


class FileFrames(Frames):
    """Image files, each with the number of pages that it holds."""

    def __init__(self, files: Sequence[Path], pages: Sequence[int]) -> None:
        within_limit(sum(pages))
        self.files = list(files)
        self.folder = common_folder(files)
        self.places = [(file, page) for file, count in zip(files, pages, strict=True) for page in range(count)]
        self.names = [
            frame_name(file.relative_to(self.folder), page if count > 1 else None)
            for file, count in zip(files, pages, strict=True)
            for page in range(count)
        ]
        self._pages = dict(zip(files, pages, strict=True))
        # Opening a stack walks all its pages, so the last two (one for each pulse) stay open.
        self._open: dict[Path, images.Stack] = {}
        self._lock = threading.Lock()
        weakref.finalize(self, _close_all, self._open)

    def pixels(self, index: int) -> np.ndarray:
        file, page = self.places[index]
        if images.is_video(file):  # one frame that a result names
            from lumipiv.io.video import VideoFrames

            return VideoFrames(file).pixels(page)
        if images.format_of(file) != "TIFF":
            return images.read_picture(file)
        with self._lock:
            stack = self._open.pop(file, None) or images.Stack(file)
            self._open[file] = stack
            if len(self._open) > 2:
                self._open.pop(next(iter(self._open))).close()
            if len(stack) != self._pages[file]:
                raise LumipivError(f"it has {len(stack)} pages, unlike the files beside it")
            return stack.read(page)

    def origin(self) -> dict[str, Any]:
        return {"folder": str(self.folder), "files": len(self.files), "first": self.names[0], "last": self.names[-1]}

    def digest(self) -> str:
        digest = hashlib.sha256()
        for file in self.files:
            stat = file.stat() if file.exists() else None
            digest.update(ascii((file.name, stat and (stat.st_size, stat.st_mtime_ns))).encode())
        return digest.hexdigest()


def within_limit(count: int) -> int:
    if count > MOST_FRAMES:
        raise LumipivError(f"there are {count:,} frames, over the limit of {MOST_FRAMES:,}")
    return count


def common_folder(files: Sequence[Path]) -> Path:
    return Path(os.path.commonpath(list({file.parent for file in files})))


def frame_name(file: Path, page: int | None) -> str:
    return printable(file.as_posix()) + ("" if page is None else f"[{page}]")


def _close_all(stacks: dict[Path, images.Stack]) -> None:
    for stack in stacks.values():
        stack.close()
