"""What every kind of training provides, so that a laptop and the training service run it alike."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import nn

from lumipiv.io.samples import Batch
from lumipiv.learning.loop import Checkpoint, Schedule, fit, record_of
from lumipiv.learning.model import Arrays, Model, prefixed
from lumipiv.learning.tensors import Tensors, torch_device
from lumipiv.rig import Rig
from lumipiv.simulation_options import SimulationOptions
from lumipiv.synthesis_options import SynthesisOptions
from lumipiv.training_options import TrainingOptions

Samples = Callable[[int, int], Batch]  # from a start and a count, as `Studio.samples`


class Supply(Protocol):
    def __call__(self, run: int, options: SynthesisOptions, rig: Rig | None = None, like: Any = None) -> Samples:
        """Samples of one of the course's `runs`. The rest is as for `Studio`."""


class Assessment(NamedTuple):
    card: dict[str, Any]  # what the model needs to be used, and `errors`: {predictor: {measure: share}}
    arrays: Arrays  # likewise, and the exhibits that `analysis.model_report` draws


class Course(ABC):
    """Making one is cheap, and refuses a rig or an option that the kind cannot use. It asks for no samples."""

    usual_schedule: Schedule

    def __init__(self, rig: Rig, options: TrainingOptions, like: np.ndarray | None, supply: Supply) -> None:
        self.rig, self.options, self.like, self.supply = rig, options, like, supply

    @property
    def schedule(self) -> Schedule:
        usual, options = self.usual_schedule, self.options
        steps = options.steps or usual.steps
        return dataclasses.replace(
            usual,
            steps=steps,
            batch=options.batch or usual.batch,
            check_every=min(usual.check_every, max(1, steps // 5)),
            patience=options.patience,
            mixed=options.precision == "mixed",
        )

    @abstractmethod
    def runs(self) -> list[tuple[Rig, SimulationOptions]]:
        """The simulations that the supply must hold."""

    @abstractmethod
    def network(self) -> nn.Module:
        """With its first weights."""

    @abstractmethod
    def examples(self, step: int, slots: range) -> Arrays: ...

    @abstractmethod
    def held_out(self) -> Iterable[Arrays]: ...

    @abstractmethod
    def loss(self, network: Any, examples: Tensors) -> torch.Tensor: ...

    @abstractmethod
    def assess(self, model: Model, device: str) -> Assessment:
        """Calibrates and tests a model whose card has only what `Course.finish` gives it."""

    def train(self, device: str, resume: Checkpoint | None, checked: Callable[[Checkpoint], None]) -> Checkpoint:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.options.seed)
            network = self.network()
        return fit(network, self, self.schedule, torch_device(device), resume, checked)

    def finish(self, state: Checkpoint, device: str) -> Model:
        """The work of one worker alone."""
        card = {
            "kind": self.options.kind,
            "rig": self.rig.record(),
            "settings": self.options.model_dump(exclude={"device"}, exclude_none=True),
            **record_of(self.schedule, state),
        }
        arrays = prefixed("network", state.best)
        found = self.assess(Model(card, arrays), device)
        return Model(card | found.card, arrays | found.arrays)


def course_for(rig: Rig, options: TrainingOptions, like: np.ndarray | None, supply: Supply) -> Course:
    module, name = {
        "fill": ("fill", "FillCourse"),
        "single": ("single", "SingleCourse"),
        "paper": ("single", "PaperCourse"),
    }[options.kind]
    return getattr(import_module(f"lumipiv.courses.{module}"), name)(rig, options, like, supply)
