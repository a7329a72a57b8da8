"""FlowService, as the gateway serves it."""

from typing import Any

from ray.serve.handle import DeploymentHandle

from lumipiv.errors import LumipivError
from lumipiv.v1.flow_pb2 import SimulateRequest, SimulateResponse
from lumipiv_services.dispatch.handles import call

MOST_RUNS = 1000


class FlowServicer:
    def __init__(self, keeper: DeploymentHandle) -> None:
        self._keeper = keeper

    async def Simulate(self, request: SimulateRequest, context: Any) -> SimulateResponse:
        if not 1 <= len(request.runs) <= MOST_RUNS or not all(run.HasField("simulate") for run in request.runs):
            raise LumipivError(f"give 1 to {MOST_RUNS:,} runs, each with simulate as its work")
        return SimulateResponse(jobs=await call(self._keeper, "submit_all", list(request.runs)))
