"""Runs a training's workers with Ray Train, and starts them again from the last checkpoint when one is lost."""

import logging
import os
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

from ray.train import ControllerError, WorkerGroupError
from ray.train.v2._internal.callbacks import DatasetsCallback
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError
from ray.train.v2.api.config import FailureConfig, LoggingConfig, RunConfig, ScalingConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from lumipiv.errors import LumipivError
from lumipiv_services.training.member import Orders, work
from lumipiv_services.worker import MOST_DEATHS

log = logging.getLogger("ray.serve")

SETTINGS = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # one more process, though a lost node is met like any lost worker
}


class _Trainer(DataParallelTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        """Each of the two starts a process. Samples come by gRPC, and `free_abandoned` does the cleaner's work."""
        unwanted = DatasetsCallback, PlacementGroupCleanerCallback
        return [one for one in super()._create_default_callbacks() if not isinstance(one, unwanted)]


def trained(orders: Orders, workers: int, latest: Callable[[], bytes | None], room: Path) -> bytes:
    """The model's file. `latest` gives the last checkpoint, and `room` is a local folder."""
    os.environ.update(SETTINGS)
    deaths = 0
    for attempt in count():
        orders.crew.settle(workers)  # the cluster may have shrunk
        before = latest()
        try:
            return _attempt(orders, workers, before, room / f"attempt-{attempt}")
        except (WorkerGroupError, ControllerError) as error:
            faults = (
                error.worker_failures.values() if isinstance(error, WorkerGroupError) else [error.controller_failure]
            )
            for fault in faults:
                if isinstance(fault, LumipivError):
                    raise fault from None
            if not any(isinstance(fault, WorkerGroupStartupTimeoutError) for fault in faults):  # others hold the room
                log.warning("a training worker was lost: %s", error)
                deaths = deaths + 1 if latest() == before else 1
        if deaths > MOST_DEATHS:
            break
    raise LumipivError(f"its workers failed {deaths} times in a row, perhaps for want of memory. See the server's log")


def _attempt(orders: Orders, workers: int, checkpoint: bytes | None, folder: Path) -> bytes:
    trainer: Any = _Trainer(
        lambda: work(orders, checkpoint, str(folder / "meeting")),
        scaling_config=ScalingConfig(
            num_workers=workers,
            use_gpu=bool(orders.crew.reserved().get("GPU")),
            resources_per_worker=orders.crew.reserved(),
        ),
        run_config=RunConfig(  # type: ignore[arg-type]
            name=folder.name,
            storage_path=str(folder.parent),
            failure_config=FailureConfig(max_failures=0, controller_failure_limit=0, max_preemption_failures=0),
            logging_config=LoggingConfig("CRITICAL"),
        ),
    )
    return trainer.fit().return_value
