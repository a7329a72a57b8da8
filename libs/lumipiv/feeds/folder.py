"""The frames of a folder that a camera is still writing to, in order and each once it is whole."""

import heapq
import logging
import math
import threading
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.feeds.feed import Frame
from lumipiv.feeds.landing import Contents, Stamp, Usual, read_contents, stamp_of
from lumipiv.feeds.listing import Listing, Numbered
from lumipiv.io import images
from lumipiv.io.frames import frame_name
from lumipiv.wording import listed, printable

log = logging.getLogger(__name__)

POLL = 0.01  # seconds between looks, and that a file must be unchanged for
PATIENCE = 5.0  # seconds to wait for a file that is missing or unfinished, though the camera has gone on
AHEAD = 8  # files that are looked at for a sign that it has
MOST_BEHIND = 32  # files, before live mode skips
MOST_LEFT_OUT = 8  # files in a row, before they are taken for another run


@dataclass(order=True)
class _Waiting:
    place: int  # among the files that the camera is due to write
    file: Path = field(compare=False)
    stamp: Stamp = field(compare=False)
    since: float = field(compare=False)  # when it last changed

    def unchanged_for(self) -> float:
        if (stamp := stamp_of(self.file)) != self.stamp:
            self.stamp, self.since = stamp, time.monotonic()
        return time.monotonic() - self.since


