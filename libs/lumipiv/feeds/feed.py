"""A source that is ready to stream, and how its pairs go to a server and come back with their names."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lumipiv.io.images import UnreadableFrame
from lumipiv.job import Job
from lumipiv.shots import Answer, Shot
from lumipiv.wording import sized

if TYPE_CHECKING:
    from lumipiv.wire.client import Client


class Frame(NamedTuple):
    pixels: np.ndarray | None
    tick: int  # its place in the numbering, so that gaps show
    timestamp: float
    name: str
    fault: str = ""  # why there are no pixels
    after_skip: bool = False  # whether live mode passed over the frames before it

    def read(self, shape: tuple[int, ...] | None = None) -> np.ndarray:
        if self.pixels is None:
            raise UnreadableFrame(self.fault)
        if shape and self.pixels.shape != shape:
            raise UnreadableFrame(f"{self.name} is {sized(self.pixels.shape)}, but the recording is {sized(shape)}")
        return self.pixels


class Take(NamedTuple):
    """A pair to send."""

    sequence: int
    first: Frame
    second: Frame
    skipped: tuple[int, ...] = ()  # the pairs before it that live mode did not even read
    excluded: Mapping[str, np.ndarray] = {}  # the masks that move


class _Sent(NamedTuple):
    sequence: int
    frames: tuple[str, str]
    fault: str
    skipped: tuple[int, ...]


@dataclass
class Feed:
    job: Job  # of the recording, or of a camera's first frames
    takes: Iterator[Take]
    origin: dict[str, Any]
    has_holes: bool = False  # whether two frames with neighbouring numbers can be sent that are not to be paired
    newest: Callable[[], str] | None = None  # names the last frame that has come, where those that wait are kept
    _sent: deque[_Sent] = field(default_factory=deque)

    def answers(self, client: "Client", *, live: bool, name: str) -> Iterator[tuple[Answer, tuple[str, str]]]:
        """Each pair's answer, and the names of its frames."""
        job = self.job
        moving = [option for option, exclusion in job.exclusions.items() if exclusion.moves]
        options = {option: getattr(job.options, option) for option in job.options.model_fields_set - {"range", *moving}}
        options["pairing"] = "double" if job.recording.pairing == "suffix" else job.recording.pairing
        # Where each frame is in two pairs, it is sent once.
        chained = options["pairing"] == "consecutive" and not (moving or job.options.skip or self.has_holes)
        for answer in client.stream(self._shots(chained), live=live, name=name, still=job.find_background(), **options):
            skipped = list(answer.skipped)
            while (sent := self._sent.popleft()).sequence < answer.sequence:
                skipped += sent.skipped
            skipped = sorted(skipped + list(sent.skipped))
            yield replace(answer, failure=sent.fault or answer.failure, skipped=tuple(skipped)), sent.frames

    def _shots(self, chained: bool) -> Iterator[Shot]:
        """What cannot be read goes as a blank frame, so that its pair is answered, and fails, in its turn."""
        blank, last = self._blank(), None
        for take in self.takes:
            (first, fault), (second, other) = (_checked(frame, blank) for frame in (take.first, take.second))
            self._sent.append(_Sent(take.sequence, (take.first.name, take.second.name), fault or other, take.skipped))
            if self.job.recording.pairing == "single" and not take.excluded:
                yield Shot(first, take.sequence, take.first.timestamp)
                continue
            if not chained:
                middle = (take.first.timestamp + take.second.timestamp) / 2
                yield Shot(np.stack([first, second]), take.sequence, middle, **take.excluded)
                continue
            if last != take.sequence:
                yield Shot(first, take.sequence, take.first.timestamp)
            last = take.sequence + 1
            yield Shot(second, last, take.second.timestamp)

    def _blank(self) -> np.ndarray:
        recording = self.job.recording
        for index in range(len(recording.frames)):
            try:
                return np.zeros_like(recording.frame(index))
            except UnreadableFrame:
                continue
        return np.zeros(recording.shape, np.float32)


def _checked(frame: Frame, blank: np.ndarray) -> tuple[np.ndarray, str]:
    """The pixels in the stream's one shape and type, or a blank and why."""
    try:
        pixels = frame.read(blank.shape)
    except UnreadableFrame as fault:
        return blank, str(fault)
    if not np.can_cast(pixels.dtype, blank.dtype):
        return blank, f"{frame.name} has {pixels.dtype} pixels, but the recording has {blank.dtype}"
    return pixels.astype(blank.dtype, copy=False), ""
