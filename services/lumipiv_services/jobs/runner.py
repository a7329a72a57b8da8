"""The Ray actor that does one job."""

import asyncio
import json
import logging
import time
from collections.abc import Mapping, Sequence
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from ray import serve
from ray.serve.handle import DeploymentHandle

from lumipiv import __version__
from lumipiv.errors import LumipivError
from lumipiv.v1.jobs_pb2 import Job, Losses, SubmitJobRequest
from lumipiv.wording import printable
from lumipiv_services.config import Config
from lumipiv_services.dispatch.handles import APPLICATION
from lumipiv_services.dispatch.pool import follow_for_ever, pools
from lumipiv_services.jobs.files import fingerprint, lay_out
from lumipiv_services.jobs.kinds import Bench
from lumipiv_services.jobs.measure import MEASURE
from lumipiv_services.jobs.records import Records, parts_name, result_name
from lumipiv_services.jobs.simulate import SIMULATE
from lumipiv_services.jobs.train import TRAIN
from lumipiv_services.storage import Storage
from lumipiv_services.training.crew import Crew
from lumipiv_services.worker import settle_in

KINDS = {"measure": MEASURE, "simulate": SIMULATE, "train": TRAIN}  # by their names in SubmitJobRequest
MOST_NOTICES = 100


class Runner:
    def __init__(self) -> None:
        settle_in()
        logging.getLogger("ray.serve").setLevel(logging.WARNING)
        self._progress = Job()

    async def progress(self) -> Job:
        """Only the fields that tell of it."""
        return self._progress

    def _report(self, done: int, total: int, unit: str, losses: Sequence[Losses] = ()) -> None:
        self._progress = Job(done=done, total=total, unit=unit, losses=losses)

    async def tell(self, news: Any) -> None:
        for listener in self._bench.listeners:
            await asyncio.to_thread(listener, news)

    async def run(
        self, job_id: str, config: Config, handles: Mapping[str, DeploymentHandle], crew: Crew, room: Path
    ) -> str:
        """Stores the result, and returns the summary as JSON. `room` is an empty local folder."""
        bench = self._bench = Bench(
            job_id=job_id,
            storage=Storage(config.storage),
            parts=f"{parts_name(job_id)}/{__version__}",  # another release may measure differently
            uploads=room.resolve() / "uploads",
            output=room / "result",
            roots=config.roots,
            handles={**handles, "jobs": serve.get_deployment_handle("jobs", APPLICATION)},
            pools=pools(handles),
            loop=asyncio.get_running_loop(),
            progress=self._report,
            crew=crew,
        )
        following = asyncio.create_task(follow_for_ever(bench.pools.values()))
        try:
            return await asyncio.to_thread(_work, job_id, bench)
        except (LumipivError, OSError) as error:
            raise LumipivError(
                bench.as_on_the_client(printable(error)).replace(str(bench.output), "the result on the server")
            ) from None
        finally:
            following.cancel()


def named_paths(request: SubmitJobRequest) -> list[str]:
    if (kind := request.WhichOneof("work")) is None:
        raise LumipivError(f"the request has no work. Set one of: {', '.join(KINDS)}")
    return KINDS[kind].check(getattr(request, kind))


def _work(job_id: str, bench: Bench) -> str:
    started = time.monotonic()
    request, files_then = Records(bench.storage).request(job_id)

    def check_files() -> None:
        if fingerprint(named_paths(request), bench.roots) != files_then:
            bench.storage.remove(bench.parts)
            raise LumipivError("its files on the server have changed since it was submitted. Submit it again")

    notices = _Notices(MOST_NOTICES)
    logging.getLogger("lumipiv").addHandler(notices)
    logging.getLogger("lumipiv").propagate = False
    check_files()
    lay_out(request.files, bench.storage, bench.uploads)
    kind = str(request.WhichOneof("work"))
    summary = KINDS[kind].run(getattr(request, kind), bench)
    check_files()
    bench.storage.put(bench.output, result_name(job_id))
    summary.pop("output", None)
    summary["notices"] = [printable(record.getMessage()) for record in notices.buffer]
    return bench.as_on_the_client(json.dumps(summary | {"seconds": round(time.monotonic() - started, 2)}))


class _Notices(BufferingHandler):
    def emit(self, record: logging.LogRecord) -> None:
        if len(self.buffer) < self.capacity and record.levelno >= logging.WARNING:
            self.buffer.append(record)
