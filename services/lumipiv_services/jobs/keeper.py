"""The jobs deployment: the one writer of the records. Its runners die with it, and its successor starts them again."""

import asyncio
import hashlib
import logging
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError
from ray.serve import metrics
from ray.serve.handle import DeploymentHandle

from lumipiv import __version__
from lumipiv.errors import LumipivError
from lumipiv.v1 import jobs_pb2 as pb
from lumipiv.v1.models_pb2 import ModelVersion
from lumipiv.wire.jobs import ENDED, state_name
from lumipiv.wire.models import BY_DIGEST
from lumipiv.wire.status import Code, Refusal
from lumipiv_services.config import Config
from lumipiv_services.jobs.files import check_count, fingerprint, is_digest, missing_uploads, plain_path, upload_name
from lumipiv_services.jobs.models import ModelStore
from lumipiv_services.jobs.records import ID_DIGITS, Records, folder_name, parts_name, result_name
from lumipiv_services.jobs.runner import KINDS, Runner, named_paths
from lumipiv_services.storage import Storage
from lumipiv_services.training.crew import Crew
from lumipiv_services.training.groups import free_abandoned
from lumipiv_services.worker import MOST_DEATHS, Answering, settle_in

log = logging.getLogger("ray.serve")

MOST_UNFINISHED = 1000
UPLOADS_KEPT, SWEEP_EVERY = 86_400, 3600  # seconds, for uploads that no job names
FREE_EVERY = 3  # seconds, for what killed trainings had reserved
SHORTEST_ID = 4
SHOWN = 20  # jobs on the page


