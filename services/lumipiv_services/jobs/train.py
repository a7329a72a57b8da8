"""The job that trains a model. It asks for its simulations as jobs of their own, and keeps its workers' checkpoints."""

import asyncio
import hashlib
import json
import logging
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import ray

from lumipiv.errors import LumipivError
from lumipiv.learning.model import model_from, unpack
from lumipiv.options import check_as
from lumipiv.rig import Rig
from lumipiv.simulation_options import SimulationOptions
from lumipiv.training_options import TrainingOptions
from lumipiv.v1 import jobs_pb2 as pb
from lumipiv.wire.inference import given_options, set_options
from lumipiv.wire.jobs import ENDED
from lumipiv.wire.models import BY_DIGEST, checked_name
from lumipiv.wire.rigs import like_in, rig_from_json
from lumipiv_services.dispatch.handles import call
from lumipiv_services.jobs.files import upload_name
from lumipiv_services.jobs.kinds import Bench, Kind
from lumipiv_services.jobs.models import ModelStore, reference_of
from lumipiv_services.jobs.records import result_name
from lumipiv_services.training.crew import Crew

if TYPE_CHECKING:
    from lumipiv.courses.course import Course

MOST_LOSSES = 100
LOOK_EVERY = 0.5  # seconds, at its simulations


def _read(work: pb.TrainJob) -> tuple[Rig, TrainingOptions, np.ndarray | None]:
    return rig_from_json(work.rig_json), check_as(TrainingOptions, given_options(work.options)), like_in(work)


def _check(work: pb.TrainJob) -> list[str]:
    _read(work)
    return []


def _settle(work: pb.TrainJob, store: ModelStore, crew: Crew) -> None:
    work.model_name = checked_name(work.model_name)
    work.workers = crew.settle(work.workers if work.HasField("workers") else None)


def _run(work: pb.TrainJob, bench: Bench) -> dict[str, Any]:
    # Only now, since they bring torch and Ray Train, which the keeper and the other jobs do without.
    from lumipiv.courses.course import course_for
    from lumipiv.training import summary_of
    from lumipiv_services.training.member import Orders
    from lumipiv_services.training.trainer import trained

    course = course_for(*_read(work), _no_samples)
    runs = course.runs()
    flows = [(result_name(job.id), rig) for job, (rig, _) in zip(_simulated(runs, work, bench), runs, strict=True)]
    asyncio.run_coroutine_threadsafe(call(bench.handles["synthesis"], "address"), bench.loop)  # it starts meanwhile
    checkpoints = _Checkpoints(bench, course)
    resumed = checkpoints.step
    bench.listeners.append(checkpoints.keep)
    runner = ray.get_runtime_context().current_actor
    orders = Orders(course.rig, course.options, course.like, flows, bench.handles["synthesis"], runner, bench.crew)
    content = trained(orders, work.workers, lambda: checkpoints.latest, bench.output.parent)
    bench.output.write_bytes(content)
    digest = hashlib.sha256(content).hexdigest()
    bench.storage.write(upload_name(digest), content)
    stored = bench.ask("jobs", "publish", work.model_name, f"{BY_DIGEST}{digest}", bench.job_id)
    told = {"model": reference_of(stored), "model_sha256": stored.sha256, "workers": work.workers, "resumed": resumed}
    return summary_of(model_from(content, work.model_name)) | told | {"device": "the server"}


TRAIN = Kind(("training",), _check, _run, _settle)


def _no_samples(*_: Any, **__: Any) -> NoReturn:
    raise AssertionError("only a worker's course asks for samples")


def _simulated(runs: Sequence[tuple[Rig, SimulationOptions]], work: pb.TrainJob, bench: Bench) -> list[pb.Job]:
    """They are the jobs that `lumipiv simulate` would queue, so one that has succeeded is not done again."""
    requests = [
        pb.SubmitJobRequest(
            name=f"Re {rig.reynolds:.4g} for {work.model_name}",
            simulate={"rig_json": json.dumps(rig.record()), "options": set_options(options)},
        )
        for rig, options in runs
    ]
    lengths = [np.ceil(options.settle + options.interval * options.snapshots) for _, options in runs]
    jobs = bench.ask("jobs", "submit_all", requests, bench.job_id)
    while not all(job.state == pb.JOB_STATE_SUCCEEDED for job in jobs):
        for job in jobs:
            if job.state in ENDED and job.state != pb.JOB_STATE_SUCCEEDED:
                raise LumipivError(
                    f"its simulation {job.id} {f'failed: {job.error}' if job.error else 'was cancelled'}"
                )
        bench.progress(sum(job.done for job in jobs), int(sum(lengths)), "D/U")
        time.sleep(LOOK_EVERY)
        jobs = [job if job.state in ENDED else bench.ask("jobs", "get", job.id) for job in jobs]
    return jobs


class _Checkpoints:
    def __init__(self, bench: Bench, course: "Course") -> None:
        self._bench, self._name, self._steps = bench, f"{bench.parts}/checkpoint", course.schedule.steps
        self.latest: bytes | None = None
        self.step = 0
        bench.progress(0, self._steps, "steps")
        try:
            if stored := bench.storage.read(self._name):
                self._note(stored)
        except LumipivError:
            logging.getLogger("lumipiv").warning("its checkpoint was damaged, so it trained from the start")

    def keep(self, checkpoint: bytes) -> None:
        self._bench.storage.write(self._name, checkpoint)
        self._note(checkpoint)

    def _note(self, checkpoint: bytes) -> None:
        history = unpack(checkpoint)[0]["history"]
        self.latest, self.step = checkpoint, history[-1]["step"]
        spread = np.linspace(0, len(history) - 1, min(len(history), MOST_LOSSES)).round().astype(int)
        shown = [history[index] for index in spread]
        losses = [pb.Losses(step=line["step"], trained=line["loss"], held_out=line["held_out"]) for line in shown]
        self._bench.progress(self.step, self._steps, "steps", losses)
