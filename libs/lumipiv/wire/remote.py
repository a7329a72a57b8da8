"""A measurement whose pairs are read and settled here, and measured somewhere else."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import PurePath
from typing import Any

import numpy as np

from lumipiv.job import Job, Loaded, Outcome
from lumipiv.options import Options, check_options
from lumipiv.shots import Shot
from lumipiv.wire.connection import Connection
from lumipiv.wire.exchange import Exchange
from lumipiv.wire.inference import EXCLUSIONS, Row, Setup, options_message
from lumipiv.wire.models import Models
from lumipiv.wording import printable

Measurer = Callable[[Setup, Iterable[Shot]], Iterator[Row]]  # answers every pair, in order


class RemoteJob(Job):
    batch_size = 4

    def __init__(self, source: Any, options: Options, measurer: Measurer, place: str) -> None:
        """`options.model` is a `Model` by now, if there is one."""
        options_message(options)  # refuses what a server cannot be told, before any frame is read
        super().__init__(source, options)
        self._measurer, self._place = measurer, place
        self._sends_whole = bool(options.model and options.region)  # a model must know where the region lies

    @property
    def device(self) -> str:
        return self._place

    def plan(self) -> dict[str, Any]:
        return super().plan() | {"device": "server"}

    def outcomes(self, positions: Sequence[int], background: np.ndarray | None) -> Iterator[Outcome]:
        unread: deque[Loaded] = deque()
        moving = [name for name, exclusion in self.exclusions.items() if exclusion.moves]

        def shots() -> Iterator[Shot]:
            for position in positions:
                pair = self.load(position)
                if pair.frames is None:
                    unread.append(pair)
                else:
                    regions = (self._sent(pair.excluded[name]) if name in moving else None for name in EXCLUSIONS)
                    yield Shot(self._sent(pair.frames), position, np.nan, *regions)

        def failed_before(end: float) -> Iterator[Outcome]:
            while unread and unread[0].position < end:
                yield self.unread(unread.popleft())

        setup = self._setup(background)
        for _, alike in groupby(shots(), lambda shot: shot.pixels.dtype):  # a stream has one type of pixel
            for row in self._measurer(setup, alike):
                yield from failed_before(row.sequence)
                yield Outcome(row.sequence, row.field, row.failure)
        yield from failed_before(np.inf)

    def _sent(self, cut: np.ndarray) -> np.ndarray:
        """The region alone, or in its place in blank frames."""
        if not self._sends_whole:
            return cut
        whole = np.zeros((*cut.shape[:-2], *self.recording.shape), cut.dtype)
        whole[..., *self.box] = cut
        return whole

    def _setup(self, background: np.ndarray | None) -> Setup:
        settled = ["range"] if self._sends_whole else ["range", "region"]
        told = {name: value for name, value in self.options.record().items() if name not in settled}
        images = {
            name: self._sent(exclusion.of_pair(self.recording.pairs[0])[0, *self.box])
            for name, exclusion in self.exclusions.items()
            if not exclusion.moves
        }
        images |= {} if background is None else {"background": background}
        name = PurePath(self.recording.frames.origin().get("folder", "")).name
        return Setup(check_options(told | {"model": self.options.model}), images, name=printable(name)[:200])


def job_on(connection: Connection, source: Any, options: Options) -> RemoteJob:
    def measurer(setup: Setup, shots: Iterable[Shot]) -> Iterator[Row]:
        for answer in Exchange(connection, setup, shots):
            yield Row(answer.sequence, answer.timestamp, answer.failure, answer.values)

    connection.check()
    if options.model:
        options = options.model_copy(update={"model": Models(connection).resolved(options.model)})
    return RemoteJob(source, options, measurer, connection.address)
