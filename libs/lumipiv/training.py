"""A model for a rig, from simulation to report: the public `train`."""

import hashlib
import io
import logging
import os
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lumipiv._version import __version__
from lumipiv.analysis.model_report import model_report
from lumipiv.courses.cache import CachedFlows, Stages, key_of
from lumipiv.courses.course import Course, course_for
from lumipiv.errors import LumipivError
from lumipiv.io.like import read_like
from lumipiv.io.output import check_output, drafting, writing
from lumipiv.io.parts import Parts
from lumipiv.io.sources import absolute, is_path
from lumipiv.kernels.devices import choose_device
from lumipiv.learning.loop import Checkpoint
from lumipiv.learning.model import GENERAL, Model, model_from
from lumipiv.options import check_as, described
from lumipiv.rig import read_rig
from lumipiv.training_options import TrainingOptions
from lumipiv.wire.reach import connected
from lumipiv.wording import printable

if TYPE_CHECKING:
    from lumipiv.wire.connection import Connection
    from lumipiv.wire.jobs import Jobs

log = logging.getLogger(__name__)

CACHE = "lumipiv-cache"


def train(
    rig: Any,
    *,
    output: str | os.PathLike[str],
    like: Any = None,
    cache: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int, str], None] | None = None,
    server: "str | Connection | None" = None,
    name: str | None = None,
    workers: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Simulates a rig, films the flow, trains a model on it, and writes the model and a report beside it.

    Parameters
    ----------
    rig
        The path of a rig.toml, or the same as a mapping.
    output
        The model's file, for `measure(..., model=output)`. The same call resumes a run that was cut short.
    like
        A frame from the real camera, as a path or an array, which the training images are made to resemble.
    cache
        The folder that keeps simulations and checkpoints. By default lumipiv-cache, beside the output.
    overwrite
        Whether the model and its report may replace files.
    progress
        Called with how many are done, how many there are, and of what.
    server
        HOST:PORT, or a `Client`, to train there as a job, which goes on without this call. The same call picks it up.
    name
        With a server: the name in its store, of which the model becomes the next version. By default the rig's file's.
    workers
        With a server: how many share each batch. By default one for each GPU, or else one.
    {options}

    Returns
    -------
    dict
        The paths of the `output` and the `report`, and the `errors` on times that were not trained on.

    Examples
    --------
    >>> lumipiv.train("examples/shadowed-square.toml", output="square.model")  # doctest: +SKIP
    >>> lumipiv.measure("run1", mask="body.png", model="square.model")  # doctest: +SKIP
    """

    def stages(unit: str) -> Any:
        return None if progress is None else lambda done, total: progress(done, total, unit)

    checked = check_as(TrainingOptions, options)
    given: dict[str, Any] = {"like": like, "cache": cache, "name": name, "workers": workers}
    with connected(server) as client:
        return train_into(rig, checked, output, overwrite=overwrite, stages=stages, client=client, **given)


if train.__doc__:
    train.__doc__ = train.__doc__.format(options=described(TrainingOptions))


def train_into(
    rig: Any,
    options: TrainingOptions,
    output: Any,
    *,
    like: Any,
    cache: Any,
    overwrite: bool,
    stages: Stages,
    client: "Connection | None" = None,
    name: str | None = None,
    workers: int | None = None,
) -> dict[str, Any]:
    """Writes the model and its report, and returns a summary."""
    if client is None and (name, workers) != (None, None):
        raise LumipivError("name and workers are for training on a server. Give server too, or leave them out")
    if client and cache:
        raise LumipivError("cache is for training here. A server keeps its own simulations and checkpoints")
    started, source, rig = time.perf_counter(), rig, read_rig(rig)
    paths = check_outputs(output, overwrite=overwrite, inputs=[*rig.files, *map(absolute, filter(is_path, [like]))])
    folder = absolute(cache) if cache else paths[0].with_name(CACHE)
    course = course_for(rig, options, None if like is None else read_like(like), flows := CachedFlows(folder))
    if client:
        from lumipiv.wire.inference import set_options
        from lumipiv.wire.jobs import Jobs

        job = Jobs(client).train(source, name=name, workers=workers, like=course.like, **set_options(options))
        log.info("it is job %s, and goes on without you. To stop it: lumipiv jobs cancel %s", job.id, job.id)
        return fetch_model(Jobs(client), job.id, paths, overwrite=overwrite, stages=stages)
    device = choose_device(options.device)
    flows.simulate(course.runs(), stages)
    model = course.finish(trained(course, folder, device, stages), device)
    summary = write_model(model, paths, overwrite=overwrite)
    return summary | {"cache": str(folder), "device": device, "seconds": round(time.perf_counter() - started)}


def fetch_model(jobs: "Jobs", job: str, paths: tuple[Path, Path], *, overwrite: bool, stages: Stages) -> dict[str, Any]:
    """Waits for a training on a server, writes its model and a report here, and returns a summary."""
    ended, content = jobs.follow(job, stages), io.BytesIO()
    jobs.download(ended, content)
    summary = {"id": ended.id, **ended.summary}
    for notice in summary.pop("notices"):
        log.warning("%s", notice)
    return summary | write_model(model_from(content.getvalue(), summary["model"]), paths, overwrite=overwrite)


def trained(course: Course, folder: Path, device: str, stages: Stages) -> Checkpoint:
    """Carries on from the folder's checkpoint for this very course, and leaves the last one there."""
    like = None if course.like is None else hashlib.sha256(course.like.tobytes()).hexdigest()
    settings = course.options.model_dump(exclude={"device"}), repr(course.schedule)
    key = key_of(__version__, course.rig.record(), settings, like)
    progress = stages("steps")
    with closing(Parts(folder / f"training-{key}")) as parts, writing(parts.folder):
        kept = parts.load(0)
        resume = Checkpoint.from_bytes(kept["bytes"].tobytes()) if kept else None
        if resume:
            log.info("%d steps are trained already, in %s", resume.step, parts.folder)
        return course.train(device, resume, partial(_keep, parts, progress, course.schedule.steps))


def _keep(parts: Parts, progress: Any, steps: int, state: Checkpoint) -> None:
    parts.store(0, {"bytes": np.frombuffer(state.to_bytes(), np.uint8)})
    if progress:
        progress(state.step, steps)


def check_outputs(output: Any, *, overwrite: bool, inputs: list[Path]) -> tuple[Path, Path]:
    """The model's path and its report's. A model may have any name."""
    model = absolute(output)
    if model.is_dir():
        raise LumipivError(printable(f"{model} is a folder. Name a file in it for the model"))
    if model.name.lower() == GENERAL:
        raise LumipivError(f"{GENERAL} is the name of the model that ships with lumipiv. Choose another")
    report = model.parent / f"{model.name}.html"
    for path in model, report:
        check_output(path, [path.suffix.lower()], overwrite=overwrite, inputs=inputs)
    return model, report


def write_model(model: Model, paths: tuple[Path, Path], *, overwrite: bool) -> dict[str, Any]:
    with drafting(paths[0], overwrite=overwrite) as draft:
        draft.write_bytes(model.to_bytes())
    with drafting(paths[1], overwrite=overwrite) as draft:
        draft.write_text(model_report(model, paths[0].name), encoding="utf-8")
    return {"output": str(paths[0]), "report": str(paths[1]), **summary_of(model)}


def summary_of(model: Model) -> dict[str, Any]:
    return {"kind": model.kind, "samples": model.card["history"][-1]["samples"], "errors": model.card["errors"]}
