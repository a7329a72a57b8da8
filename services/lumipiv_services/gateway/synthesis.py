"""SynthesisService, as the gateway serves it."""

import asyncio
from contextlib import aclosing
from typing import Any

from ray.serve.handle import DeploymentHandle

from lumipiv.errors import LumipivError
from lumipiv.synthesis_options import LAST_INDEX
from lumipiv.v1.jobs_pb2 import JOB_STATE_SUCCEEDED
from lumipiv.v1.replica_pb2 import StudioSetup
from lumipiv.v1.synthesis_pb2 import SynthesisSetup, SynthesizeRequest
from lumipiv.wire.arrow import MOST_ROWS
from lumipiv.wire.jobs import state_name
from lumipiv.wire.status import Code, Refusal
from lumipiv_services.dispatch.filming import Filming
from lumipiv_services.dispatch.handles import call
from lumipiv_services.dispatch.pool import Pool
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
        setup = StudioSetup(setup=request.setup, stored=await self._stored(request.setup))
        filming = Filming(self._pool, setup, may_fill_the_machine=True)
        async with aclosing(filming.batches(request.start, end, request.batch)) as batches:
            async for batch in batches:
                if self._draining.is_set():
                    raise Refusal("the server is shutting down", Code.UNAVAILABLE)
                await context.write(batch)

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
