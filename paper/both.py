"""One model for two rigs."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn

from lumipiv.courses.course import Assessment, Course
from lumipiv.courses.single import ImageCourse
from lumipiv.learning.model import Arrays, Model
from lumipiv.learning.tensors import Tensors
from lumipiv.rig import Rig
from lumipiv.simulation_options import SimulationOptions


class BothCourse(Course):
    """The slots of a batch go to each rig in turn. Their images have one size."""

    def __init__(self, first: ImageCourse, second: ImageCourse) -> None:
        super().__init__(first.rig, first.options, first.like, first.supply)
        self._courses, self.usual_schedule = (first, second), first.usual_schedule

    def runs(self) -> list[tuple[Rig, SimulationOptions]]:
        return [run for course in self._courses for run in course.runs()]

    def network(self) -> nn.Module:
        network = self._courses[0].network()
        if hasattr(network, "prior"):
            network.prior.copy_(torch.from_numpy(np.mean([course.mean_field for course in self._courses], axis=0)))
        return network

    def examples(self, step: int, slots: range) -> Arrays:
        each = [self._courses[slot % 2].examples(step, range(slot, slot + 1)) for slot in slots]
        return {name: np.concatenate([one[name] for one in each]) for name in each[0]}

    def held_out(self) -> Iterable[Arrays]:
        return chain.from_iterable(course.held_out() for course in self._courses)

    def loss(self, network: Any, examples: Tensors) -> torch.Tensor:
        return self._courses[0].loss(network, examples)

    def assess(self, model: Model, device: str) -> Assessment:
        return self._courses[0].assess(model, device)
