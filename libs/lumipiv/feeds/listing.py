"""Finds the files that appear in a folder, and numbers them on from those that came before."""

import fnmatch
import os
import re
import time
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from lumipiv.errors import LumipivError
from lumipiv.io import images
from lumipiv.io.names import Family, families
from lumipiv.io.sources import the_recording
from lumipiv.wording import listed, printable

FEWEST_FILES = 4  # to tell how they are named
RECENT = 16  # files that new names are read beside
LISTING_SHARE = 0.05  # of the time that may go on listing the folder


class Numbered(NamedTuple):
    tick: int
    pulse: int | None
    file: Path


def is_frame(name: str, pattern: str) -> bool:
    return name[0] != "." and f".{name.rpartition('.')[2].lower()}" in images.FORMATS and fnmatch.fnmatch(name, pattern)


class Listing:
    """Polls, since notifications do not cross the network shares that cameras write to."""

    def __init__(self, folder: Path, pattern: str, ignore: Collection[Path], patience: float) -> None:
        self.folder, self._pattern, self._patience = folder, pattern, patience
        self._seen = {file.name for file in ignore if file.parent == folder}
        self._strays: dict[Path, float] = {}  # not yet known to be frames, and when each came
        self._recent: deque[Numbered] = deque(maxlen=RECENT)
        self._listing_due = self.changed = time.monotonic()

    def poll(self, *, last: bool = False) -> list[Numbered]:
        """The frames' files that have appeared since the last call."""
        now = time.monotonic()
        names = self._list() if last or now >= self._listing_due else list(self._guess())
        self._seen.update(names)
        if wanted := [name for name in names if is_frame(name, self._pattern)]:
            self._strays |= dict.fromkeys((self.folder / name for name in wanted), now)
            self.changed = now
        if not self._recent:
            return self._number_the_first(last)
        return self._number_on() if wanted else []

    def give_up(self, *, last: bool) -> dict[Path, float]:
        """The images that have turned out to be no frames since the last call, and when each came."""
        latest = time.monotonic() - (0 if last else self._patience)
        old = [file for file, since in self._strays.items() if since <= latest] if self._recent else []
        came = {file: self._strays.pop(file) for file in old}
        return {file: since for file, since in came.items() if file.exists()}  # the others were renamed

    def _list(self) -> list[str]:
        started = time.monotonic()
        try:
            names = [name for name in os.listdir(self.folder) if name not in self._seen]  # noqa: PTH208 (20 times quicker)
        except OSError as error:
            raise LumipivError(printable(f"cannot read {self.folder}: {error.strerror}")) from error
        self._listing_due = started + (time.monotonic() - started) / LISTING_SHARE
        return names

    def _guess(self) -> Iterator[str]:
        """Counts on from the last names, which costs the same however many files there are."""
        for *_, file in list(self._recent)[-2:]:
            for number in re.finditer(r"[0-9]+", file.name):
                for value in range(int(number[0]) + 1, int(number[0]) + 1000):
                    name = f"{file.name[: number.start()]}{value:0{len(number[0])}}{file.name[number.end() :]}"
                    if not os.path.lexists(self.folder / name):
                        break
                    if name not in self._seen:
                        yield name

    def _number_the_first(self, last: bool) -> list[Numbered]:
        self._strays = {file: since for file, since in self._strays.items() if file.is_file()}
        if len(self._strays) < (1 if last else FEWEST_FILES):
            return []
        family = self._the_recording(last)
        if family is None or (len(family.files) < FEWEST_FILES and not last):
            return []
        return self._adopt(_numbered(family))

    def _the_recording(self, last: bool) -> Family | None:
        try:
            return the_recording(list(self._strays))
        except LumipivError:
            # Temporary names can look like a second recording for a while, and a few strays like none.
            sizes = sorted(len(family.files) for family in families(list(self._strays)))
            if last or (len(sizes) > 1 and sizes[-2] >= FEWEST_FILES) or (sizes[-1] >= FEWEST_FILES and self._is_old()):
                raise
            return None

    def _is_old(self) -> bool:
        return time.monotonic() - min(self._strays.values()) > self._patience

    def _number_on(self) -> list[Numbered]:
        known = {one.file: one for one in self._recent}
        newest = self._recent[-1]
        found = next(one for one in families([*known, *self._strays]) if newest.file in one.files)
        again = {one.file: one for one in _numbered(found)}
        if not known.keys() <= again.keys():
            return []
        # Where every other frame was lost for a while, the names alone would show no gaps.
        before, now = (_least_step([among[file].tick for file in known]) for among in (known, again))
        if now > before or (again[newest.file].pulse is None) != (newest.pulse is None):
            raise LumipivError(
                f"{listed([file.name for file in again if file not in known], 3)} changed what the numbering means, "
                "so the frames so far were not in a row. Measure the folder once it is complete"
            )
        start = again[newest.file].tick
        return self._adopt(
            [
                one._replace(tick=newest.tick + (one.tick - start) * before // now)
                for file, one in again.items()
                if file not in known
            ]
        )

    def _adopt(self, numbered: list[Numbered]) -> list[Numbered]:
        for one in numbered:
            del self._strays[one.file]
        self._recent = deque(sorted([*self._recent, *numbered[-RECENT:]]), RECENT)
        return numbered


def _numbered(family: Family) -> list[Numbered]:
    pulses: Sequence[int | None] = family.pulses if family.pulses else [None for _ in family.files]
    return [Numbered(*one) for one in zip(family.ticks, pulses, family.files, strict=True)]


def _least_step(ticks: list[int]) -> int:
    return min((later - tick for tick, later in pairwise(sorted(set(ticks)))), default=1)
