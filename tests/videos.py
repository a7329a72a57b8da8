"""Writes generated frames as real video files."""

from fractions import Fraction

import av
import numpy as np

LOSSLESS_H264 = {"codec": "libx264", "pixels": "yuv420p", "options": {"qp": "0", "g": "5"}}


def eight_bit(frames):
    return (frames * (255 / frames.max())).round().astype(np.uint8)


def video_frame(image, pixels):
    """A frame whose first plane holds exactly these values."""
    if image.ndim == 3:
        return av.VideoFrame.from_ndarray(image, "rgb24").reformat(format=pixels)
    frame = av.VideoFrame(image.shape[1], image.shape[0], pixels)
    for index, plane in enumerate(frame.planes):
        rows = np.zeros((plane.height, plane.line_size // image.itemsize), image.dtype)
        rows[:, : plane.width] = 128 if index else image
        plane.update(rows)
    return frame


def film(path, frames, *, codec="ffv1", pixels="gray", options=None, rate=30, stamps=None, unit=None, turn=None):
    """`stamps` are in frames, or in `unit` seconds. `turn` is degrees anticlockwise, and then whether to mirror."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, options or {})
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = pixels
        stream.codec_context.time_base = unit or 1 / Fraction(rate)
        if turn:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        for stamp, image in zip(stamps or range(len(frames)), frames, strict=True):
            frame = video_frame(image, pixels)
            frame.pts = stamp
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