class Folder:
    def __init__(
        self, folder: Path, pattern: str, ignore: Collection[Path], stop: threading.Event, *, idle: float, live: bool
    ) -> None:
        self.origin, self.paired_by = {"folder": str(folder)}, ""
        self._listing = Listing(folder, pattern, ignore, PATIENCE)
        self._stop, self._idle, self._live = stop, idle, live
        self._waiting: list[_Waiting] = []  # a heap
        self._last: list[_Waiting] = []  # the two with the highest numbers
        self._usual: Usual | None = None
        self._due: int | None = None
        self._skipped = False
        self._taken = -math.inf  # when the last frame's file was found
        self._left_out: list[str] = []  # those that came since
        self._witness: tuple[_Waiting, np.ndarray] | None = None  # the first frame: a new run overwrites it first

    def newest(self) -> str:
        """The name of the last frame that has come."""
        pages = self._usual.pages if self._usual else 1
        return _name(self._last[-1].file, pages - 1, pages) if self._last else ""

    def frames(self) -> Iterator[Frame | None]:
        log.info("watching %s", printable(self._listing.folder))
        ended, polled, fault = False, -math.inf, None
        while not self._stop.is_set():
            if not ended and (started := time.monotonic()) > polled + POLL:
                try:
                    self._look()
                    if time.monotonic() - self._last_change() > self._idle:
                        self._look(last=True)
                        ended = self._last_change() < started
                except LumipivError as error:  # the frames before it are still good
                    ended, fault = True, error
                polled = time.monotonic()
            started = time.monotonic()
            if self._waiting and (contents := self._landed(ended)):
                yield from self._release(contents)
            elif ended and not self._waiting:
                break
            else:
                self._stop.wait(max(POLL, 4 * (time.monotonic() - started)))
                yield None
        if fault:
            raise fault

    def _last_change(self) -> float:
        for one in (first := self._waiting[:AHEAD]):
            one.unchanged_for()
        return max([self._listing.changed, *(one.since for one in first)])

    def _look(self, last: bool = False) -> None:
        found = self._listing.poll(last=last)
        self._check_not_rewritten()
        if self._live and self._due is None:
            found = found[-AHEAD:]
        for one in found:
            self._enqueue(one)
        if self._live and len(self._waiting) > MOST_BEHIND:
            self._waiting, self._skipped = sorted(self._waiting)[-AHEAD:], self._due is not None
            self._due = self._due and self._waiting[0].place
        if strays := self._listing.give_up(last=last):
            log.warning("left out, as not part of the recording: %s", listed([file.name for file in strays]))
            self._left_out += [file.name for file, since in strays.items() if since > self._taken]
        if len(self._left_out) >= MOST_LEFT_OUT:
            raise LumipivError(
                f"another run has begun: {listed(sorted(self._left_out), 2)} do not follow {self.newest()}. "
                "Give each run its own folder, or a pattern"
            )

    def _check_not_rewritten(self) -> None:
        """Names that were seen before are passed over, so a longer second run would be joined to the first."""
        if not self._witness:
            return
        first, pixels = self._witness
        if (stamp := stamp_of(first.file)) is None or stamp == first.stamp:
            return
        first.stamp = stamp
        if (pages := read_contents(first.file).pages) and not np.array_equal(pages[0], pixels, equal_nan=True):
            self._waiting = sorted(one for one in self._waiting if (stamp_of(one.file) or stamp)[1] < stamp[1])
            raise LumipivError(
                printable(f"another run has begun: {first.file.name} was written again. Give each run its own folder")
            )

    def _enqueue(self, one: Numbered) -> None:
        if one.pulse is not None:
            self.paired_by = "suffix"
        place = one.tick if one.pulse is None else 2 * one.tick + one.pulse
        if self._due is not None and place < self._due:
            log.warning("left out, since it came after later frames had gone: %s", printable(one.file.name))
            self._left_out.append(one.file.name)
        else:
            self._left_out, self._taken = [], time.monotonic()
            waiting = _Waiting(place, one.file, stamp_of(one.file), time.monotonic())
            heapq.heappush(self._waiting, waiting)
            self._last = sorted([*self._last, waiting])[-2:]

    def _landed(self, ended: bool) -> Contents | None:
        """The next file's contents, once nothing more is to be expected of it or before it."""
        head = self._waiting[0]
        quiet = head.unchanged_for()
        patient = quiet < PATIENCE and not ended
        # One file alone may be a stray with a high number, and to follow it would make every true frame late.
        after_a_gap = self._due is not None and head.place > self._due
        if quiet < POLL or (after_a_gap and (patient or (len(self._waiting) < 2 and not ended))):
            return None
        usual = self._usual = self._usual or self._first_impression(ended)
        contents = read_contents(head.file)
        if usual is None or contents.stamp != head.stamp:
            return None
        if usual.fits(contents):
            return contents
        if patient:
            return None
        # Writers that stall together leave the later files emptier still.
        later = (one.file for one in [*self._first(AHEAD), *self._last] if one.place > head.place)
        has_gone_on = any(read_contents(file).is_as_full_as(contents.empty_blocks) for file in later)
        if has_gone_on and len(contents.pages) == usual.pages:
            return contents  # its zeros are the picture's own
        if has_gone_on or ended:
            fault = contents.fault or printable(f"{head.file.name} is blank, or was never finished")
            return contents._replace(pages=[], fault=fault)
        return None

    def _first(self, count: int) -> list[_Waiting]:
        return heapq.nsmallest(count, self._waiting[: 2**count])

    def _first_impression(self, ended: bool) -> Usual | None:
        """A file with one page may be about to get its second, so it takes several to say."""
        counts = [count for one in self._first(AHEAD) if (count := images.count_pages(one.file))]
        if len(counts) < 3 and not ended and len(self._waiting) < AHEAD:
            return None
        pages = max(counts, default=1)
        if pages > (1 if self.paired_by else 2):
            raise LumipivError("these files are stacks, which cannot be followed as they grow. Replay them once whole")
        if pages == 2:
            self.paired_by = "the two pages of each file"
        return Usual(pages)

    def _release(self, contents: Contents) -> Iterator[Frame]:
        assert self._usual
        head, count = heapq.heappop(self._waiting), self._usual.pages
        self._usual.learn(contents)
        self._due = head.place + 1
        if contents.pages and not self._witness:
            self._witness = head, contents.pages[0]
        written = head.stamp[1] / 1e9 if head.stamp else math.nan
        for page in range(count):
            pixels = contents.pages[page] if contents.pages else None
            skipped, self._skipped = self._skipped, False
            name = _name(head.file, page, count)
            yield Frame(pixels, head.place * count + page, written, name, contents.fault, skipped)


def _name(file: Path, page: int, pages: int) -> str:
    return frame_name(Path(file.name), page if pages > 1 else None)
