"""Calibrates a single-image model on the held-out times, and tests it on the last."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np

from lumipiv.courses.course import Assessment
from lumipiv.learning.model import Model, prefixed
from lumipiv.learning.single_prediction import predict

if TYPE_CHECKING:
    from lumipiv.courses.single import ImageCourse


def shares(estimate: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """The relative L2 error of (u, v), and of each alone, over all the fluid in (n, 2, h, w)."""
    errors, sizes = (np.nansum(np.square(one), axis=(0, 2, 3), dtype=float) for one in (estimate - truth, truth))
    return dict(zip(("L2", "u", "v"), np.sqrt(np.r_[errors.sum() / sizes.sum(), errors / sizes]).tolist(), strict=True))


def assess(course: "ImageCourse", model: Model, device: str) -> Assessment:
    card, arrays = {"design": asdict(course.design), "view": course.view}, prefixed("view", course.regions)
    model = Model(model.card | card, model.arrays | arrays)
    batches = list(course.drawn("test", course.enough(400)))
    truth = np.concatenate([one["truth"] for one in batches])
    found = np.concatenate([predict(model, one["image"], device=device).velocity for one in batches])
    errors = {"this model": shares(found, truth), "the mean field": shares(course.mean_field[:2], truth)}
    return Assessment(card | {"errors": errors, "notes": []}, arrays)
