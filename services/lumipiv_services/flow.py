"""The flow service: stateless replicas that each take a simulation some seconds further."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

from ray.serve import metrics

from lumipiv.kernels.devices import choose_device
from lumipiv.options import check_as
from lumipiv.rig import read_rig
from lumipiv.simulation_options import SimulationOptions
from lumipiv.simulation_run import Arrays, Run
from lumipiv_services.worker import Answering, settle_in


class FlowReplica(Answering):
    def __init__(self, cpus: float, threads: int, storage: str) -> None:
        settle_in(cpus, threads)
        self._engine = ThreadPoolExecutor(1, "lumipiv-engine")  # one, for a leg whose job has gone may still be running
        self._legs = metrics.Counter("lumipiv_flow_legs", "Legs of simulations done.")

    async def leg(self, rig: str, settings: str, state: Arrays | None) -> tuple[Arrays, Arrays]:
        done = await asyncio.wrap_future(self._engine.submit(lambda: _run(rig, settings).leg(state)))
        self._legs.inc()
        return done


@lru_cache(maxsize=1)  # its solver's arrays serve the next leg too
def _run(rig: str, settings: str) -> Run:
    return Run(read_rig(json.loads(rig)), check_as(SimulationOptions, json.loads(settings)), choose_device())
