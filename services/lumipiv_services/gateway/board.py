"""What the gateway knows of its streams, the services and the jobs, for the page to show."""

import itertools
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lumipiv.options import Options
from lumipiv.results import Field, Grid

RECENT = 5.0  # seconds over which the rate and the latency are taken
ENDED_KEPT = 3  # streams that stay on the page once they have ended


class View(NamedTuple):
    """A stream's newest pair and its field."""

    sequence: int
    frames: np.ndarray  # (2, H, W), whole and in image order
    field: Field  # on (y, x), with y up
    failure: str
    grid: Grid
    options: Options


class Delivery(NamedTuple):
    at: float
    pairs: int
    latency: float


@dataclass
class StreamCard:
    id: int
    name: str
    live: bool
    started: float = field(default_factory=time.monotonic)
    ended: bool = False
    pairs: int = 0  # answered, the failed among them
    failed: int = 0
    skipped: int = 0
    waiting: int = 0  # received and not yet answered
    view: Callable[[], View] | None = None  # made only if someone looks
    _recent: deque[Delivery] = field(default_factory=lambda: deque(maxlen=4096))

    def deliver(self, pairs: int, failed: int, latency: float, view: Callable[[], View]) -> None:
        self.pairs, self.failed, self.view = self.pairs + pairs, self.failed + failed, view
        self._recent.append(Delivery(time.monotonic(), pairs, latency))

    def summary(self) -> dict[str, Any]:
        now = time.monotonic()
        recent = [delivery for delivery in self._recent if now - delivery.at < RECENT and not self.ended]
        latencies = np.percentile([delivery.latency for delivery in recent], [50, 99]) if recent else None
        return {
            **{name: getattr(self, name) for name in ("id", "name", "live", "ended")},
            **{name: getattr(self, name) for name in ("pairs", "failed", "skipped", "waiting")},
            "rate": sum(delivery.pairs for delivery in recent) / min(RECENT, max(now - self.started, 1e-3)),
            "latency": None if latencies is None else {"median": latencies[0], "p99": latencies[1]},
        }


class Board:
    def __init__(self) -> None:
        self.streams: dict[int, StreamCard] = {}
        self.services: list[dict[str, Any]] = []  # name, status, replicas, starting, min_replicas, max_replicas
        self.jobs: list[dict[str, Any]] = []  # those under way first, each a `JobRecord` as a dict
        self.job_counts: dict[str, int] = {}  # by state
        self._ids = itertools.count(1)

    def open(self, name: str, *, live: bool) -> StreamCard:
        number = next(self._ids)
        self.streams[number] = StreamCard(number, name or f"stream {number}", live)
        return self.streams[number]

    def close(self, card: StreamCard) -> None:
        card.ended, card.waiting = True, 0
        if card.view is None:
            del self.streams[card.id]
        for old in [other for other in self.streams.values() if other.ended][:-ENDED_KEPT]:
            del self.streams[old.id]

    def overview(self) -> dict[str, Any]:
        streams = [card.summary() for card in reversed(self.streams.values())]
        return {"streams": streams, "services": self.services, "jobs": self.jobs}
