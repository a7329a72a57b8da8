"""What a command prints: notices and progress on stderr, and its summary on stdout, in words or as JSON."""

import json
import logging
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, Self, TextIO

from cyclopts import Parameter

from lumipiv.wording import printable

JsonFlag = Annotated[bool, Parameter(name="--json", help="Print the summary as JSON, and nothing else.")]
SECONDS_BETWEEN_LINES = 5  # of progress, where stderr is a log and not a terminal


def say(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def show_error(message: str, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"error": printable(message)}))
    else:
        say(f"error: {message}", sys.stderr)


class Report(logging.Handler):
    """Shows the library's notices while it is entered, or keeps them for the JSON summary."""

    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json
        self._notices: list[str] = []
        self._bar: Any = None
        self._last_line = time.monotonic()
        self._logger = logging.getLogger("lumipiv")
        # The decoders' own complaints come back as errors that name the file.
        self._decoders = [logging.getLogger(name) for name in ("tifffile", "imagecodecs")]
        self._silence = logging.NullHandler()

    def __enter__(self) -> Self:
        self._level = self._logger.level
        self._logger.setLevel(logging.INFO)
        self._logger.addHandler(self)
        for logger in self._decoders:
            logger.addHandler(self._silence)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_bar()
        self._logger.setLevel(self._level)
        self._logger.removeHandler(self)
        for logger in self._decoders:
            logger.removeHandler(self._silence)

    def emit(self, record: logging.LogRecord) -> None:
        if self._as_json:
            self._notices.append(printable(record.getMessage()))
        elif self._bar:
            self._bar.console.print(
                printable(record.getMessage()), markup=False, emoji=False, highlight=False, soft_wrap=True
            )
        else:
            say(record.getMessage(), sys.stderr)

    def progress(self, done: int, total: int, unit: str = "pairs") -> None:
        if self._as_json or total < 2:
            return
        if sys.stderr.isatty():
            self._bar = self._bar or _start_bar(total, unit)
            self._bar.update(self._bar.task_ids[0], completed=done)
        elif done in (1, total) or time.monotonic() - self._last_line > SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            say(f"{done}/{total} {unit}", sys.stderr)

    def counting(self, unit: str) -> Callable[[int, int], None]:
        """The progress of the next piece of work."""
        self._stop_bar()
        return partial(self.progress, unit=unit)

    def conclude(self, summary: Mapping[str, Any], words: str) -> None:
        self._stop_bar()
        if self._as_json:
            print(json.dumps({**summary, "notices": self._notices}), flush=True)
        else:
            say(words, sys.stdout)

    def _stop_bar(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None


def _start_bar(total: int, unit: str) -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = BarColumn(), MofNCompleteColumn(), unit, TimeRemainingColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=2)
    bar.add_task("", total=total)
    bar.start()
    return bar
