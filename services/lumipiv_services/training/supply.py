"""A course's samples, streamed from the synthesis replicas while its worker computes."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np
from ray.serve.handle import DeploymentHandle

from lumipiv.learning.model import Arrays
from lumipiv.rig import Rig
from lumipiv.synthesis_options import SynthesisOptions
from lumipiv.v1.replica_pb2 import StudioSetup
from lumipiv.wire import arrow
from lumipiv.wire.synthesis import COLUMNS, filming_setup
from lumipiv_services.dispatch.filming import Filming
from lumipiv_services.dispatch.pool import follow_for_ever, pools

if TYPE_CHECKING:
    from lumipiv.courses.course import Samples

AHEAD_STEPS, AHEAD_BYTES = 64, 2**28  # many, since a course may film for dozens of steps at once


class StreamedFlows:
    """A `Supply`. Each of `flows` is a simulation's name in the storage, and its rig."""

    def __init__(self, synthesis: DeploymentHandle, flows: Sequence[tuple[str, Rig]]) -> None:
        self._flows, self._loop = flows, asyncio.new_event_loop()
        self._pool = pools({"synthesis": synthesis})["synthesis"]
        threading.Thread(target=self._loop.run_forever, name="lumipiv-supply", daemon=True).start()
        self._following = asyncio.run_coroutine_threadsafe(follow_for_ever([self._pool]), self._loop)

    def __call__(self, run: int, options: SynthesisOptions, rig: Rig | None = None, like: Any = None) -> "Samples":
        stored, its_own = self._flows[run]
        setup = StudioSetup(setup=filming_setup(options, rig or its_own, like), stored=stored)
        filming = Filming(self._pool, setup, may_fill_the_machine=False)

        async def gather(start: int, count: int) -> Arrays:
            responses = filming.batches(int(start), int(start + count))
            parts = [arrow.decode(response.samples.arrow_ipc, COLUMNS) async for response in responses]
            return {name: np.concatenate([part[name] for part in parts]) for name in parts[0] if name != "index"}

        return lambda start, count: asyncio.run_coroutine_threadsafe(gather(start, count), self._loop).result()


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
