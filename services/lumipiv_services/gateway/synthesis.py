"""SynthesisService, as the gateway serves it."""

import asyncio
from collections import deque
from typing import Any

from ray.serve.handle import DeploymentHandle

from lumipiv.errors import LumipivError
from lumipiv.synthesis_options import LAST_INDEX
from lumipiv.v1.jobs_pb2 import JOB_STATE_SUCCEEDED
from lumipiv.v1.replica_pb2 import StudioSetup, SynthesizeBatchRequest, SynthesizeBatchResponse
from lumipiv.v1.synthesis_pb2 import SynthesisSetup, SynthesizeRequest
from lumipiv.wire.arrow import MOST_ROWS
from lumipiv.wire.jobs import state_name
from lumipiv.wire.status import Code, Refusal
from lumipiv_services.dispatch.handles import call
from lumipiv_services.dispatch.pool import CALLS_A_REPLICA, Pool, Remembered
from lumipiv_services.inference import RESPONSE_BYTES
from lumipiv_services.jobs.files import upload_name
from lumipiv_services.jobs.records import result_name


class SynthesisServicer:
    def __init__(self, pool: Pool, keeper: DeploymentHandle | None, draining: asyncio.Event) -> None:
        self._pool, self._keeper, self._draining = pool, keeper, draining

    async def Synthesize(self, request: SynthesizeRequest, context: Any) -> None:
        end = request.start + request.count if request.HasField("count") else LAST_INDEX - 1
        if not request.start < end < LAST_INDEX:
            raise LumipivError("ask for at least one sample, with indices below 2^62")
        if request.batch > MOST_ROWS:
            raise Refusal(f"a batch has up to {MOST_ROWS:,} samples", Code.RESOURCE_EXHAUSTED)
        setup = Remembered(StudioSetup(setup=request.setup, stored=await self._stored(request.setup)))
        calls: deque[asyncio.Task[SynthesizeBatchResponse]] = deque()
        following, batch, lanes = request.start, request.batch or 1, 1  # the first call tells a sample's size
        try:
            while following < end or calls:
                if self._draining.is_set():
                    raise Refusal("the server is shutting down", Code.UNAVAILABLE)
                while following < end and len(calls) < lanes:
                    count = min(batch, end - following)
                    calls.append(asyncio.create_task(self._film(setup, following, count)))
                    following += count
                response = await calls.popleft()
                await context.write(response.batch)
                batch = request.batch or min(max(RESPONSE_BYTES // response.sample_bytes, 1), MOST_ROWS)
                lanes = CALLS_A_REPLICA * self._pool.replicas
        finally:
            for unwanted in calls:
                unwanted.cancel()

    async def _film(self, setup: Remembered, start: int, count: int) -> SynthesizeBatchResponse:
        await self._pool.take_turn()
        try:
            request = SynthesizeBatchRequest(start=start, count=count, alone=self._pool.replicas == 1)
            return await self._pool.call(lambda replica: setup.ask(replica.SynthesizeBatch, request))
        finally:
            self._pool.end_turn()

    async def _stored(self, setup: SynthesisSetup) -> str:
        """The flow's name in the storage, if it has one."""
        if setup.WhichOneof("flow") in ("exact", None):
            return ""
        if self._keeper is None:
            raise Refusal("a stored flow needs jobs, which this server does not run", Code.FAILED_PRECONDITION)
        if setup.HasField("upload_sha256"):
            return upload_name(setup.upload_sha256)
        job = await call(self._keeper, "get", setup.job_id)
        if job.state != JOB_STATE_SUCCEEDED:
            raise Refusal(f"job {job.id} has no result: it is {state_name(job)}", Code.FAILED_PRECONDITION)
        return result_name(job.id)
