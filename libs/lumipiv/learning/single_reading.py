"""One image of a model's view, at any size, into a field. An image that does not bear the field out gives none."""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from lumipiv.learning.model import Model
from lumipiv.learning.single_prediction import Prediction, predict
from lumipiv.planar.exposure import POLARITY_PIXELS, is_blank, polarity, some_rows
from lumipiv.planar.field import Fields, Settings, Status

LEAST_LIT = 0.6  # of what the model expects to see
DOUBTED, REFUSED = 1.0, 1.5  # strangeness at which the deviation begins to widen, and at which the image fails
WIDENING = 1.0  # of the stream's speed, for each unit of strangeness


class Limits(NamedTuple):
    """What the witness said of held-out images."""

    least_support: float
    usual_conflict: list[float]
    most_conflict: list[float]
    can_tell: bool  # whether it knows images that are not of its flow. If not, no field is given with confidence

    @classmethod
    def around(cls, found: Prediction) -> Self:
        least, (usual, most) = float(np.quantile(found.support, 0.01)), np.quantile(found.conflict, [0.5, 0.99], axis=0)
        # A witness that sees much is sure of itself, and would object to differences that do the field no harm.
        allowed = np.maximum([0.05 * least, 0.35 * least, 0], 0.02)
        return cls(least, usual.tolist(), np.maximum(most, usual + allowed).tolist(), least > 0)

    def strangeness(self, found: Prediction) -> np.ndarray:
        """For each image. It is 1 at the edge of the held-out ones, and 2 with half their support."""
        conflict = (found.conflict - self.usual_conflict) / np.subtract(self.most_conflict, self.usual_conflict)
        return np.maximum(conflict.max(1), 3 - 2 * found.support / self.least_support)

    def fails(self, found: Prediction) -> np.ndarray:
        return ~(self.strangeness(found) <= REFUSED) if self.can_tell else ~np.isfinite(found.support)

    def std(self, found: Prediction) -> np.ndarray:
        if not self.can_tell:
            return np.maximum(found.std, 1)
        doubt = WIDENING * np.maximum(self.strangeness(found) - DOUBTED, 0)
        return np.hypot(found.std, doubt[:, None, None, None].astype(np.float32))


def read_images(
    model: Model, images: np.ndarray, mask: np.ndarray | None, hidden: np.ndarray | None, device: str
) -> tuple[Fields, list[str]]:
    """Fields for (N, H, W), and why each failed, if it did. `mask` and `hidden` are (1 or N, frames, H, W)."""
    view, limits, settings = model.card["view"], Limits(**model.card["limits"]), Settings()
    shape, own = images.shape[1:], (view["rows"], view["columns"])
    pixels = images.astype(np.float32)
    unseen = ~(abs(pixels) < 1e15)
    for region in mask, hidden:
        unseen |= False if region is None else region.any(1)
    pixels[unseen] = 0
    expected = ~(model.arrays["view/mask"] | model.arrays["view/shadow"])
    lit = expected & (_resized(unseen, own) < 0.01)
    pixels = np.array(
        [_levelled(*one, model.card["brightness"]) for one in zip(_resized(pixels, own), lit, strict=True)]
    )
    found = predict(model, pixels, lit, device)

    failures = [_failure(*one, expected) for one in zip(pixels, lit, limits.fails(found), strict=True)]
    solid = settings.touched_by(_resized(model.arrays["view/mask"][None], shape) > 0.5)
    masked = np.broadcast_to(solid if mask is None else solid | settings.touched_by(mask), (len(images), *solid.shape))
    nodes = [
        (settings.centres(side) + 0.5) * mine / side / model.card["design"]["spacing"] - 0.5
        for side, mine in zip(shape, own, strict=True)
    ]
    step = view["step"] * shape[1] / own[1]
    displacement, std = (
        np.where(masked[:, None], np.nan, _at(one, nodes) * step) for one in (found.velocity, limits.std(found))
    )
    displacement[:, 1] *= -1
    unknown, status = np.full_like(std, np.nan), np.where(masked, Status.MASKED, Status.INFERRED).astype(np.uint8)
    return Fields(displacement, std, unknown, unknown[:, 0], status), failures


def _failure(image: np.ndarray, lit: np.ndarray, is_strange: bool, expected: np.ndarray) -> str:
    if lit.sum() < LEAST_LIT * expected.sum():
        return "the mask and what is hidden leave too little of the model's view"
    if is_blank(image[lit][None]):
        return "the image is blank"
    if is_strange:
        return (
            "the image does not show the flow that the model learned. Check the rig, the stream's speed and the "
            "exposure, or train again with this frame as like"
        )
    return ""


def _resized(images: np.ndarray, shape: tuple[Any, Any]) -> np.ndarray:
    if images.shape[1:] == shape:
        return images
    values = torch.from_numpy(images.astype(np.float32))[:, None]
    if not np.remainder(images.shape[1:], shape).any():  # binning is what a coarser sensor does
        return functional.adaptive_avg_pool2d(values, shape)[:, 0].numpy()
    return functional.interpolate(values, shape, mode="bicubic", antialias=True)[:, 0].numpy()


def _levelled(image: np.ndarray, lit: np.ndarray, brightness: float) -> np.ndarray:
    """Bright particles, at the mean level of the model's own images, and 0 where it is not lit."""
    if not lit.any():
        return np.zeros_like(image)
    if polarity(some_rows(np.where(lit, image, np.nan), POLARITY_PIXELS)) < 0:
        image = image[lit].max() - image
    return np.where(lit, image * (brightness / (abs(image[lit]).mean() or 1)), np.float32(0))


def _at(fields: np.ndarray, nodes: list[np.ndarray]) -> np.ndarray:
    places = np.meshgrid(*nodes, indexing="ij")
    return np.array(
        [[ndimage.map_coordinates(part, places, order=1, mode="nearest") for part in one] for one in fields]
    )
