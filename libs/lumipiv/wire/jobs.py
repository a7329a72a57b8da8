"""The client's side of jobs."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Self

import grpc

from lumipiv.errors import LumipivError
from lumipiv.io.netcdf import SUFFIXES
from lumipiv.io.output import check_output, drafting
from lumipiv.io.sources import is_path
from lumipiv.options import check_as, check_options
from lumipiv.rig import read_rig
from lumipiv.series import Progress
from lumipiv.simulation_options import SimulationOptions
from lumipiv.v1 import flow_pb2, jobs_pb2
from lumipiv.v1.flow_pb2_grpc import FlowServiceStub
from lumipiv.v1.jobs_pb2_grpc import JobServiceStub
from lumipiv.wire.connection import Connection
from lumipiv.wire.inference import EXCLUSIONS, options_message, set_options
from lumipiv.wire.status import Code, Refusal
from lumipiv.wire.uploads import ON_SERVER, Uploads
from lumipiv.wording import one_line, printable

ENDED = jobs_pb2.JOB_STATE_SUCCEEDED, jobs_pb2.JOB_STATE_FAILED, jobs_pb2.JOB_STATE_CANCELLED


def state_name(job: jobs_pb2.Job) -> str:
    return jobs_pb2.JobState.Name(job.state).removeprefix("JOB_STATE_").lower()


@dataclass(frozen=True)
class JobRecord:
    id: str
    kind: str
    name: str
    state: str  # queued, running, succeeded, failed or cancelled
    done: int
    total: int  # 0 until it is known
    error: str
    submitted: float  # Unix time
    summary: dict[str, Any]  # once it has succeeded

    @classmethod
    def read(cls, job: jobs_pb2.Job) -> Self:
        submitted, summary = job.submitted.ToMilliseconds() / 1000, json.loads(job.summary_json or "{}")
        return cls(job.id, job.kind, job.name, state_name(job), job.done, job.total, job.error, submitted, summary)


class Jobs:
    """`Client.jobs`. A job is named by its record, its id, or enough of the id's start."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._stub = connection, JobServiceStub(connection.channel)

    def submit(self, source: Any, *, name: str = "", **options: Any) -> JobRecord:
        """Queues the measurement of a recording, with the options of `measure`. It is safe to repeat.

        `source`, `mask` and `hidden` are paths. They are uploaded, unless they are like "server:run1".
        """
        checked = options_message(check_options(options))
        uploads = Uploads()
        inputs = uploads.add("the recording", source)
        exclusions = {name: uploads.add(name, options[name]) for name in EXCLUSIONS if options.get(name) is not None}
        first = PurePosixPath(inputs[0].removeprefix(ON_SERVER))
        request = jobs_pb2.SubmitJobRequest(
            name=name or (first.name if len(inputs) == 1 and "*" not in first.name else first.parent.name)[:200],
            measure=jobs_pb2.MeasureJob(inputs=inputs, options=checked, **exclusions),
        )
        request.files.extend(uploads.send(self._connection, self._stub))
        try:
            return JobRecord.read(self._connection.call(self._stub.SubmitJob, request).job)
        except Refusal as refusal:
            if refusal.code != Code.FAILED_PRECONDITION or not request.files:
                raise
        uploads.send(self._connection, self._stub)  # some went with another job that was deleted meanwhile
        return JobRecord.read(self._connection.call(self._stub.SubmitJob, request).job)

    def simulate(self, rigs: Any, **options: Any) -> list[JobRecord]:
        """Queues a simulation of each rig, with the options of `simulate`. It is safe to repeat."""
        told = set_options(check_as(SimulationOptions, options))
        request = flow_pb2.SimulateRequest()
        for given in rigs if isinstance(rigs, list | tuple) else [rigs]:
            rig = read_rig(given)
            name = printable(Path(given).stem) if is_path(given) else f"Re {rig.reynolds:.4g}"
            request.runs.add(name=name[:200], simulate={"rig_json": json.dumps(rig.record()), "options": told})
        response = self._connection.call(FlowServiceStub(self._connection.channel).Simulate, request)
        return [JobRecord.read(job) for job in response.jobs]

    def get(self, job: JobRecord | str) -> JobRecord:
        return JobRecord.read(self._connection.call(self._stub.GetJob, jobs_pb2.GetJobRequest(id=_id(job))).job)

    def cancel(self, job: JobRecord | str) -> JobRecord:
        return JobRecord.read(self._connection.call(self._stub.CancelJob, jobs_pb2.CancelJobRequest(id=_id(job))).job)

    def delete(self, job: JobRecord | str) -> None:
        self._connection.call(self._stub.DeleteJob, jobs_pb2.DeleteJobRequest(id=_id(job)))

    def watch(self, job: JobRecord | str) -> Iterator[JobRecord]:
        """The job now and after each change, until it has ended."""
        while True:
            call = self._stub.WatchJob(jobs_pb2.WatchJobRequest(id=_id(job)), metadata=self._connection.metadata)
            try:
                for response in call:
                    self._connection.answered()
                    yield JobRecord.read(response.job)
                return
            except grpc.RpcError as error:
                self._connection.wait_out(error)
            finally:
                call.cancel()

    def wait(self, job: JobRecord | str, progress: Progress | None = None) -> JobRecord:
        """Returns once the job has succeeded, and raises if it ends any other way."""
        for now in self.watch(job):
            if progress and now.done:
                progress(now.done, now.total)
        if now.state != "succeeded":
            raise LumipivError(
                f"job {now.id} {f'failed: {one_line(now.error)}' if now.state == 'failed' else 'was cancelled'}"
            )
        return now

    def fetch(
        self,
        job: JobRecord | str,
        output: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        progress: Progress | None = None,
    ) -> Path:
        """Waits for the result, and downloads it. The file appears whole or not at all."""
        path = check_output(output, SUFFIXES, overwrite=overwrite)
        whole_id = self.wait(job, progress).id
        with drafting(path, overwrite=overwrite) as draft, draft.open("wb") as file:

            def download_the_rest() -> None:
                request = jobs_pb2.FetchResultRequest(id=whole_id, offset=file.tell())
                for piece in self._stub.FetchResult(request, metadata=self._connection.metadata):
                    self._connection.answered()
                    file.write(piece.content)

            self._connection.persist(download_the_rest)
        return path

    def list(self) -> list[JobRecord]:
        """All of them, the newest first, without their summaries."""
        jobs, request = [], jobs_pb2.ListJobsRequest(page_size=1000)
        while True:
            page = self._connection.call(self._stub.ListJobs, request)
            jobs += [JobRecord.read(job) for job in page.jobs]
            if not page.next_page_token:
                return jobs
            request.page_token = page.next_page_token


def _id(job: JobRecord | str) -> str:
    return job.id if isinstance(job, JobRecord) else job.strip().lower()
