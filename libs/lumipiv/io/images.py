"""Decodes TIFF, PNG, BMP and JPEG files at their full depth."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image, ImageOps

from lumipiv.errors import LumipivError
from lumipiv.wording import printable, sized

FORMATS = {".tif": "TIFF", ".tiff": "TIFF", ".png": "PNG", ".bmp": "BMP", ".jpg": "JPEG", ".jpeg": "JPEG"}
VIDEOS = ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts"
MOST_PIXELS = 80_000_000
LONGEST_SIDE = 32_768
_OVER_THE_LIMIT = f"over the limit of {MOST_PIXELS // 10**6} megapixels or {LONGEST_SIDE} px a side"


class UnreadableFrame(LumipivError):
    """One frame is of no use. The rest of a series may still be."""


def format_of(path: Path) -> str | None:
    return FORMATS.get(path.suffix.lower())


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEOS


def check_size(shape: tuple[int, ...]) -> None:
    if shape[0] * shape[1] > MOST_PIXELS or max(shape[:2]) > LONGEST_SIDE:
        raise LumipivError(f"it is {sized(shape)}, {_OVER_THE_LIMIT}")


def grey(pixels: np.ndarray) -> np.ndarray:
    """An (H, W) frame of uint8, uint16 or float32, from grey or colour pixels of any real type."""
    if pixels.dtype.kind not in "buif":
        raise LumipivError(f"its pixels are {pixels.dtype}, not real numbers")
    if isinstance(pixels, np.ma.MaskedArray):
        pixels = np.ma.filled(pixels.astype(np.float32), np.nan)
    if pixels.ndim == 3 and pixels.shape[2] in (3, 4):
        # Equal weights: a laser's colour is no less important for looking dim to the eye.
        return (pixels[..., 0].astype(np.float32) + pixels[..., 1] + pixels[..., 2]).astype(np.float32, copy=False) / 3
    if pixels.ndim == 3 and pixels.shape[2] in (1, 2):
        pixels = pixels[..., 0]
    if pixels.ndim != 2:
        raise LumipivError(f"its shape is {pixels.shape}, but a frame is (H, W), or (H, W, 3) in colour")
    return pixels if pixels.dtype in (np.uint8, np.uint16) else pixels.astype(np.float32, copy=False)


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Names the frame in whatever goes wrong. Decoders raise nearly every type of error on a damaged file."""
    try:
        yield
    except (UnreadableFrame, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, LumipivError):
            cause = str(error)
        elif isinstance(error, Image.DecompressionBombError):
            cause = f"it is {_OVER_THE_LIMIT}"
        elif isinstance(error, OSError) and error.strerror:
            cause = error.strerror
        else:
            cause = f"it is damaged, cut off or not an image ({error})"
        raise UnreadableFrame(printable(f"cannot read {name}: {cause}")) from error


def read_picture(path: Path) -> np.ndarray:
    """A PNG, BMP or JPEG as a viewer shows it: (H, W), or (H, W, channels) with any alpha last."""
    with Image.open(path, formats=["PNG", "BMP", "JPEG"]) as picture:
        check_size(picture.size[::-1])
        if picture.format == "PNG" and picture.mode in ("RGB", "RGBA", "LA"):
            import imagecodecs

            return imagecodecs.png_decode(path.read_bytes())  # Pillow would drop the low byte of 16-bit colour
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode in ("P", "CMYK"):
            return np.asarray(picture.convert("RGBA"))
        return np.asarray(picture)


def is_own_plot(path: Path) -> bool:
    try:
        with reading(path), Image.open(path, formats=["PNG"]) as picture:
            return str(picture.info.get("Software")).startswith("lumipiv")
    except UnreadableFrame:
        return False


class Stack:
    """An open TIFF file, whose pages are frames. Thumbnails are not counted."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = tifffile.TiffFile(path)
        try:
            pages: Any = self._file.pages
            self._first = pages.first
            self._pages = [index for index, page in enumerate(pages) if not (page.is_reduced or page.is_mask)] or [0]
            self._unlisted = self._declared_count() if len(pages) == 1 else 0
        except BaseException:
            self.close()
            raise

    def _declared_count(self) -> int:
        """Frames that follow one page's header: ImageJ's stacks over 4 GB, and stacks whose end is cut off."""
        if not self._first.is_final:
            return 0
        if self._first.is_imagej:
            count = int((self._file.imagej_metadata or {}).get("images", 1))
        elif self._first.is_shaped:
            count = math.prod(tifffile.tifffile.shaped_description_metadata(self._first.description)["shape"])
            count //= self._first.size
        else:
            return 0
        # One more than fit, so that a file that ends early ends in a frame that is named as damaged.
        return min(count, self._file.filehandle.size // self._first.nbytes + 1) if count > 1 else 0

    def __len__(self) -> int:
        return self._unlisted or len(self._pages)

    def read(self, index: int) -> np.ndarray:
        """One page as a viewer shows it, in the layout of `read_picture`."""
        page: Any = self._first if self._unlisted else self._file.pages[self._pages[index]]
        check_size((page.imagelength, page.imagewidth))
        if page.samplesperpixel > 4 or page.imagedepth > 1:
            raise LumipivError(f"a page of shape {page.shape} is neither a grey nor a colour image")
        if self._unlisted:
            self._file.filehandle.seek(page.dataoffsets[0] + index * page.nbytes)
            pixels = self._file.filehandle.read_array(self._file.byteorder + page.dtype.char, page.size)
            pixels = pixels.reshape(page.shape)
        elif max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > self._file.filehandle.size:
            raise LumipivError("it is cut off")  # some codecs would fill in the rest
        else:
            pixels = page.asarray(maxworkers=1)
        if page.axes.startswith("S"):
            pixels = np.moveaxis(pixels, 0, -1)
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and page.colormap is not None:
            return page.colormap.mean(axis=0).round().astype(np.uint16)[pixels.astype(np.uint16, copy=False)]
        if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and pixels.dtype.kind == "u":
            return 2**page.bitspersample - 1 - pixels
        return pixels

    def close(self) -> None:
        self._file.close()


def count_pages(path: Path) -> int | None:
    """How many frames a file holds, or None if it is too damaged to say."""
    if format_of(path) != "TIFF":
        return 1
    try:
        with reading(path):
            stack = Stack(path)
    except UnreadableFrame:
        return None
    stack.close()
    return len(stack)
