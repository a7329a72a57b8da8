"""`mask` and `hidden` in all their forms: an array, an image, polygons, or one for each frame."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from natsort import natsorted

from lumipiv.errors import LumipivError
from lumipiv.io import images, polygons
from lumipiv.io.frames import ArrayFrames, FileFrames, Frames
from lumipiv.io.sources import Pair, absolute, image_files, is_path, page_counts
from lumipiv.wording import counted, printable, sized


class Exclusion:
    """Pixels to leave out, as given to the option called `option`. `fit` must come before `of_pair`."""

    def __init__(self, option: str, given: Any) -> None:
        self.option = option
        self.files: list[Path] = []
        self.origin: Any = "array"  # for the result's record of settings
        self._outlines: list[np.ndarray] = []
        self._frames: Frames = ArrayFrames([])
        self._still: np.ndarray | None = None
        try:
            self._load(given)
        except LumipivError as error:
            raise LumipivError(f"{option}: {error}") from None

    def _load(self, given: Any) -> None:
        if is_path(given) and absolute(given).is_file() and not images.format_of(absolute(given)):
            self._load_file(absolute(given))
        elif is_path(given) or (isinstance(given, list | tuple) and given and all(map(is_path, given))):
            names = [given] if is_path(given) else given
            self.files = natsorted(image_files(names), key=str)
            self.origin = str(absolute(given)) if is_path(given) else [os.fsdecode(name) for name in given]
            self._frames = FileFrames(self.files, page_counts(self.files))
        elif polygons.are_polygons(given):
            self._outlines = polygons.from_mappings(given)
            self.origin = [
                {"column": corners[:, 0].tolist(), "row": corners[:, 1].tolist()} for corners in self._outlines
            ]
        else:
            self._frames = _array_frames(given)

    def _load_file(self, path: Path) -> None:
        self.files, self.origin = [path], str(path)
        try:
            if path.suffix.lower() in polygons.SUFFIXES:
                self._outlines = polygons.from_file(path)
            elif path.suffix.lower() == ".npy":
                self._frames = _array_frames(np.load(path, mmap_mode="r", allow_pickle=False))
            else:
                raise LumipivError(f"give an image, a .npy array, or polygons in {', '.join(polygons.SUFFIXES)}")
        except (OSError, ValueError, EOFError) as error:
            raise LumipivError(printable(f"cannot read {path.name}: {error}")) from None

    def fit(self, shape: tuple[int, int], frame_count: int, pairs: Sequence[Pair]) -> None:
        """Checks against the recording, whose every pair is in `pairs`."""
        self._shape = shape
        count = len(self._frames)
        self._pair_index = {} if count in (0, 1, frame_count) else {pair: index for index, pair in enumerate(pairs)}
        try:
            if self._outlines:
                self._still = polygons.fill(self._outlines, shape)
            elif count == 1:
                self._still = self._read(0)
            elif count and count in (frame_count, len(pairs)):
                self._read(0)  # masks of the wrong size are refused now, and not pair by pair
            else:
                raise LumipivError(
                    f"there are {counted(count, 'image')} for {counted(frame_count, 'frame')} in "
                    f"{counted(len(pairs), 'pair')}. Give one in all, one for each frame, or one for each pair"
                )
            if self._still is not None and self._still.all():
                raise LumipivError("it excludes every pixel. True or non-zero excludes, so what to keep must be black")
        except LumipivError as error:
            raise LumipivError(f"{self.option}: {error}") from None

    @property
    def moves(self) -> bool:
        return len(self._frames) > 1

    def still(self, shape: tuple[int, int]) -> np.ndarray:
        """The one (H, W) mask of a stream."""
        self.fit(shape, 0, [])
        return self.of_pair(Pair(0, 1, 0))[0]

    def of_pair(self, pair: Pair) -> np.ndarray:
        """(1, H, W) for both frames, or (2, H, W). Raises `UnreadableFrame`."""
        if self._still is not None:
            return self._still[None]
        if self._pair_index:
            return self._read(self._pair_index[pair])[None]
        return np.stack([self._read(pair.first), self._read(pair.second)])

    def digest(self) -> str:
        return (
            self._frames.digest() if self._still is None else hashlib.sha256(np.packbits(self._still).data).hexdigest()
        )

    def _read(self, index: int) -> np.ndarray:
        from_images = isinstance(self._frames, FileFrames)
        with images.reading(self._frames.names[index] if from_images else "the array"):
            pixels = self._frames.pixels(index)
            if pixels.shape[:2] != self._shape:
                raise LumipivError(f"it is {sized(pixels.shape)}, but the frames are {sized(self._shape)}")
            if pixels.dtype == bool and pixels.ndim == 2:
                return np.asarray(pixels)
            values = images.grey(pixels)
            lossy = isinstance(self._frames, FileFrames) and images.format_of(self._frames.places[index][0]) == "JPEG"
            excluded = values > max(values.max() / 2, 16) if lossy else values != 0  # JPEG rings around edges
            if pixels.ndim == 3 and pixels.shape[2] in (2, 4) and np.ptp(pixels[..., -1]) > 0:
                # Paint on a transparent layer excludes, even if it is all black.
                painted = pixels[..., -1] > 0
                return painted & excluded if (painted & excluded).any() else painted
            return excluded


def _array_frames(given: Any) -> ArrayFrames:
    """One (H, W) mask, perhaps in colour, or many."""
    if isinstance(given, list | tuple) and given and all(getattr(item, "ndim", 0) in (2, 3) for item in given):
        shape: tuple[int, ...] = (len(given), *given[0].shape)
    else:
        try:
            given = given if hasattr(given, "shape") else np.asarray(given, float)
        except (TypeError, ValueError):
            given = np.empty(0)
        shape = tuple(given.shape)
    if len(shape) == 3 and shape[2] in (3, 4):
        return ArrayFrames([given])
    if len(shape) not in (2, 3, 4) or shape[-1] == 2:
        raise LumipivError(f"give an (H, W) array, a file, one for each frame, or polygons like {polygons.FORM}")
    return ArrayFrames([given]) if len(shape) == 2 else ArrayFrames(given, in_pairs=len(shape) == 4 and shape[1] == 2)
