"""The frames of an RTSP camera."""

import logging
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.feeds.feed import Frame
from lumipiv.io import decoding, images
from lumipiv.io.clock import Clock
from lumipiv.io.video import REPEATED
from lumipiv.recording import advice_on_rate

log = logging.getLogger(__name__)

TIMEOUT = 10.0  # seconds of silence after which a connection is given up
RETRY = 0.5  # seconds between tries
FIRST_FRAMES = 6  # that set the period
MOST_BUFFERED_BYTES = 2**29
MOST_BEHIND = 32  # packets, before live mode skips to a key frame
MOST_FRUITLESS = 100  # packets that give no picture, before that is mentioned
_OPTIONS = {
    "rtsp_transport": "tcp",
    "allowed_media_types": "video",
    "protocol_whitelist": "tcp",
    "fpsprobesize": "0",
    "analyzeduration": "500000",
}


def is_address(source: Any) -> bool:
    return isinstance(source, str) and source.lower().startswith("rtsp://")


def without_secrets(address: str) -> str:
    """Cameras take a password before the host, in the query, or as name=value in the path."""
    place = re.split(r"[?#]", address.partition("://")[2].rpartition("@")[2])[0]
    return "rtsp://" + ("camera" if re.search("=.*@", address) else re.sub(r"/[^/]*=.*", "", place))


class _Session(NamedTuple):
    began: float  # seconds since 1970
    unit: float  # seconds in one unit of its time stamps
    decoder: Any


class _Picture(NamedTuple):
    session: _Session
    stamp: int
    pixels: np.ndarray


class Rtsp:
    """A camera cannot be slowed, so a thread keeps reading it, and what waits is held compressed."""

    def __init__(self, address: str, stop: threading.Event, *, idle: float, live: bool, has_dt: bool) -> None:
        self.name = without_secrets(address)
        self.origin, self.paired_by = {"address": self.name}, ""
        self._address = "rtsp" + address[4:]
        self._stop, self._idle, self._live, self._has_dt = stop, idle, live, has_dt
        self._av = decoding.import_av()
        self._fruitless = 0
        self._changed = threading.Condition()  # guards all that follows
        self._buffer: deque[tuple[_Session, Any]] = deque()
        self._bytes = 0
        self._heard = time.monotonic()
        self._error: LumipivError | None = None
        self._ended = self._skipped = False

    def frames(self) -> Iterator[Frame]:
        threading.Thread(target=self._receive, name="lumipiv-rtsp", daemon=True).start()
        pictures = self._pictures()
        if first := list(islice(pictures, FIRST_FRAMES)):
            clock = Clock([picture.stamp for picture in first if picture.session is first[0].session], None)
            if not self._has_dt:
                log.info(advice_on_rate(1 / (clock.period * first[0].session.unit)))
            yield from self._numbered(chain(first, pictures), clock)
        if self._error:
            raise self._error

    def _numbered(self, pictures: Iterator[_Picture], clock: Clock) -> Iterator[Frame]:
        last, tick, start, timestamp, off_beat = None, 0, 0, 0.0, 0
        for picture in pictures:
            session, advance = picture.session, 0
            if last is None or session is not last.session:
                start, lost = picture.stamp, (session.began - timestamp) / session.unit / clock.period
                advance = max(2, round(lost)) if last else 0
            else:
                advance = clock.advance(picture.stamp - last.stamp)
            if (off_beat := off_beat + 1 if advance > 1 else 0) == FIRST_FRAMES:
                log.warning("%s has left the rate that it began at. No pair is measured until it returns", self.name)
            tick, timestamp = tick + advance, session.began + (picture.stamp - start) * session.unit
            frame = Frame(images.grey(picture.pixels), tick, timestamp, f"frame {tick}")
            if last and np.array_equal(picture.pixels, last.pixels):
                frame = frame._replace(pixels=None, fault=f"cannot read {frame.name}: {REPEATED}")
            if advance > 1 and self._skipped:
                frame, self._skipped = frame._replace(after_skip=True), False
            last = picture
            yield frame

    def _pictures(self) -> Iterator[_Picture]:
        for session, packets in groupby(self._packets(), lambda entry: entry[0]):
            viewer = None
            for frame in decoding.sound_frames(session.decoder, (packet for _, packet in packets)):
                viewer, self._fruitless = viewer or decoding.Viewer(frame), 0
                if frame.pts is not None:
                    yield _Picture(session, frame.pts, viewer(frame))

    def _packets(self) -> Iterator[tuple[_Session, Any]]:
        while not self._stop.is_set():
            with self._changed:
                if not self._changed.wait_for(lambda: self._buffer or self._ended, 0.1):
                    self._ended = time.monotonic() - self._heard > self._idle
                    continue
                if not self._buffer:
                    return
                session, packet = self._buffer.popleft()
                self._bytes -= packet.size
            self._fruitless += 1
            if self._fruitless == MOST_FRUITLESS:
                log.warning("%s sends video that is damaged or has no key frame. Waiting for one", self.name)
            yield session, packet

    def _receive(self) -> None:
        has_answered = is_lost = False
        try:
            while not self._ended:
                tried = time.monotonic()
                try:
                    for session, packet in self._connection():
                        if is_lost:
                            log.info("%s is back", self.name)
                        has_answered, is_lost = True, False
                        self._keep(session, packet)
                        if self._ended or self._stop.is_set():
                            return
                    cause = "the stream ended"
                except self._av.FFmpegError as error:  # whose own text has the whole address
                    cause = "it is silent" if time.monotonic() - max(tried, self._heard) >= TIMEOUT else error.strerror
                if not has_answered:
                    raise LumipivError(cause)
                if not is_lost:
                    log.warning("lost %s (%s). Trying again", self.name, cause)
                is_lost = True
                if self._stop.wait(RETRY):
                    return
        except LumipivError as error:
            self._error = LumipivError(f"cannot read {self.name}: {error}")
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify()

    def _connection(self) -> Iterator[tuple[_Session, Any]]:
        began = time.time()
        options = _OPTIONS | {"timeout": str(round(TIMEOUT * 1e6))}
        with self._av.open(
            self._address, format="rtsp", container_options=options, timeout=TIMEOUT, metadata_errors="replace"
        ) as container:
            stream = decoding.video_stream(container)
            session = _Session(began, float(stream.time_base), stream.codec_context)
            yield from ((session, packet) for packet in container.demux(stream) if packet.size)

    def _keep(self, session: _Session, packet: Any) -> None:
        with self._changed:
            if self._live and packet.is_keyframe and len(self._buffer) > MOST_BEHIND:
                self._buffer.clear()
                self._bytes, self._skipped = 0, True
            if self._bytes > MOST_BUFFERED_BYTES:
                raise LumipivError(
                    f"it is {self._bytes / 2**20:.0f} MiB of video ahead of the server, and cannot be slowed. "
                    "Use live to skip to the newest pair, or a quicker preset or a smaller region"
                )
            self._buffer.append((session, packet))
            self._bytes += packet.size
            self._heard = time.monotonic()
            self._changed.notify()
