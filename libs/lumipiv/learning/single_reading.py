"""One image of a model's view, at any size, into a field. An image that does not bear the field out gives none."""

from typing import NamedTuple, Self

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from lumipiv.learning.model import Model
from lumipiv.learning.single_prediction import Prediction, predict
from lumipiv.planar.exposure import POLARITY_PIXELS, is_blank, polarity, some_rows
from lumipiv.planar.field import Fields, Settings, Status

LEAST_LIT = 0.6  # of what the model expects to see
WEAKEST_SUPPORT = 0.05  # nats a node on the model's own images, for its witness to be of use
# Conflict, above its median on the model's own images, in units of their greatest: where doubt begins, and ends.
DOUBTED, REFUSED = 1.0, 2.0


class Limits(NamedTuple):
    """What the witness said of held-out images."""

    least_support: float
    usual_conflict: list[float]
    most_conflict: list[float]

    @classmethod
    def around(cls, found: Prediction) -> Self:
        usual, most = np.quantile(found.conflict, [0.5, 0.99], axis=0)
        return cls(float(np.quantile(found.support, 0.02)), usual.tolist(), np.maximum(most, usual + 0.02).tolist())

    @property
    def can_tell(self) -> bool:
        return self.least_support > WEAKEST_SUPPORT

    def excess(self, conflict: np.ndarray) -> float:
        return float(np.max((conflict - self.usual_conflict) / np.subtract(self.most_conflict, self.usual_conflict)))

    def fault(self, support: float, conflict: np.ndarray) -> str:
        if not np.isfinite(support + conflict.sum()):
            return "the model gives no number for this image"
        if self.can_tell and (support < self.least_support / 2 or self.excess(conflict) > REFUSED):
            return (
                "the image does not show the flow that the model learned. Check the rig, the stream's speed and "
                "the exposure, or train with this frame as like"
            )
        return ""

    def widened(self, std: np.ndarray, conflict: np.ndarray) -> np.ndarray:
        if not self.can_tell:
            return np.maximum(std, 1)
        return np.hypot(std, 0.2 * max(0, self.excess(conflict) - DOUBTED))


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

    failures = [
        "the mask and what is hidden leave too little of the model's view"
        if seen.sum() < LEAST_LIT * expected.sum()
        else "the image is blank"
        if is_blank(image[seen][None])
        else limits.fault(support, conflict)
        for image, seen, support, conflict in zip(pixels, lit, found.support, found.conflict, strict=True)
    ]
    solid = settings.touched_by(_resized(model.arrays["view/mask"][None], shape) > 0.5)
    masked = np.broadcast_to(solid if mask is None else solid | settings.touched_by(mask), (len(images), *solid.shape))
    std = np.array([limits.widened(*one) for one in zip(found.std, found.conflict, strict=True)])
    nodes = [
        (settings.centres(side) + 0.5) * mine / side / model.card["design"]["spacing"] - 0.5
        for side, mine in zip(shape, own, strict=True)
    ]
    step = view["step"] * shape[1] / own[1]
    displacement, std = (np.where(masked[:, None], np.nan, _at(one, nodes) * step) for one in (found.velocity, std))
    displacement[:, 1] *= -1
    unknown, status = np.full_like(std, np.nan), np.where(masked, Status.MASKED, Status.INFERRED).astype(np.uint8)
    return Fields(displacement, std, unknown, unknown[:, 0], status), failures


def _resized(images: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if images.shape[1:] == shape:
        return images
    values = torch.from_numpy(images.astype(np.float32))[:, None]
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
