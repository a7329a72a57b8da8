"""A video file as a sequence of frames."""

import hashlib
import threading
from bisect import bisect_right
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.io import decoding
from lumipiv.io.clock import Clock, declared_period, ticks_of
from lumipiv.io.frames import Frames, frame_name, within_limit
from lumipiv.wording import printable

# ffmpeg goes by content, and would follow a playlist that is named film.mp4 to other files or the network.
_CLOSED = {"format_whitelist": "mov,matroska,avi,mpegts", "protocol_whitelist": "file"}
REPEATED = "it repeats the frame before it"  # which is how converters fill in for one that was dropped
KEPT = 4  # decoded frames, since pairs share them


class VideoFrames(Frames):
    """Opening lists the packets without decoding them. A frame is decoded from the key frame before it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        av = decoding.import_av()
        try:
            self._list_packets()
        except (av.FFmpegError, LumipivError) as error:
            cause = error if isinstance(error, LumipivError) else f"it is damaged or not a video ({error.strerror})"
            raise LumipivError(printable(f"cannot read {path.name}: {cause}")) from error
        self.names = [frame_name(Path(path.name), index) for index in range(len(self.ticks))]
        self._lock = threading.Lock()
        self._kept: dict[int, np.ndarray] = {}
        self._run: Generator[tuple[int, np.ndarray], None, None] | None = None
        self._start = self._reached = 0

    def _open(self) -> Any:
        return decoding.import_av().open(f"file:{self.path}", container_options=_CLOSED, metadata_errors="replace")

    def _list_packets(self) -> None:
        with self._open() as container:
            stream = decoding.video_stream(container)
            stamps: list[int] = []
            hidden: list[bool] = []
            keys: dict[int, tuple[int, int]] = {}  # each key frame's place in the file, and its stamp
            for packet in container.demux(stream):
                if packet.size and (keys or packet.is_keyframe):
                    if packet.is_keyframe:
                        keys[within_limit(len(stamps))] = (
                            packet.pos,
                            packet.dts if packet.dts is not None else packet.pts,
                        )
                    stamps.append(packet.dts if packet.pts is None else packet.pts)
                    hidden.append(packet.is_discard)  # what an edit list trims away
            if not stamps or None in stamps:
                raise LumipivError("it holds no frames with time stamps")
            unit, declared = float(stream.time_base), declared_period(stream)
            reorders = stream.codec_context.has_b_frames
        order = [place for place in np.argsort(stamps, kind="stable").tolist() if not hidden[place]]
        shown = [stamps[place] for place in order]
        # Where stamps do not give the order of showing, as with H.264 in AVI, frames are counted from the start.
        self._counted = reorders and (stamps == sorted(stamps) or len(set(stamps)) < len(stamps))
        self._indices = np.full(len(stamps), -1)
        self._indices[order] = range(within_limit(len(order)))
        self._keys = sorted(
            (int(self._indices[place]), place, *keys[place]) for place in ([0] if self._counted else keys)
        )
        clock = Clock(shown, declared)
        self.ticks = ticks_of(shown, clock)
        self.times = [(stamp - shown[0]) * unit for stamp in shown]
        self.rate = 1 / (clock.period * unit)

    def pixels(self, index: int) -> np.ndarray:
        with self._lock:
            before, frame = self._decoded(index - 1) if index else None, self._decoded(index)
        if frame is None:
            raise LumipivError("it is damaged, or builds on a frame that is")
        if before is not None and np.array_equal(before, frame):
            raise LumipivError(REPEATED)
        return frame

    def _decoded(self, index: int) -> np.ndarray | None:
        if index in self._kept:
            return self._kept[index]
        key = self._keys[max(0, bisect_right(self._keys, index, key=lambda key: key[0]) - 1)]
        if self._run is None or index < self._start or key[0] > self._reached + KEPT:
            self._run, self._reached = self._decode(*key), key[0] - 1
            self._start = key[0]
            self._kept.clear()
        while self._reached < index:
            self._reached, pixels = next(self._run, (len(self), np.empty(0)))
            self._kept[self._reached] = pixels
            if len(self._kept) > KEPT:
                self._start = next(iter(self._kept)) + 1
                del self._kept[self._start - 1]
        return self._kept.get(index)

    def _decode(
        self, index: int, place: int, position: int, stamp: int
    ) -> Generator[tuple[int, np.ndarray], None, None]:
        """The frames from a key frame on, each with its index."""
        with self._open() as container:
            stream, viewer = decoding.video_stream(container), None
            packets = self._labelled(container, stream, place, position, stamp)
            for frame in decoding.sound_frames(stream.codec_context, packets):
                viewer = viewer or decoding.Viewer(frame)
                index = max(index, frame.pts if frame.key_frame else 0) if self._counted else frame.pts
                yield index, viewer(frame)
                index += 1

    def _labelled(self, container: Any, stream: Any, place: int, position: int, stamp: int) -> Iterator[Any]:
        """The packets from the one at `position` on, each stamped with its frame's index."""
        if place:
            container.seek(max(stamp - 1, 0), stream=stream)
        packets = (packet for packet in container.demux(stream) if packet.size and packet.pos >= position)
        for index, packet in zip(self._indices[place:], packets, strict=False):
            packet.pts = int(index)
            yield packet

    def origin(self) -> dict[str, Any]:
        return {"folder": str(self.path.parent), "files": 1, "first": self.names[0], "last": self.names[-1]}

    def digest(self) -> str:
        stat = self.path.stat()
        return hashlib.sha256(ascii((self.path.name, stat.st_size, stat.st_mtime_ns)).encode()).hexdigest()
