"""A course's samples, streamed from the synthesis replicas."""

import asyncio
import threading
from collections.abc import Sequence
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
