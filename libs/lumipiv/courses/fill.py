"""Teaches the general filler one rig: its mean flow, its eddies and its shadows."""

import dataclasses
import math
from collections.abc import Iterable
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from scipy import ndimage

from lumipiv.courses.course import Assessment, Course, Supply
from lumipiv.courses.fill_trial import Trial
from lumipiv.courses.likeness import camera_like
from lumipiv.errors import LumipivError
from lumipiv.learning.fill_exercises import FillLesson, Scene
from lumipiv.learning.fill_network import VELOCITY, FillNetwork, turned
from lumipiv.learning.loop import Schedule
from lumipiv.learning.model import GENERAL, Arrays, Model, read_model
from lumipiv.learning.tensors import Tensors, with_weights
from lumipiv.options import check_as
from lumipiv.planar.field import CELL, SMALLEST_SIDE
from lumipiv.rig import Rig, read_rig
from lumipiv.rig_prior import pooling_for
from lumipiv.simulation_options import SimulationOptions
from lumipiv.synthesis_options import SynthesisOptions
from lumipiv.training_options import TrainingOptions

REYNOLDS = 1, 0.8, 1.2  # of the runs, over the rig's: a real rig is never quite the one that was described
LEARNED, CHECKED = 0.8, 0.9  # shares of the first run's time at which training ends, and then the checks
MOST_VECTORS = 60_000_000  # kept of each run
MOST_COVERED = 0.9


