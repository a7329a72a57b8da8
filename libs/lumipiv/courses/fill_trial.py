"""A filler tried as it will be used: on pairs that are filmed with the rig's shadows, and then measured."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from lumipiv.courses.course import Assessment, Course
from lumipiv.errors import LumipivError
from lumipiv.io.samples import Batch
from lumipiv.learning.model import GENERAL, Model
from lumipiv.meter import Meter
from lumipiv.options import check_as, check_options
from lumipiv.planar.field import Status
from lumipiv.results import Field
from lumipiv.rig_prior import RigPrior
from lumipiv.synthesis_options import SynthesisOptions

MOST_PAIRS, MOST_PIXELS, EXHIBITS = 48, 30_000_000, 2
USUAL_STEP = 6  # px between frames, where the rig does not say


class Trial:
    def __init__(self, course: Course, camera: dict[str, float], times: range, device: str) -> None:
        rig = course.rig
        self._rig, self._device, self._step = rig, device, rig.step or USUAL_STEP
        told = {"first": times.start, "last": times.stop - 1, "shuffle": True, "step": self._step}
        self._samples = course.supply(0, check_as(SynthesisOptions, camera | told), rig, course.like)
        self._count = max(EXHIBITS, min(MOST_PAIRS, len(times), MOST_PIXELS // (rig.shape[0] * rig.shape[1])))
        self._mask, self._hidden = {"mask": [rig.mask()[None]]}, {"hidden": [rig.shadow()[None]]} if rig.shadows else {}

    def _measured(self, model: Model | str | None, count: int) -> Iterator[tuple[Batch, Field]]:
        meter = Meter(check_options({"model": model, "device": self._device}), self._rig.shape)
        for index in range(count):
            sample = {name: values[0] for name, values in self._samples(index, 1).items()}
            excluded = self._mask | (
                {} if index % 2 else self._hidden
            )  # users give the shadow, or leave it to be found
            ((field, failure),) = meter.measure([sample["frames"]], excluded, None)
            if failure:
                raise LumipivError(f"the rig's own images cannot be measured: {failure}. Check its shadows and speed")
            yield sample, field

    def _stacked(self, model: Model | str) -> dict[str, np.ndarray]:
        """(n, 2, y, x), over the stream's speed."""
        samples, fields = zip(*self._measured(model, self._count), strict=True)

        def both(items: Any, ending: str) -> np.ndarray:
            return np.array([[one[name + ending] for name in "uv"] for one in items]) / self._step

        return {
            "truth": both(samples, ""),
            "estimate": both(fields, ""),
            "std": both(fields, "_std"),
            "hidden": np.array([field["status"] == Status.INFERRED for field in fields])[:, None],
            "image": np.array([sample["frames"][0] for sample in samples[:EXHIBITS]]),
        }

    def noise(self) -> float:
        """Of a usual vector, over the stream's speed. Rounded, so that every worker has the same."""
        middles = [np.nanmedian(field["u_std"]) for _, field in self._measured(None, EXHIBITS)]
        return float(f"{max(np.mean(middles) / self._step, 0.004):.1g}")

    def widening(self, model: Model) -> float:
        """What makes the stated deviations cover as many errors as they should. It never narrows them."""
        ratios = _ratios(self._stacked(model))
        return round(max(1.0, float(np.quantile(ratios, 0.9)) / 1.645), 3) if ratios.size else 1.0

    def assess(self, model: Model) -> Assessment:
        ours, general = self._stacked(model), self._stacked(GENERAL)
        truth, hidden = ours["truth"], ours["hidden"]
        rows, columns = self._rig.shape
        placed = RigPrior(model, check_options({}).settings, (rows, columns), (range(rows), range(columns)))
        mean = placed.prior.planes[:2, ::-1] * np.array([1, -1])[:, None, None]
        errors = {
            "this model": _errors(ours["estimate"], truth, hidden),
            "the general model": _errors(general["estimate"], truth, hidden),
            "the mean field": _errors(np.where(hidden, mean, ours["estimate"]), truth, hidden),
        }
        notes = [
            f"{self._count} pairs were filmed with the rig's shadows and measured, and each predictor filled the rest.",
            "In every other pair, the shadow had to be found from the images.",
            "Hidden is the rms error there over the stream's speed, and u and v are its parts. L2 is the relative "
            "error of the whole field.",
        ]
        if (ratios := _ratios(ours)).size:
            notes.append(f"{np.mean(ratios < 2):.0%} of the inferred errors are within twice their stated deviation.")
        if (best := min(errors, key=lambda name: errors[name]["hidden"])) != "this model":
            notes.append(f"This model is worse than {best} here. It may need more steps, or a longer simulation.")
            logging.getLogger(__name__).warning(notes[-1])
        shown = {name: ours[name][:EXHIBITS, :, ::-1].astype(np.float16) for name in ("truth", "estimate", "std")}
        image = ours["image"].astype(np.float32)
        shown["image"] = (255 * (image / max(float(np.quantile(image, 0.999)), 1e-9)).clip(0, 1)).astype(np.uint8)
        shown["hidden"] = hidden[:EXHIBITS, 0, ::-1].astype(np.uint8)
        return Assessment({"errors": errors, "notes": notes}, {f"exhibit/{name}": one for name, one in shown.items()})


def _ratios(fields: dict[str, np.ndarray]) -> np.ndarray:
    ratios = abs(fields["estimate"] - fields["truth"]) / fields["std"]
    return ratios[fields["hidden"] & np.isfinite(ratios)]


def _errors(estimate: np.ndarray, truth: np.ndarray, hidden: np.ndarray) -> dict[str, float]:
    squares = (estimate - truth) ** 2
    scored = np.isfinite(squares).all(1, keepdims=True)
    u, v = np.sum(squares, (0, 2, 3), where=scored & hidden) / max(np.count_nonzero(scored & hidden), 1)
    whole = np.sum(squares, where=scored) / np.sum(truth**2, where=scored)
    return {name: round(float(np.sqrt(one)), 5) for name, one in {"hidden": u + v, "u": u, "v": v, "L2": whole}.items()}
