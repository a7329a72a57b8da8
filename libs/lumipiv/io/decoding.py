"""Decodes video with PyAV, at its full depth and the right way up."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.io import images


def import_av() -> Any:
    try:
        import av
    except ImportError:
        raise LumipivError("reading video needs PyAV. Install it with: pip install av") from None
    return av


def video_stream(container: Any) -> Any:
    stream = container.streams.best("video")
    if stream is None or stream.codec_context is None:
        raise LumipivError("it holds no video that can be decoded")
    images.check_size((stream.height, stream.width))
    # By default a decoder patches damage with earlier pictures, whose particles are in the wrong place.
    # H.264's says when it has, and if made strict would also refuse sound frames after a seek.
    checks = "crccheck" if stream.codec_context.name == "h264" else "crccheck+explode"
    stream.codec_context.options = {"err_detect": checks, "max_pixels": str(images.MOST_PIXELS)}
    return stream


def sound_frames(decoder: Any, packets: Iterable[Any]) -> Iterator[Any]:
    """The frames in these packets, less those from a damaged one to the next key frame, which build on it."""
    av = import_av()
    # H.264's decoder holds frames back until the picture is whole, and with intra refresh none is ever a key frame.
    intact = begins_intact = decoder.name == "h264"
    for packet in _then_flush(packets):
        try:
            if packet is not None and packet.is_corrupt:
                raise av.InvalidDataError(0, "cut off")
            for frame in decoder.decode(packet):
                intact = (intact or frame.key_frame) and not frame.is_corrupt
                if intact:
                    yield frame
        except av.FFmpegError:
            decoder.flush_buffers()
            intact = begins_intact


def _then_flush(packets: Iterable[Any]) -> Iterator[Any]:
    yield from (packet for packet in packets if packet.size)
    yield None


class Viewer:
    """Turns one video's frames into arrays, as a player shows them."""

    def __init__(self, frame: Any) -> None:
        matrix = frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(matrix, np.int32)[:5].tolist()
        self._transposed = abs(b) > abs(a)
        self._rows, self._columns = (-1 if sign < 0 else 1 for sign in ((b, c) if self._transposed else (d, a)))

    def __call__(self, frame: Any) -> np.ndarray:
        pixels = _stored(frame)
        return (pixels.swapaxes(0, 1) if self._transposed else pixels)[:: self._rows, :: self._columns].copy()


def _stored(frame: Any) -> np.ndarray:
    """Grey and luma are taken from their plane, since converting them would stretch and clip their range."""
    layout = frame.format
    first, *others = layout.components
    if layout.is_rgb or layout.has_palette or first.bits not in range(8, 17):
        return frame.to_ndarray(format="rgb48le" if first.bits > 8 else "rgb24")
    if any(other.plane == first.plane for other in others):
        return _stored(frame.reformat(format="yuv444p16le" if first.bits > 8 else "yuv444p"))
    plane = frame.planes[0]
    kind = np.dtype("u1" if first.bits == 8 else ">u2" if layout.is_big_endian else "<u2")
    rows = np.frombuffer(plane, kind).reshape(frame.height, -1)[:: -1 if plane.line_size < 0 else 1, : frame.width]
    return rows.astype(kind.newbyteorder("="), copy=False)
