"""The client's side of jobs."""

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, Self

import grpc

from lumipiv.errors import LumipivError
from lumipiv.io.netcdf import SUFFIXES
from lumipiv.io.output import check_output, drafting
from lumipiv.io.sources import absolute, is_path
from lumipiv.options import check_as, check_options
from lumipiv.rig import read_rig
from lumipiv.series import Progress
from lumipiv.simulation_options import SimulationOptions
from lumipiv.training_options import TrainingOptions
from lumipiv.v1 import flow_pb2, jobs_pb2
from lumipiv.v1.flow_pb2_grpc import FlowServiceStub
from lumipiv.v1.jobs_pb2_grpc import JobServiceStub
from lumipiv.wire.connection import Connection
from lumipiv.wire.inference import EXCLUSIONS, options_message, set_options
from lumipiv.wire.models import Models, checked_name, name_after
from lumipiv.wire.rigs import like_message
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
    unit: str  # of done and total
    losses: list[tuple[int, float, float]]  # of a training: step, loss and held-out loss, at up to 100 of its checks

    @classmethod
    def read(cls, job: jobs_pb2.Job) -> Self:
        submitted, summary = job.submitted.ToMilliseconds() / 1000, json.loads(job.summary_json or "{}")
        known = job.id, job.kind, job.name, state_name(job), job.done, job.total, job.error
        return cls(*known, submitted, summary, job.unit, [(one.step, one.trained, one.held_out) for one in job.losses])


class Jobs:
    """`Client.jobs`. A job is named by its record, its id, or enough of the id's start."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._stub = connection, JobServiceStub(connection.channel)

    def submit(self, source: Any, *, name: str = "", **options: Any) -> JobRecord:
        """Queues the measurement of a recording, with the options of `measure`. It is safe to repeat.

        `source`, `mask` and `hidden` are paths. They are uploaded, unless they are like "server:run1". So is a model's
        file, and a name in the store stands for the version that it has now.
        """
        checked, models = check_options(options), Models(self._connection)
        model = checked.model and models.resolved(checked.model)
        told = options_message(checked.model_copy(update={"model": model}))
        uploads = Uploads()
        inputs = uploads.add("the recording", source)
        mask, hidden = ([] if options.get(one) is None else uploads.add(one, options[one]) for one in EXCLUSIONS)
        first = PurePosixPath(inputs[0].removeprefix(ON_SERVER))
        request = jobs_pb2.SubmitJobRequest(
            name=name or (first.name if len(inputs) == 1 and "*" not in first.name else first.parent.name)[:200],
            measure=jobs_pb2.MeasureJob(inputs=inputs, options=told, mask=mask, hidden=hidden),
        )
        request.files.extend(uploads.send(self._connection, self._stub))
        if model:
            models.offer(model)
            request.measure.model_label = printable(model)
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

    def train(
        self, rig: Any, *, name: str | None = None, workers: int | None = None, like: Any = None, **options: Any
    ) -> JobRecord:
        """Queues a training, with the options of `train`. It is safe to repeat.

        The model becomes the next version of `name` in the store: by default the rig's file's. `workers` share each
        batch: by default one for each GPU, or else one.
        """
        told = set_options(check_as(TrainingOptions, options))
        name = checked_name(name_after(rig if is_path(rig) else "") if name is None else name)
        rig_json, frame = json.dumps(read_rig(rig).record()), like_message(like)
        try:
            work = jobs_pb2.TrainJob(rig_json=rig_json, options=told, like=frame, model_name=name, workers=workers)
        except (TypeError, ValueError):
            raise LumipivError(
                "workers, patience and distinct must be whole numbers, from 1 to a few billion"
            ) from None
        request = jobs_pb2.SubmitJobRequest(name=name, train=work)
        return JobRecord.read(self._connection.call(self._stub.SubmitJob, request).job)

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
        return self.follow(job, lambda _: progress)

    def follow(self, job: JobRecord | str, stages: Callable[[str], Progress | None]) -> JobRecord:
        """As `wait`. `stages` gives the progress for each unit that the job counts in."""
        unit, progress = "", None
        for now in self.watch(job):
            if now.unit != unit:
                unit, progress = now.unit, stages(now.unit)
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
        suffixes = [absolute(output).suffix.lower()] if self.get(job).kind == "train" else SUFFIXES
        path = check_output(output, suffixes, overwrite=overwrite)
        ended = self.wait(job, progress)
        with drafting(path, overwrite=overwrite) as draft, draft.open("wb") as file:
            self.download(ended, file)
        return path

    def download(self, job: JobRecord, file: BinaryIO) -> None:
        """Writes the result of a job that has succeeded."""

        def the_rest() -> None:
            request = jobs_pb2.FetchResultRequest(id=job.id, offset=file.tell())
            for piece in self._stub.FetchResult(request, metadata=self._connection.metadata):
                self._connection.answered()
                file.write(piece.content)

        self._connection.persist(the_rest)

    def list(self) -> list[JobRecord]:
        """All of them, the newest first, without their summaries and losses."""
        jobs, request = [], jobs_pb2.ListJobsRequest(page_size=1000)
        while True:
            page = self._connection.call(self._stub.ListJobs, request)
            jobs += [JobRecord.read(job) for job in page.jobs]
            if not page.next_page_token:
                return jobs
            request.page_token = page.next_page_token


def _id(job: JobRecord | str) -> str:
    return job.id if isinstance(job, JobRecord) else job.strip().lower()
