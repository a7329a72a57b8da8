"""Calibrates a single-image model on the held-out times, and tests it on the last."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import ndimage

from lumipiv.courses.course import Assessment
from lumipiv.learning.model import Arrays, Model, prefixed
from lumipiv.learning.single_prediction import Prediction, predict
from lumipiv.learning.single_reading import Limits

if TYPE_CHECKING:
    from lumipiv.courses.single import ImageCourse

EXHIBITS = 3
TEST_PIXELS = 2**25  # at most, for each of the trials


class _Trial(NamedTuple):
    truth: np.ndarray
    found: Prediction
    images: np.ndarray  # the first few


def shares(estimate: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """The relative L2 error of (u, v), and of each alone, over all the fluid in (n, 2, h, w)."""
    errors, sizes = (np.nansum(np.square(one), axis=(0, 2, 3), dtype=float) for one in (estimate - truth, truth))
    return dict(zip(("L2", "u", "v"), np.sqrt(np.r_[errors.sum() / sizes.sum(), errors / sizes]).tolist(), strict=True))


def assess(course: "ImageCourse", model: Model, device: str) -> Assessment:
    count = course.enough(min(400, TEST_PIXELS // course.lit.size))
    card: dict[str, Any] = {"design": asdict(course.design), "view": course.view}
    arrays = prefixed("view", course.regions)

    def tried(*batches: Iterable[Arrays]) -> _Trial:
        now, truths, found, images = Model(model.card | card, model.arrays | arrays), [], [], list[np.ndarray]()
        for batch in chain(*batches):
            truths.append(batch["truth"])
            found.append(predict(now, batch["image"], device=device))
            images += list(batch["image"][: EXHIBITS - len(images)])
        return _Trial(
            np.concatenate(truths), Prediction(*map(np.concatenate, zip(*found, strict=True))), np.array(images)
        )

    def by_other_cameras(times: str) -> list[Iterable[Arrays]]:
        cameras = range(1, min(course.cameras, count // 4) + 1)
        return [course.drawn(times, max(1, count // 2 // len(cameras)), camera) for camera in cameras]

    held = tried(course.held_out(), *by_other_cameras("held out"))
    arrays["calibration/std"] = _std_factor(held, course.design.block / course.design.spacing)
    limits = Limits.around(held.found)
    limits = limits._replace(can_tell=limits.can_tell and _is_wary(limits, tried(_strangers(course))))
    card |= {"limits": limits._asdict(), "brightness": float(held.images[:, course.lit].mean())}

    test = tried(course.drawn("test", count))
    card["errors"] = {"this model": shares(test.found.velocity, test.truth)}
    if course.cameras:
        others = tried(*by_other_cameras("test"))
        card["errors"]["this model, with other cameras and speeds"] = shares(others.found.velocity, others.truth)
    card["errors"]["the mean field"] = shares(course.mean_field[:2], test.truth)
    card["notes"] = _notes(course, test, limits)
    return Assessment(card, arrays | prefixed("exhibit", _exhibits(course, test)))


def _strangers(course: "ImageCourse") -> Iterator[Arrays]:
    """Images of the rig's flow at rest, at half and twice its speed, and of nothing but noise."""
    for factor in 0, 0.5, 2:
        yield (batch := course.filmed("held out", 0, 3, shuffle=True, step=factor * course.view["step"]))
    noise = np.random.default_rng(0).random(batch["image"].shape, np.float32)
    yield batch | {"image": 2 * noise * batch["image"].mean() * batch["lit"]}


def _is_wary(limits: Limits, strangers: _Trial) -> bool:
    """Whether each fails, or has errors that its stated deviation covers."""
    errors = np.nanmean(np.square(strangers.found.velocity - strangers.truth), axis=(1, 2, 3))
    return bool(
        (limits.fails(strangers.found) | (errors < 4 * np.square(limits.std(strangers.found)).mean((1, 2, 3)))).all()
    )


def _std_factor(held: _Trial, width: float) -> np.ndarray:
    """(2, h, w): it follows the mean error around each place, and leaves 95% of the errors within two deviations."""
    errors = abs(held.found.velocity - held.truth)
    real, stated = (
        ndimage.gaussian_filter(np.where(np.isnan(errors), 0, one).mean(0), (0, width, width)) + 1e-9
        for one in (errors, held.found.std)
    )
    ratios = errors / (held.found.std * real / stated)
    return real / stated * np.nanquantile(ratios, 0.95, axis=(0, 2, 3))[:, None, None].astype(np.float32) / 2


def _notes(course: "ImageCourse", test: _Trial, limits: Limits) -> list[str]:
    ratios = abs(test.found.velocity - test.truth) / test.found.std
    within = [np.count_nonzero(ratios < times) / np.count_nonzero(np.isfinite(ratios)) for times in (1, 2)]
    failed = np.count_nonzero(limits.fails(test.found))
    learned, held, tested = map(len, course.times.values())
    return [
        f"Errors are relative L2 norms over all the fluid, the shadow included, in {len(test.truth)} images of the "
        f"last {tested} snapshots. It learned from the first {learned}, and was chosen and calibrated on the {held} "
        "between.",
        f"{within[0]:.0%} of the errors are within one stated deviation, and {within[1]:.0%} within two.",
        f"Its check against each image's own evidence fails {failed} of those images."
        if limits.can_tell
        else "It has learned too little to tell whether an image shows its flow, so measure states a deviation of "
        "the stream's whole speed. Train it for longer.",
    ]


def _exhibits(course: "ImageCourse", test: _Trial) -> Arrays:
    truth, spacing = test.truth[:EXHIBITS], course.design.spacing
    fields = {"truth": truth, "estimate": test.found.velocity[:EXHIBITS], "std": test.found.std[:EXHIBITS]}
    hidden = course.regions["shadow"][spacing // 2 :: spacing, spacing // 2 :: spacing]
    brightest = np.quantile(test.images, 0.998) or 1
    return {name: np.where(np.isnan(truth), np.nan, one).astype(np.float16) for name, one in fields.items()} | {
        "image": (255 * (test.images / brightest).clip(0, 1)).astype(np.uint8),
        "hidden": np.array([hidden[: truth.shape[2], : truth.shape[3]]] * len(truth), np.uint8),
    }
