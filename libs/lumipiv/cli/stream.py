"""`lumipiv stream`."""

import logging
import signal
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from lumipiv.cli.flags import with_options
from lumipiv.cli.report import SECONDS_BETWEEN_LINES, JsonFlag, Report, say
from lumipiv.cli.server import CaFlag, ServerFlag, TokenFileFlag, connect
from lumipiv.cli.summaries import obtained
from lumipiv.errors import LumipivError
from lumipiv.wording import counted

if TYPE_CHECKING:
    from lumipiv.shots import Answer

log = logging.getLogger(__name__)

_SOURCE = Group("Source")


def stream(
    *sources: Annotated[
        str, Parameter(name="SOURCE", help="A recording, a video, a folder that is being written, or rtsp://...")
    ],
    output: Annotated[str | None, Parameter(alias="-o", help="A NetCDF file to record the fields in.")] = None,
    overwrite: Annotated[bool, Parameter(help="Replace the output, or another run's unfinished work on it.")] = False,
    recover: Annotated[bool, Parameter(help="Write the output from what a killed stream left, and stop.")] = False,
    live: Annotated[bool, Parameter(help="Skip to the newest pair when behind. Otherwise nothing is lost.")] = False,
    name: Annotated[str | None, Parameter(help="What the live page calls the stream. Default: the source's.")] = None,
    watch: Annotated[
        bool | None,
        Parameter(
            help="Follow a folder as it grows. Default: if it is empty or is seen to grow.",
            negative="--no-watch",
            group=_SOURCE,
        ),
    ] = None,
    idle: Annotated[
        str | None, Parameter(help="End once a camera has sent nothing for this long, such as 10s.", group=_SOURCE)
    ] = None,
    speed: Annotated[
        str | None, Parameter(help="Replay at this many times the recording's rate, or max. Default: 1.", group=_SOURCE)
    ] = None,
    loop: Annotated[bool, Parameter(help="Replay again and again.", group=_SOURCE)] = False,
    server: ServerFlag = None,
    token_file: TokenFileFlag = None,
    ca: CaFlag = None,
    as_json: JsonFlag = False,
    **flags: Any,
) -> int:
    """Have a server measure a recording or a camera, pair by pair.

    Ctrl-C ends the stream, and the output then has all that was answered.
    """
    if recover and (sources or output is None):
        raise LumipivError("recover takes only the output, as in: lumipiv stream --recover -o run.nc")
    if not (sources or recover):
        raise LumipivError("name a recording, a folder or an address, as in: lumipiv stream FOLDER -o run.nc")
    from lumipiv.io.recorder import Recorder
    from lumipiv.streaming import answers

    with ExitStack() as stack:
        report = stack.enter_context(Report(as_json=as_json))
        recorder = None if output is None else Recorder(output, overwrite=overwrite, recover=recover)
        if recorder:
            stack.callback(recorder.close)
        if recorder and recover:
            summary = recorder.finish()
            report.conclude(summary, f"wrote {summary['output']}: {counted(summary['pairs'], 'pair')}")
            return 0
        client = stack.enter_context(connect(server, token_file, ca))
        source = sources[0] if len(sources) == 1 else list(sources)
        flags |= {"live": live, "name": name, "watch": watch, "idle": idle, "speed": speed, "loop": loop}
        tally, fault, interrupted = _Tally(), None, False
        try:
            with (
                _on(signal.default_int_handler, signal.SIGTERM),
                _status_line(tally, as_json) as show,
                closing(answers(source, client, recorder, **flags)) as answered,
            ):
                for answer in answered:
                    tally.add(answer)
                    show()
            if tally.pairs == tally.failed:
                raise LumipivError(f"no pair could be measured: {tally.failure or 'none came'}")
        except KeyboardInterrupt:
            interrupted = True
        except Exception as error:
            fault = error
        summary = {"output": None, **tally.summary(), "interrupted": interrupted}
        if recorder and recorder.has_answers:
            with _on(signal.SIG_IGN, signal.SIGINT, signal.SIGTERM):  # Ctrl-C is often pressed twice
                if not as_json:
                    say(f"writing {recorder.output}", sys.stderr)
                summary |= recorder.finish()
        if isinstance(fault, LumipivError) and summary["output"]:
            raise LumipivError(f"{fault}. {summary['output']} has the {counted(summary['pairs'], 'pair')} so far")
        if fault:
            raise fault
        if recorder and not summary["output"]:
            log.warning("no pair was answered, so %s was not written", recorder.output)
        report.conclude(summary, _in_words(summary))
    return 0


