"""A course's simulations on this machine, each kept under a name that its settings give."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lumipiv._version import __version__
from lumipiv.courses.course import Samples
from lumipiv.kernels.devices import choose_device
from lumipiv.rig import Rig
from lumipiv.series import Progress
from lumipiv.simulation import simulate_into
from lumipiv.simulation_options import SimulationOptions
from lumipiv.simulation_run import Run
from lumipiv.synthesis import Studio
from lumipiv.synthesis_options import SynthesisOptions

Stages = Callable[[str], Progress | None]  # from the unit that is counted, the progress of the next piece of work


def key_of(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


class CachedFlows:
    """A `Supply`, once it has simulated. Rigs that differ only in their shadows, units or speed share a file."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.files: list[Path] = []
        self._rigs: list[Rig] = []

    def simulate(self, runs: Sequence[tuple[Rig, SimulationOptions]], stages: Stages = lambda _: None) -> None:
        self._rigs, self.files = [rig for rig, _ in runs], [self.file_of(*run) for run in runs]
        for (rig, options), file in zip(runs, self.files, strict=True):
            if file.exists():
                logging.getLogger(__name__).info("Re %.0f is simulated already, in %s", rig.reynolds, file)
            else:
                simulate_into(rig, options, file, overwrite=True, progress=stages("D/U"))

    def file_of(self, rig: Rig, options: SimulationOptions) -> Path:
        """Refuses a run that cannot be made."""
        case, settings = rig.case(), Run(rig, options, choose_device(options.device)).settings
        numbers = np.concatenate([*(corners.ravel() for corners in case.outlines), case.window, [case.reynolds]])
        return self._folder / f"flow-{key_of(__version__, (numbers.round(6) + 0).tolist(), settings)}.nc"

    def __call__(self, run: int, options: SynthesisOptions, rig: Rig | None = None, like: Any = None) -> Samples:
        return Studio(self.files[run], options, rig=rig or self._rigs[run], like=like).samples
