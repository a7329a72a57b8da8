"""The job that simulates a rig. Its legs are done by the flow replicas, and kept here."""

import io
import json
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from lumipiv.io.parts import read_arrays
from lumipiv.options import check_as
from lumipiv.simulation_options import SimulationOptions
from lumipiv.simulation_run import Run
from lumipiv.v1.jobs_pb2 import SimulateJob
from lumipiv.wire.inference import given_options
from lumipiv.wire.rigs import rig_from_json
from lumipiv_services.jobs.kinds import Bench, Kind


def _settled(work: SimulateJob) -> Run:
    """Within the limits of a GPU. A replica that has none refuses what is past its own."""
    return Run(rig_from_json(work.rig_json), check_as(SimulationOptions, given_options(work.options)), "cuda")


def _check(work: SimulateJob) -> list[str]:
    _settled(work)
    return []


def _run(work: SimulateJob, bench: Bench) -> dict[str, Any]:
    run = _settled(work)
    told = json.dumps(run.rig.record()), json.dumps(given_options(work.options))
    leg, progress = partial(bench.ask, "flow", "leg", *told), partial(bench.progress, unit="D/U")
    return run.write(bench.output, _StoredShelf(bench), leg, progress) | {"device": "the server"}


SIMULATE = Kind(("flow",), _check, _run)


class _StoredShelf:
    def __init__(self, bench: Bench) -> None:
        self._storage, self._folder = bench.storage, bench.parts

    def store(self, name: int | str, arrays: Mapping[str, Any]) -> None:
        with self._storage.draft() as draft:
            with draft.open("wb") as file:
                np.savez(file, **arrays)
            self._storage.put(draft, f"{self._folder}/{name}")

    def load(self, name: int | str) -> dict[str, np.ndarray] | None:
        return read_arrays(io.BytesIO(self._storage.read(f"{self._folder}/{name}") or b""))
