"""The whole field from one image: the paper's own course, and a better one."""

import logging
import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from torch import nn

from lumipiv.courses.course import Assessment, Course, Samples, Supply
from lumipiv.courses.single_alterations import Alterations
from lumipiv.courses.single_views import described_view, usual_filming, varied_filmings
from lumipiv.learning.loop import Checkpoint, Schedule
from lumipiv.learning.model import Arrays, Model
from lumipiv.learning.single import NETWORKS, Design, Estimate, classes_of
from lumipiv.learning.tensors import Tensors
from lumipiv.options import check_as
from lumipiv.planar.field import CELL
from lumipiv.rig import Rig
from lumipiv.simulation_options import SimulationOptions
from lumipiv.simulation_run import Run
from lumipiv.synthesis_options import SynthesisOptions
from lumipiv.training_options import TrainingOptions

log = logging.getLogger(__name__)

TESTED = 0.15  # the share of the times, at the end, on which nothing is trained, chosen or calibrated
CAMERAS = 24  # that differ from the usual one
PIXELS_AT_ONCE = 2**20
STRANGE_SPEEDS = 0.0, 0.4, 0.6, 1.45, 1.8, 2.4  # over the rig's
LONG = 1800  # s of training


class ImageCourse(Course):
    """Its examples have `image` and `lit`, (n, H, W), and `truth`, (n, 2, h, w), which is NaN where unknown."""

    usual_recipe: str
    cameras = 0  # that it learns from, besides the usual one
    learned: float  # the share of the times, at the start, that is trained on

    def __init__(self, rig: Rig, options: TrainingOptions, like: np.ndarray | None, supply: Supply) -> None:
        super().__init__(rig, options, like, supply)
        recipe = options.recipe or self.usual_recipe
        self._filming = usual_filming(rig, recipe)
        self.view = described_view(rig, self._filming)
        spacing = 1 if "paper" in (recipe, options.kind) else CELL
        self.design = Design(self.view["rows"], self.view["columns"], spacing, self.view["travel"])
        self._cameras = [self._filming, *varied_filmings(self._filming | {"step": self.view["step"]}, CAMERAS)]
        self._simulation = check_as(SimulationOptions, options.of_simulation())
        count = self._simulation.snapshots
        first, second = round(self.learned * count), round((1 - TESTED) * count)
        self.times = {"training": range(first), "held out": range(first, second), "test": range(second, count)}
        self._source = lru_cache(maxsize=None)(self._open)

    def runs(self) -> list[tuple[Rig, SimulationOptions]]:
        return [(self.rig, self._simulation)]

    def network(self) -> nn.Module:
        return NETWORKS[self.options.kind](self.design)

    def fields(self, times: str) -> int:
        """How many planes those times have in all."""
        return len(self.times[times]) * self._planes

    @cached_property
    def _planes(self) -> int:
        return self._simulation.planes if Run(self.rig, self._simulation, "cpu").settings["dimensions"] == 3 else 1

    @cached_property
    def _chosen_fields(self) -> np.ndarray:
        return np.random.default_rng(self.options.seed).permutation(self.fields("training"))[: self.options.distinct]

    def _open(self, times: str, camera: int = 0, run: int = 0, **changes: Any) -> Samples:
        span = range(self._simulation.snapshots) if run else self.times[times]
        filming = self._cameras[camera] | {"first": span[0], "last": span[-1], "spacing": self.design.spacing}
        filming["seed"] = (self.options.seed * 3 + list(self.times).index(times)) * (CAMERAS + 1) + camera
        filming["shadow"] = "none" if self.options.shadow == "none" else "auto"
        # Half of the cameras keep their own grey values, since one frame is a small sample of the user's.
        return self.supply(run, check_as(SynthesisOptions, filming | changes), like=None if camera % 2 else self._like)

    @cached_property
    def regions(self) -> Arrays:
        """The `mask` and the `shadow` on the model's images."""
        sample = self._source("training", spacing=1)(0, 1)
        return {"mask": np.isnan(sample["u"][0, ::-1]), "shadow": sample["hidden"][0, ::-1] != 0}

    @cached_property
    def lit(self) -> np.ndarray:
        return ~(self.regions["mask"] | self.regions["shadow"])

    @cached_property
    def _like(self) -> np.ndarray | None:
        """The grey values of its lit part, from 0 to 1, if it shows the rig's view."""
        if self.like is None:
            return None
        values = self.like[~(self.rig.mask() | self.rig.shadow())] if self.like.shape == self.rig.shape else self.like
        spread = np.quantile(values, np.linspace(0, 1, 2**14)).reshape(128, 128)
        return (spread / (abs(spread).max() or 1)).astype(np.float32)

    def filmed(self, times: str, start: int, count: int, camera: int = 0, **changes: Any) -> Arrays:
        """Examples as a camera gives them, with any options of synthesis changed. Camera 0 is the usual one."""
        batch = self._source(times, camera, **changes)(start, count)
        images = batch["frames"][:, 0]
        return {
            "image": images / np.float32(np.iinfo(images.dtype).max if images.dtype.kind == "u" else 1),
            "lit": np.broadcast_to(self.lit, images.shape),
            "truth": np.stack([batch["u"], batch["v"]], axis=1)[:, :, ::-1] / np.float32(self.view["step"]),
        }

    def drawn(self, times: str, count: int, camera: int = 0, **changes: Any) -> Iterator[Arrays]:
        """That many examples from planes drawn at random, a few at a time."""
        most = max(1, PIXELS_AT_ONCE // self.lit.size)
        for start in range(0, count, most):
            yield self.filmed(times, start, min(most, count - start), camera, shuffle=True, **changes)

    def enough(self, most: int) -> int:
        """How many examples a mean or a check is worth: a short training does not wait for long ones."""
        return max(8, min(most, self.schedule.steps * self.schedule.batch // 16))

    @cached_property
    def mean_field(self) -> np.ndarray:
        """(4, h, w): the mean of u and v over the times that are trained on, and their rms about it."""
        count, sums = min(self.enough(1000), len(self._chosen_fields)), np.zeros((2, 2, *self.design.vectors))
        for field in self._chosen_fields[:count]:
            truth = np.nan_to_num(self.filmed("training", int(field), 1, density=1e-4, exposure=0)["truth"][0])
            sums += truth, truth**2
        mean, square = sums / count
        return np.concatenate([mean, np.sqrt(np.maximum(square - mean**2, 0))]).astype(np.float32)

    def held_out(self) -> Iterable[Arrays]:
        return self._held_out

    @cached_property
    def _held_out(self) -> list[Arrays]:
        return list(self.drawn("held out", self.enough(min(200, 24 * PIXELS_AT_ONCE // self.lit.size))))

    def _misfit(self, estimate: Estimate, truth: torch.Tensor, lit: torch.Tensor) -> torch.Tensor:
        """The witness's cross-entropy for each example. `truth` has no NaN."""
        classes = classes_of(truth, self.design) * self.design.witnessed(lit)
        return -(classes * estimate.testimony).sum(1).mean((1, 2))

    def train(self, device: str, resume: Checkpoint | None, checked: Callable[[Checkpoint], None]) -> Checkpoint:
        schedule = self.schedule
        seconds = (schedule.steps - (resume.step if resume else 0)) * schedule.batch * self.seconds_an_example
        if device == "cpu" and seconds > LONG and not (resume and resume.is_final):
            log.warning(
                "On a fast CPU's core, these %s steps would take about %.1f hours, unless it stops early. "
                "Set steps to cut it short, or use a GPU",
                f"{schedule.steps:,}",
                seconds / 3600,
            )
        return super().train(device, resume, checked)

    @property
    @abstractmethod
    def seconds_an_example(self) -> float:
        """On one Zen 5 core."""

    def assess(self, model: Model, device: str) -> Assessment:
        from lumipiv.courses.single_assessment import assess

        return assess(self, model, device)


def _unseen(loss: torch.Tensor) -> torch.Tensor:
    """Zero, with the loss's gradient. It is learned from, but is no part of what is reported or stopped on."""
    return loss - loss.detach()


def _joined(examples: Iterable[Arrays]) -> Arrays:
    each = list(examples)
    return {name: np.concatenate([one[name] for one in each]) for name in each[0]}


class PaperCourse(ImageCourse):
    """Table 3: one image for each plane, all of them in each epoch, and a check after it."""

    usual_recipe, learned = "paper", 0.7
    EPOCHS, BATCH, RATE = 3000, 10, 0.001

    def __init__(self, rig: Rig, options: TrainingOptions, like: np.ndarray | None, supply: Supply) -> None:
        super().__init__(rig, options, like, supply)
        self._image = lru_cache(maxsize=2**27 // (self.design.rows * self.design.columns))(self._of_field)

    @property
    def _epoch(self) -> int:
        return math.ceil(len(self._chosen_fields) / (self.options.batch or self.BATCH))

    @property
    def usual_schedule(self) -> Schedule:  # type: ignore[override]
        return Schedule(self.EPOCHS * self._epoch, self.BATCH, self.RATE, check_every=self._epoch, anneal=False)

    @property
    def seconds_an_example(self) -> float:
        return 1.6e-6 * self.design.rows * self.design.columns

    def _of_field(self, field: int) -> Arrays:
        return self.filmed("training", field, 1)

    def examples(self, step: int, slots: range) -> Arrays:
        epoch, turn = divmod(step, self._epoch)
        order = np.random.default_rng([self.options.seed, epoch]).permutation(self._chosen_fields)
        places = turn * self.schedule.batch + np.array(slots)
        return _joined(map(self._image, order.take(places, mode="wrap").tolist()))

    def loss(self, network: Any, examples: Tensors) -> torch.Tensor:
        # In the paper's simulation, the velocity in a body is zero.
        estimate, truth = network(examples["image"], examples["lit"]), examples["truth"].nan_to_num()
        misfit = self._misfit(estimate, truth, examples["lit"])
        return (estimate.velocity - truth).square().mean((1, 2, 3)) + _unseen(misfit)


class SingleCourse(ImageCourse):
    """Fresh particles, seen by many cameras. Each slot of the batch works through reels of its own."""

    usual_recipe, learned, cameras = "camera", 0.75, CAMERAS
    REEL, HELD_PIXELS = 24, 2**26  # examples that are filmed together; the most in all the slots' reels
    SHOWINGS_OF_A_FIELD = 5  # beyond which a network that sees little in an image learns the fields by heart

    def __init__(self, rig: Rig, options: TrainingOptions, like: np.ndarray | None, supply: Supply) -> None:
        super().__init__(rig, options, like, supply)
        steps, batch = (3600, 16) if self.design.overlaps else (1200, 8)
        self.usual_schedule = Schedule(steps, batch, 0.004, 200, weight_decay=0.1, clip=1.0, orthogonal=True)
        self._showings = 2 if self.design.overlaps else 4  # of each image, since long streaks are slow to film
        room = self.HELD_PIXELS // (self.schedule.batch * self.design.rows * self.design.columns)
        self._length = max(1, min(self.REEL, self.schedule.steps // self._showings, room))
        self._reels: dict[int, tuple[int, Arrays]] = {}

    @property
    def seconds_an_example(self) -> float:
        return self.design.rows * self.design.columns * (5e-8 + 2e-7 * (8 / self.design.block) ** 2)

    @cached_property
    def _has_second_run(self) -> bool:
        is_long = self.schedule.steps * self.schedule.batch > self.SHOWINGS_OF_A_FIELD * self.fields("training")
        return is_long and self.design.overlaps and self._planes > 1 and not self.options.distinct

    def runs(self) -> list[tuple[Rig, SimulationOptions]]:
        """A second starts from another disturbance, and is only trained on."""
        second = self._simulation.model_copy(update={"seed": 1, "planes": 2 * self._simulation.planes})
        return super().runs() + [(self.rig, second)] * self._has_second_run

    def network(self) -> nn.Module:
        network = super().network()
        network.get_buffer("prior").copy_(torch.from_numpy(self.mean_field))
        return network

    @cached_property
    def _alter(self) -> Alterations:
        return Alterations(self.regions["mask"], self.lit, self.rig.direction, self.view["body"], self.design.spacing)

    def _is_strange(self, reel: int) -> bool:
        """Whether its stream has quite another speed. Only the witness and the stated deviation learn from those."""
        return reel % (17 if self.design.overlaps else 7) == 3

    def _reel(self, number: int) -> Arrays:
        """Filmed without the shadow, which does not mirror with the flow. The network is never shown what is unlit."""
        rng, changes = np.random.default_rng([self.options.seed, 0, number]), dict[str, Any](shadow="none")
        is_usual = rng.random() < (0.8 if self._filming["recipe"] == "paper" else 0.1)
        camera, start = 0 if is_usual else int(rng.integers(1, CAMERAS + 1)), number * self._length
        if self._is_strange(number):
            turn = int(rng.integers(2 * len(STRANGE_SPEEDS)))
            camera = turn * (camera > 0)
            changes |= {"step": STRANGE_SPEEDS[turn % len(STRANGE_SPEEDS)] * self.view["step"]}
        if not self.options.distinct:
            run = int(self._has_second_run and rng.random() < 0.67)
            return self.filmed("training", start, self._length, camera, run=run, shuffle=True, **changes)
        # Indices that differ by the number of fields show the same field, with other particles.
        laps = self.fields("training") * np.arange(start, start + self._length)
        indices = (laps + rng.choice(self._chosen_fields, self._length)).tolist()
        return _joined(self.filmed("training", index, 1, camera, **changes) for index in indices)

    def examples(self, step: int, slots: range) -> Arrays:
        return _joined(self._example(step, slot) for slot in slots)

    def _example(self, step: int, slot: int) -> Arrays:
        showing, place = divmod(step, self._length)
        number = showing // self._showings * self.schedule.batch + slot
        if self._reels.get(slot, (None,))[0] != number:
            self._reels[slot] = number, self._reel(number)
        image, truth = (self._reels[slot][1][name][place] for name in ("image", "truth"))
        rng = np.random.default_rng([self.options.seed, 1, step, slot])
        example = self._alter(image, truth, rng, mirrored=(showing + slot) % 2 == 1)
        return example | {"strange": np.array([self._is_strange(number)])}

    def loss(self, network: Any, examples: Tensors) -> torch.Tensor:
        estimate, truth = network(examples["image"], examples["lit"]), examples["truth"].nan_to_num()
        squares = ((estimate.velocity - truth) * ~examples["truth"][:, :1].isnan()).square()
        relative = (squares.sum((1, 2, 3)) / (truth.square().sum((1, 2, 3)) + 1e-6)).sqrt()
        if "strange" in examples:
            relative = relative * ~examples["strange"]
        variance = self.design.in_blocks(squares.detach(), self.design.spacing) + 1e-6
        doubt = (estimate.log_std + variance * (-2 * estimate.log_std).exp() / 2).mean((1, 2, 3))
        return relative + _unseen(0.01 * doubt + 0.02 * self._misfit(estimate, truth, examples["lit"]))