class FillCourse(Course):
    usual_schedule = Schedule(4000, 12, 1e-3, check_every=250, weight_decay=0.03, clip=0.5, orthogonal=True)

    def __init__(self, rig: Rig, options: TrainingOptions, like: np.ndarray | None, supply: Supply) -> None:
        super().__init__(rig, options, like, supply)
        if foreign := [name for name in ("recipe", "shadow", "distinct") if getattr(options, name) is not None]:
            raise LumipivError(f"{foreign[0]} belongs to the kinds single and paper, but the kind is fill")
        if (rig.mask() | rig.shadow()).mean() > MOST_COVERED:
            raise LumipivError(f"the bodies and shadows cover over {MOST_COVERED:.0%} of the view, which is too much")
        self._camera = {} if like is None else camera_like(like, rig)

    def runs(self) -> list[tuple[Rig, SimulationOptions]]:
        first = check_as(SimulationOptions, self.options.of_simulation())
        others = first.model_copy(update={"snapshots": max(first.snapshots // 4, 4), "interval": 2 * first.interval})
        return [(self.rig, first)] + [
            (_at_reynolds(self.rig, self.rig.reynolds * share), others.model_copy(update={"seed": run}))
            for run, share in list(enumerate(REYNOLDS))[1:]
        ]

    def network(self) -> FillNetwork:
        return with_weights(FillNetwork(), read_model(GENERAL).part("network"))

    def examples(self, step: int, slots: range) -> Arrays:
        return self._lesson.examples(step, slots)

    def held_out(self) -> Iterable[Arrays]:
        return self._lesson.held_out(min(16, math.ceil(self.schedule.steps / 50)))

    def loss(self, network: Any, examples: Tensors) -> torch.Tensor:
        return FillLesson.loss(network, examples)

    def assess(self, model: Model, device: str) -> Assessment:
        arrays = {"prior": self._prior.astype(np.float16)}
        model = dataclasses.replace(model, arrays=model.arrays | arrays)
        _, checked, tested = self._times
        widening = self._trial(checked, device).widening(model)
        found = self._trial(tested, device).assess(dataclasses.replace(model, card=model.card | {"widening": widening}))
        return Assessment(found.card | {"widening": widening}, arrays | found.arrays)

    def _trial(self, times: range, device: str) -> Trial:
        return Trial(self, self._camera, times, device)

    @cached_property
    def _times(self) -> tuple[range, range, range]:
        """The first run's snapshots for training, for the checks, and for the last test."""
        count = self.runs()[0][1].snapshots
        learned, checked = int(LEARNED * count), int(CHECKED * count)
        return range(learned), range(learned, checked), range(checked, count)

    def _truths(self, run: int, times: range) -> tuple[np.ndarray, np.ndarray]:
        """Velocities over the stream's, (n, 2, h, w) in image axes and NaN in bodies, and the rig's shadow."""
        columns = max(SMALLEST_SIDE, CELL * round(self.rig.shape[1] / CELL / pooling_for(self.rig)))
        told = {"first": times[0], "last": times[-1], "columns": columns}
        bare = {"step": 1, "frames": 1, "density": 1e-4, "exposure": 0}  # only the truth is wanted
        samples, kept = self.supply(run, check_as(SynthesisOptions, told | bare), self.rig), list[np.ndarray]()
        for plane in range(self.runs()[run][1].planes):
            if sum(one.size for one in kept) > 2 * MOST_VECTORS or samples(plane * len(times), 1)["plane"][0] != plane:
                break
            for start in range(0, len(times), 50):
                batch = samples(plane * len(times) + start, min(50, len(times) - start))
                kept.append(np.stack([batch["u"], -batch["v"]], 1)[..., ::-1, :].astype(np.float16))
        return np.concatenate(kept), batch["hidden"][0, ::-1] > 0

    @cached_property
    def _learned(self) -> tuple[np.ndarray, np.ndarray]:
        return self._truths(0, self._times[0])

    @cached_property
    def _prior(self) -> np.ndarray:
        """(3, h, w): the mean flow, and the rms of a component about it, which is never zero."""
        truths = self._learned[0]
        mean = truths.mean(0, dtype=np.float32)
        variance = sum(np.square(one - mean).mean(0) for one in truths) / len(truths)
        return np.concatenate([np.nan_to_num(mean), np.sqrt(np.nan_to_num(variance) + 1e-6)[None]])

    @cached_property
    def _lesson(self) -> FillLesson:
        truths, shadow = self._learned
        others = [self._truths(run, range(options.snapshots))[0] for run, (_, options) in enumerate(self.runs()) if run]
        noise = self._trial(self._times[0], "cpu").noise()
        draw = _RigScenes(self.rig, self._prior, np.isnan(truths[0, 0]), shadow, noise).draw
        checked = self._truths(0, self._times[1])[0]
        return FillLesson(self.options.seed, partial(draw, [truths, truths, *others]), partial(draw, [checked]))


def _at_reynolds(rig: Rig, reynolds: float) -> Rig:
    tables = rig.record()
    geometry = {key: value for key, value in tables["stream"].items() if key in ("direction", "length")}
    return read_rig(tables | {"stream": geometry | {"reynolds": reynolds}})


class _RigScenes:
    """The rig as the filler meets it: turned so that the stream runs to the right, and never quite as described."""

    def __init__(self, rig: Rig, prior: np.ndarray, solid: np.ndarray, shadow: np.ndarray, noise: float) -> None:
        self._quarters, self._noise = round(-rig.direction / (math.pi / 2)), noise
        self._prior, self._solid = self._turned(prior), np.rot90(solid, self._quarters)
        labels, count = ndimage.label(np.rot90(shadow, self._quarters))
        pieces = [labels > 0, *(labels == piece for piece in range(1, min(count, 8) + 1))] if count else []
        self._distances = [ndimage.distance_transform_edt(~piece) for piece in pieces]
        self._body = ndimage.center_of_mass(self._solid)[::-1] if solid.any() else None
        down, right = (np.indices(self._solid.shape).T - np.divide(self._solid.shape, 2)).T / max(solid.shape)
        fade = np.tanh(ndimage.distance_transform_edt(~self._solid) / 10)
        # What tunnel walls, a near inlet or a tilt add far from the bodies.
        self._skews = (fade * np.array([[right, -down], [down, right], [0 * down, 0.5 + 0 * down]])).astype(np.float32)

    def _turned(self, planes: np.ndarray) -> np.ndarray:
        return turned(planes.astype(np.float32), self._quarters, VELOCITY)

    def draw(self, runs: list[np.ndarray], rng: np.random.Generator) -> Scene:
        run = runs[rng.integers(len(runs))]
        velocity = np.nan_to_num(self._turned(run[rng.integers(len(run))]), copy=False)
        velocity += np.tensordot(rng.normal(0, 0.03, 3).astype(np.float32), self._skews, 1)
        shadow = None
        if self._distances and rng.random() < 0.7:
            margin = rng.uniform(0, 7) * (rng.random() < 0.35)  # as found from the images, or with the collar
            shadow = self._distances[rng.integers(len(self._distances))] <= margin
        zoom, turn, noise = rng.lognormal(0, 0.05), rng.normal(0, 0.02), self._noise * rng.lognormal(0, 0.6)
        return Scene(velocity, self._solid, self._body, zoom, turn, noise, self._prior * rng.lognormal(0, 0.01), shadow)
