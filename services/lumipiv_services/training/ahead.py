"""Keeps a worker from waiting for its examples."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from lumipiv.learning.model import Arrays

AHEAD_STEPS, AHEAD_BYTES = 64, 2**28  # many, since a course may film for dozens of steps at once


class Ahead:
    """A lesson's `examples`, made in another thread before they are asked for. They depend only on step and slot."""

    def __init__(self, examples: Callable[[int, range], Arrays], steps: int) -> None:
        self._examples, self._steps = examples, steps
        self._maker = ThreadPoolExecutor(1, "lumipiv-ahead")
        self._coming: dict[tuple[int, range], Future[Arrays]] = {}

    def __call__(self, step: int, slots: range) -> Arrays:
        made = (self._coming.pop((step, slots), None) or self._maker.submit(self._examples, step, slots)).result()
        ahead = min(max(AHEAD_BYTES // sum(values.nbytes for values in made.values()), 1), AHEAD_STEPS)
        for later in range(step + 1, min(step + 1 + ahead, self._steps)):
            if (later, slots) not in self._coming:
                self._coming[later, slots] = self._maker.submit(self._examples, later, slots)
        return made

    def close(self) -> None:
        self._maker.shutdown(cancel_futures=True)
