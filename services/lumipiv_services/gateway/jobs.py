"""JobService, as the gateway serves it. The keeper has the records, and files go straight to and from storage."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from typing import Any

from ray.serve.handle import DeploymentHandle

from lumipiv.errors import LumipivError
from lumipiv.v1 import jobs_pb2 as pb
from lumipiv.wire.jobs import ENDED, state_name
from lumipiv.wire.status import Code, Refusal
from lumipiv.wire.uploads import PIECE_BYTES
from lumipiv_services.dispatch.handles import call
from lumipiv_services.jobs.files import missing_uploads, upload_name
from lumipiv_services.jobs.records import result_name
from lumipiv_services.storage import Storage

WATCH_EVERY = 0.25  # seconds
MOST_UPLOAD_BYTES = 2**38


class JobServicer:
    def __init__(self, keeper: DeploymentHandle, storage: Storage, draining: asyncio.Event) -> None:
        self._keeper, self._storage, self._draining = keeper, storage, draining

    async def FindMissingFiles(self, request: pb.FindMissingFilesRequest, context: Any) -> pb.FindMissingFilesResponse:
        missing = await asyncio.to_thread(missing_uploads, self._storage, request.sha256)
        return pb.FindMissingFilesResponse(sha256=missing)

    async def UploadFile(self, requests: AsyncIterator[pb.UploadFileRequest], context: Any) -> pb.UploadFileResponse:
        try:
            await self._receive(requests)
        except Refusal as refusal:
            if refusal.code == Code.RESOURCE_EXHAUSTED:  # no job holds what came before it, so no one could delete that
                await call(self._keeper, "sweep", 0)
            raise
        return pb.UploadFileResponse()

    async def _receive(self, requests: AsyncIterator[pb.UploadFileRequest]) -> None:
        piece = await anext(requests, pb.UploadFileRequest())
        name, digest = upload_name(piece.sha256), hashlib.sha256()
        with self._storage.draft() as draft:
            with draft.open("wb") as file:

                def keep(content: bytes) -> None:
                    if file.tell() + len(content) > MOST_UPLOAD_BYTES:
                        raise Refusal("the file is over the limit of 256 GiB", Code.RESOURCE_EXHAUSTED)
                    digest.update(content)
                    file.write(content)

                await asyncio.to_thread(keep, piece.content)
                async for piece in requests:
                    await asyncio.to_thread(keep, piece.content)
            if upload_name(digest.hexdigest()) != name:
                raise LumipivError("the content does not match its sha256. Is the file still being written?")
            await asyncio.to_thread(self._storage.put, draft, name)

    async def SubmitJob(self, request: pb.SubmitJobRequest, context: Any) -> pb.SubmitJobResponse:
        return pb.SubmitJobResponse(job=await call(self._keeper, "submit", request))

    async def GetJob(self, request: pb.GetJobRequest, context: Any) -> pb.GetJobResponse:
        return pb.GetJobResponse(job=await call(self._keeper, "get", request.id))

    async def WatchJob(self, request: pb.WatchJobRequest, context: Any) -> None:
        last = pb.Job(id=request.id)
        while not self._draining.is_set():
            job = await call(self._keeper, "get", last.id)
            if job != last:
                await context.write(pb.WatchJobResponse(job=job))
            if job.state in ENDED:
                return
            last = job
            await asyncio.sleep(WATCH_EVERY)
        raise Refusal("the server is shutting down", Code.UNAVAILABLE)

    async def ListJobs(self, request: pb.ListJobsRequest, context: Any) -> pb.ListJobsResponse:
        return await call(self._keeper, "page", min(request.page_size or 100, 1000), request.page_token)

    async def CancelJob(self, request: pb.CancelJobRequest, context: Any) -> pb.CancelJobResponse:
        return pb.CancelJobResponse(job=await call(self._keeper, "cancel", request.id))

    async def DeleteJob(self, request: pb.DeleteJobRequest, context: Any) -> pb.DeleteJobResponse:
        await call(self._keeper, "delete", request.id)
        return pb.DeleteJobResponse()

    async def FetchResult(self, request: pb.FetchResultRequest, context: Any) -> None:
        job = await call(self._keeper, "get", request.id)
        if job.state != pb.JOB_STATE_SUCCEEDED:
            raise Refusal(f"job {job.id} has no result: it is {state_name(job)}", Code.FAILED_PRECONDITION)
        file = await asyncio.to_thread(self._storage.open, result_name(job.id))
        if file is None:
            raise Refusal(f"the result of job {job.id} is gone from the storage. Submit it again", Code.DATA_LOSS)
        with file:
            if request.offset > file.size():
                raise Refusal(f"the result has only {file.size()} bytes", Code.OUT_OF_RANGE)
            file.seek(request.offset)
            while content := await asyncio.to_thread(file.read, PIECE_BYTES):
                await context.write(pb.FetchResultResponse(content=content))