class Keeper(Answering):
    async def __init__(  # type: ignore[misc]
        self,
        config: Config,
        handles: Mapping[str, DeploymentHandle],
        placement: dict[str, Any],
        running: int,
        crew: Crew,
    ) -> None:
        settle_in()
        self._config, self._handles, self._runner = config, handles, ray.remote(**placement)(Runner)
        self._storage = Storage(config.storage)
        self._records, self._models, self._crew = Records(self._storage), ModelStore(self._storage), crew
        self._jobs = {job.id: job for job in sorted(self._records.all(), key=_place)}  # the oldest first
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._slots = asyncio.Semaphore(running)
        self._training_slots = asyncio.Semaphore(config.training.running)  # its own, since it waits for other jobs
        self._changing = asyncio.Lock()
        self._ended = metrics.Counter("lumipiv_jobs_ended", "Jobs that have ended.", ("state",))
        for job in self._jobs.values():
            if job.state not in ENDED:
                job.state = pb.JOB_STATE_QUEUED
                if not self._lacks(job.kind):  # otherwise it waits for a server that can run it
                    self._start(job)
        self._chores = [asyncio.create_task(chore) for chore in (self._sweep_now_and_then(), _free_now_and_then())]

    def _lacks(self, kind: str) -> list[str]:
        return [name for name in KINDS[kind].needs if name not in self._config.services]

    async def submit(self, request: pb.SubmitJobRequest) -> pb.Job:
        return await self._queue(request, *await asyncio.to_thread(self._identify, request))

    async def submit_all(self, requests: Sequence[pb.SubmitJobRequest], wanted_by: str = "") -> list[pb.Job]:
        """Checks them all before it queues any. `wanted_by` is the job that asks, if one does."""
        checked = []
        for number, request in enumerate(requests, 1):
            try:
                checked.append((request, *await asyncio.to_thread(self._identify, request)))
            except LumipivError as error:
                code = getattr(error, "code", Code.INVALID_ARGUMENT)
                raise Refusal(f"{request.name[:200] or f'run {number}'}: {error}", code) from None
        return [await self._queue(*each, wanted_by) for each in checked]

    async def _queue(self, request: pb.SubmitJobRequest, job_id: str, files_now: str, wanted_by: str = "") -> pb.Job:
        async with self._changing:
            if wanted_by and wanted_by not in self._tasks:
                raise Refusal(f"job {wanted_by} has ended", Code.FAILED_PRECONDITION)
            job = self._jobs.get(job_id)
            stands = await asyncio.to_thread(self._stands, job) if job else False
            if job and stands:
                if job.wanted_by not in ("", wanted_by) and job.state not in ENDED:
                    job.wanted_by = ""
                    await asyncio.to_thread(self._records.save, job)
                return job
            if len(self._tasks) >= MOST_UNFINISHED:
                raise Refusal(f"{MOST_UNFINISHED:,} jobs are unfinished, which is the limit", Code.RESOURCE_EXHAUSTED)
            job = pb.Job(id=job_id, kind=request.WhichOneof("work"), name=request.name, state=pb.JOB_STATE_QUEUED)
            job.wanted_by = wanted_by
            job.submitted.GetCurrentTime()
            await asyncio.to_thread(self._store, job, request, files_now)
            self._jobs.pop(job_id, None)
            self._jobs[job_id] = job
            self._start(job)
            return job

    def _identify(self, request: pb.SubmitJobRequest) -> tuple[str, str]:
        """Checks the request. Returns an id from all that the result depends on, and its files' fingerprint."""
        paths, kind = named_paths(request), str(request.WhichOneof("work"))
        if absent := self._lacks(kind):
            raise Refusal(f"a {kind} job needs {absent[0]}, which this server does not run", Code.FAILED_PRECONDITION)
        if len(request.name) > 200:
            raise LumipivError("the name is longer than 200 characters")
        check_count(paths)
        check_count(request.files)
        if len({str(plain_path(file.path)).lstrip("/") for file in request.files}) < len(request.files):
            raise LumipivError("two of the files have the same path")
        KINDS[kind].settle(getattr(request, kind), self._models, self._crew)
        files_now = fingerprint(paths, self._config.roots)
        uploads = sorted((file.path, file.sha256) for file in request.files)
        work = getattr(request, kind).SerializeToString(deterministic=True)
        digest = hashlib.sha256(ascii((__version__, kind, work, uploads, files_now)).encode())
        return digest.hexdigest()[:ID_DIGITS], files_now

    def _stands(self, job: pb.Job) -> bool:
        """Whether it has its result, or is on its way to one."""
        return (
            self._storage.has([result_name(job.id)])[0]
            if job.state == pb.JOB_STATE_SUCCEEDED
            else job.state not in ENDED
        )

    def _store(self, job: pb.Job, request: pb.SubmitJobRequest, files_now: str) -> None:
        if missing := missing_uploads(self._storage, [file.sha256 for file in request.files]):
            raise Refusal(f"{len(missing)} of the files are not uploaded: {missing[0]}", Code.FAILED_PRECONDITION)
        self._records.save_request(job.id, request, files_now)
        self._records.save(job)

    async def get(self, start: str) -> pb.Job:
        if start in self._jobs:
            return self._jobs[start]
        found = [job for job_id, job in self._jobs.items() if len(start) >= SHORTEST_ID and job_id.startswith(start)]
        if len(found) > 1:
            raise LumipivError(f"the ids of {len(found)} jobs start with {start}")
        if not found:
            raise Refusal(f"there is no job {start[:40]!r}", Code.NOT_FOUND)
        return found[0]

    async def page(self, size: int, token: str) -> pb.ListJobsResponse:
        if token and not token.replace("-", "").isalnum():
            raise LumipivError("the page token is not from this server")
        older = sorted((job for job in self._jobs.values() if not token or _place(job) < token), key=_place)[::-1]
        token = _place(older[size - 1]) if len(older) > size else ""
        return pb.ListJobsResponse(
            jobs=[_without(job, "summary_json", "losses") for job in older[:size]], next_page_token=token
        )

    async def overview(self) -> tuple[list[pb.Job], Counter[str]]:
        """The jobs to show, those under way first, and how many are in each state."""
        jobs = sorted(self._jobs.values(), key=lambda job: job.state == pb.JOB_STATE_RUNNING)[::-1]
        return [_without(job, "summary_json") for job in jobs[:SHOWN]], Counter(state_name(job) for job in jobs)

    async def cancel(self, start: str) -> pb.Job:
        async with self._changing:
            job = await self.get(start)
            for one in job, *(other for other in self._jobs.values() if other.wanted_by == job.id):
                if task := self._tasks.pop(one.id, None):
                    task.cancel()
                    await asyncio.wait([task])
                if one.state not in ENDED:
                    await self._end(one, pb.JOB_STATE_CANCELLED)
            return job

    async def publish(self, name: str, reference: str, job_id: str) -> ModelVersion:
        async with self._changing:
            return await asyncio.to_thread(self._models.add, name, reference, job_id)

    async def delete(self, start: str) -> None:
        async with self._changing:
            job = await self.get(start)
            if job.state not in ENDED:
                raise Refusal(f"job {job.id} is {state_name(job)}. Cancel it first", Code.FAILED_PRECONDITION)
            its_own = await asyncio.to_thread(self._uploads_of, job.id)
            await asyncio.to_thread(self._storage.remove, folder_name(job.id))
            del self._jobs[job.id]
            await asyncio.to_thread(self._remove_unused, its_own)

    async def sweep(self, age: float) -> None:
        """Removes the uploads that are this many seconds old, unless a job names them."""
        async with self._changing:
            old = await asyncio.to_thread(self._storage.names_in, "uploads", age)
            await asyncio.to_thread(self._remove_unused, set(filter(is_digest, old)))

    async def _sweep_now_and_then(self) -> None:
        while True:
            with suppress(OSError):
                await self.sweep(UPLOADS_KEPT)
            await asyncio.sleep(SWEEP_EVERY)

    def _uploads_of(self, job_id: str) -> set[str]:
        try:
            request = self._records.request(job_id)[0]
        except LumipivError:  # such a job can never run again
            return set()
        model = request.measure.options.model.partition(BY_DIGEST)[2]
        return {file.sha256 for file in request.files} | ({model} if model else set())

    def _remove_unused(self, digests: set[str]) -> None:
        for job_id in self._jobs:
            digests -= self._uploads_of(job_id) if digests else set()
        for digest in digests:
            self._storage.remove(upload_name(digest))

    def _start(self, job: pb.Job) -> None:
        self._tasks[job.id] = asyncio.create_task(self._see_through(job))

    async def _see_through(self, job: pb.Job) -> None:
        summary = error = ""
        async with self._training_slots if job.kind == "train" else self._slots:
            job.state = pb.JOB_STATE_RUNNING
            try:
                summary = await self._run_despite_deaths(job)
            except Exception as fault:
                cause = fault.cause if isinstance(fault, RayTaskError) else fault
                error = str(cause)
                if not isinstance(cause, LumipivError):
                    log.exception("job %s failed", job.id)
                    error = f"the server failed ({type(cause).__name__}). Its log says why"
        async with self._changing:
            del self._tasks[job.id]
            job.summary_json, job.error = summary, error[:2000]
            await self._end(job, pb.JOB_STATE_FAILED if error else pb.JOB_STATE_SUCCEEDED)

    async def _run_despite_deaths(self, job: pb.Job) -> str:
        deaths = 0
        while deaths <= MOST_DEATHS:
            done = job.done
            try:
                return await self._run(job)
            except (RayActorError, OutOfMemoryError):
                deaths = 1 if job.done > done else deaths + 1
        raise LumipivError(f"its worker died {deaths} times in a row, perhaps for want of memory")

    async def _run(self, job: pb.Job) -> str:
        room = await asyncio.to_thread(self._storage.workroom, job.id)
        runner: Any = self._runner.remote()
        result = asyncio.ensure_future(runner.run.remote(job.id, self._config, self._handles, self._crew, room))
        try:
            while not result.done():
                await asyncio.wait([result], timeout=0.25)
                _advance(job, await runner.progress.remote())
            return result.result()
        finally:
            result.cancel()
            ray.kill(runner)
            await asyncio.to_thread(shutil.rmtree, room, ignore_errors=True)

    async def _end(self, job: pb.Job, state: "pb.JobState") -> None:
        ended = pb.Job()
        ended.CopyFrom(job)
        ended.state = state
        ended.ended.GetCurrentTime()
        try:
            await asyncio.to_thread(self._records.save, ended)
            if state == pb.JOB_STATE_SUCCEEDED:
                await asyncio.to_thread(self._storage.remove, parts_name(job.id))
        except (LumipivError, OSError) as error:  # a restart will run it again
            log.warning("cannot record the end of job %s: %s", job.id, error)
            ended.error = f"{ended.error} A restart will run it again, since its end is not recorded: {error}".strip()
        job.CopyFrom(ended)  # only now, so that no client hears of what a restart would undo
        self._ended.inc(tags={"state": state_name(job)})


def _place(job: pb.Job) -> str:
    return f"{job.submitted.ToMicroseconds():020}-{job.id}"


def _advance(job: pb.Job, progress: pb.Job) -> None:
    """A runner that has been started again goes over what was done, which is no step back."""
    if progress.unit and (progress.unit != job.unit or progress.done >= job.done):
        job.done, job.total, job.unit = progress.done, progress.total, progress.unit
        del job.losses[:]
        job.losses.extend(progress.losses)


def _without(job: pb.Job, *fields: Any) -> pb.Job:
    brief = pb.Job()
    brief.CopyFrom(job)
    for name in fields:
        brief.ClearField(name)
    return brief


async def _free_now_and_then() -> None:
    while True:
        try:
            await asyncio.to_thread(free_abandoned)
        except Exception as error:
            log.warning("cannot free what an ended training had reserved: %s", error)
        await asyncio.sleep(FREE_EVERY)
