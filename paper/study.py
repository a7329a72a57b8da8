"""The flows, the models and their trials. Each is made when it is first asked for, and kept."""

import logging
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lumipiv.courses.cache import CachedFlows, Stages
from lumipiv.courses.course import course_for
from lumipiv.courses.single_assessment import shares
from lumipiv.learning.model import Arrays, Model, prefixed
from lumipiv.learning.single_prediction import predict
from lumipiv.learning.tensors import with_weights
from lumipiv.options import check_as
from lumipiv.rig import read_rig
from lumipiv.training import trained
from lumipiv.training_options import TrainingOptions
from paper.both import BothCourse
from paper.sizes import Size

EXAMPLES = Path(__file__).parents[1] / "examples"
RIGS = {"square": "square-300.toml", "staggered": "staggered-300.toml", "circle": "circle-100.toml"}
KINDS = {"paper": "the paper's network", "single": "our single-image model"}
MEAN = "the mean field"
AT_ONCE = 25  # images


class Lessons(NamedTuple):
    """What a model is trained on."""

    rig: str = "square"  # or "both"
    lacked: bool = True
    distinct: int | None = None  # snapshots, if not all

    def __str__(self) -> str:
        some = f", {self.distinct} snapshots" if self.distinct else ""
        return f"{self.rig}, {'lacked' if self.lacked else 'full'}{some}"


class Images(NamedTuple):
    """What a model is tested on. They always show the last times, on which nothing was trained or chosen."""

    rig: str = "square"
    lacked: bool = True
    brightness: float = 1.0
    noise: float = 0.0


class Score(NamedTuple):
    """Each is from `shares`."""

    errors: dict[str, float]
    mean: dict[str, float]  # the mean field's, at the same places


class Trial(NamedTuple):
    score: Score
    samples: int  # that the model saw in training
    example: np.ndarray  # its estimate for the first image


class Study:
    def __init__(self, size: Size, folder: Path, device: str, stages: Stages = lambda _: None) -> None:
        self.size, self.device, self._folder, self._stages = size, device, folder, stages
        self.rigs = {name: read_rig(EXAMPLES / file) for name, file in RIGS.items()}
        self._flows = {name: CachedFlows(folder) for name in RIGS}
        self._models: dict[tuple[str, Lessons], Model] = {}
        self.reference, self._clean, self.trial = map(cache, (self._reference, self._filmed, self._trial))

    def _course(self, rig: str, lacked: bool, **options: Any) -> Any:
        options = self.size.options | options | {"recipe": "paper"} | ({} if lacked else {"shadow": "none"})
        flows = self._flows[rig]
        course = course_for(self.rigs[rig], check_as(TrainingOptions, options), None, flows)
        if len(course.runs()) > len(flows.files):
            flows.simulate(course.runs(), self._stages)
        return course

    def _reference(self, rig: str, lacked: bool) -> Any:
        """A course that is never trained. It gives the test's images, and the mean of the times that are trained on."""
        return self._course(rig, lacked, kind="paper")

    def mean_field(self, rig: str) -> np.ndarray:
        return self.reference(rig, True).mean_field[:2]

    def shadow(self, images: Images) -> np.ndarray:
        return self.reference(images.rig, images.lacked).regions["shadow"]

    def model(self, kind: str, lessons: Lessons) -> Model:
        """Only its network, without the calibration and the checks that `measure` would need."""
        if (kind, lessons) not in self._models:
            self._models[kind, lessons] = self._trained(kind, lessons)
        return self._models[kind, lessons]

    def _trained(self, kind: str, lessons: Lessons) -> Model:
        is_first = lessons == Lessons()
        has_start = kind in self.size.head_start and not is_first and not lessons.distinct
        start = self.model(kind, Lessons()) if has_start else None
        logging.getLogger("lumipiv").info("%s: %s", KINDS[kind], lessons)
        steps = (self.size.steps | (self.size.first_steps if is_first else {})).get(kind)
        rigs = ["square", "staggered"] if lessons.rig == "both" else [lessons.rig]
        each = [self._course(rig, lessons.lacked, kind=kind, steps=steps, distinct=lessons.distinct) for rig in rigs]
        # A checkpoint's name knows of one rig and no first weights, so the others need folders of their own.
        course, folder = (BothCourse(*each), self._folder / "both") if each[1:] else (each[0], self._folder)
        if start:
            network = with_weights(course.network(), start.part("network"))
            course.network, folder = lambda: network, folder / f"after-{start.sha256[:16]}"
        state = trained(course, folder, self.device, self._stages)
        card = {"kind": kind, "design": asdict(each[0].design), "history": state.history}
        card["samples"] = int(state.history[-1]["samples"]) + (start.card["samples"] if start else 0)
        card["snapshots"] = lessons.distinct or each[0].fields("training")
        return Model(card, prefixed("network", state.best))

    def _filmed(self, rig: str, lacked: bool) -> Arrays:
        return self.reference(rig, lacked).filmed("test", 0, self.size.images)

    def tested(self, images: Images) -> Arrays:
        """The same particles each time. The brightest light that the paper's images hold is 1."""
        clean = self._clean(images.rig, images.lacked)
        image = clean["image"] if images.brightness == 1 else np.minimum(clean["image"] * images.brightness, 1)
        if images.noise:
            image = image + images.noise * np.random.default_rng(0).standard_normal(image.shape, np.float32)
        return clean | {"image": image}

    def estimates(self, kind: str, lessons: Lessons, images: Images, chosen: Any = ...) -> np.ndarray:
        """(n, 2, h, w), and NaN in the bodies."""
        model, tested = self.model(kind, lessons), {name: one[chosen] for name, one in self.tested(images).items()}
        parts = (slice(start, start + AT_ONCE) for start in range(0, len(tested["image"]), AT_ONCE))
        found = [predict(model, tested["image"][one], tested["lit"][one], self.device).velocity for one in parts]
        return np.where(np.isnan(tested["truth"]), np.nan, np.concatenate(found))

    def _trial(self, kind: str, lessons: Lessons, images: Images) -> Trial:
        found, truth = self.estimates(kind, lessons, images), self._clean(images.rig, images.lacked)["truth"]
        samples = self.model(kind, lessons).card["samples"]
        return Trial(scored(found, self.mean_field(images.rig), truth), samples, found[0].copy())


def scored(estimate: np.ndarray, mean: np.ndarray, truth: np.ndarray) -> Score:
    """Only where there is an estimate, and one that is missing adds nothing to the truth's size either."""
    truth = np.where(np.isnan(estimate), np.nan, truth)
    return Score(shares(estimate, truth), shares(mean, truth))