with_options(stream, without=["device"])


class _Tally:
    def __init__(self) -> None:
        self.pairs = self.failed = self.skipped = 0
        self.failure = ""
        self._started, self._shares, self._inferred, self._latencies = time.monotonic(), 0.0, 0.0, 0.0
        self._recent: deque[tuple[float, float, dict[str, float]]] = deque(maxlen=30)

    def add(self, answer: "Answer") -> None:
        from lumipiv.planar.field import Status
        from lumipiv.results import measured_share

        share = {how.name.lower(): measured_share(answer.values["status"], how) for how in Status}
        self.pairs += 1
        self.failed += bool(answer.failure)
        self.failure = answer.failure or self.failure
        self.skipped += len(answer.skipped)
        self._shares += share["measured"]
        self._inferred += share["inferred"]
        self._latencies += answer.latency
        self._recent.append((time.monotonic(), answer.latency, share))

    def line(self) -> str:
        (first, *_), (last, latency, share) = self._recent[0], self._recent[-1]
        rate = f", {(len(self._recent) - 1) / (last - first):.1f} a second" if last > first else ""
        return (
            f"{counted(self.pairs, 'pair')}{rate}, latency {latency * 1000:.0f} ms, "
            f"{self.skipped} skipped, {self.failed} failed, {obtained(share)}"
        )

    def summary(self) -> dict[str, Any]:
        return {
            "pairs": self.pairs,
            "failed": self.failed,
            "skipped": self.skipped,
            "measured": self._shares / max(self.pairs - self.failed, 1),
            "inferred": self._inferred / max(self.pairs - self.failed, 1),
            "mean_latency": round(self._latencies / max(self.pairs, 1), 4),
            "seconds": round(time.monotonic() - self._started, 2),
        }


@contextmanager
def _status_line(tally: _Tally, as_json: bool) -> Iterator[Any]:
    """Gives a function to call after each answer. A terminal has one line that changes, and a log a line at times."""
    from rich.console import Console
    from rich.live import Live

    shown = -float("inf")

    def print_at_times() -> None:
        nonlocal shown
        if not as_json and time.monotonic() - shown > SECONDS_BETWEEN_LINES:
            shown = time.monotonic()
            say(tally.line(), sys.stderr)

    if as_json or not sys.stderr.isatty():
        yield print_at_times
        return
    with Live("", console=Console(stderr=True, highlight=False), transient=True) as line:
        yield lambda: line.update(tally.line())


@contextmanager
def _on(handler: Any, *signals: signal.Signals) -> Iterator[None]:
    earlier = {number: signal.signal(number, handler) for number in signals}
    try:
        yield
    finally:
        for number, before in earlier.items():
            signal.signal(number, before)


def _in_words(summary: dict[str, Any]) -> str:
    return (
        ("stopped; " if summary["interrupted"] else "")
        + (f"wrote {summary['output']}: " if summary["output"] else "")
        + f"{counted(summary['pairs'], 'pair')} ({summary['failed']} failed, {summary['skipped']} skipped), "
        f"{obtained(summary)}, mean latency {summary['mean_latency'] * 1000:.0f} ms, "
        f"in {summary['seconds']:.1f} s"
    )
