"""A single-image model's answer for images of its own size, and how well the images bear it out. Nothing is refused."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from lumipiv.learning.model import Model
from lumipiv.learning.single import NETWORKS, Design, Estimate, classes_of
from lumipiv.learning.tensors import on_device, torch_device, with_weights

PATCH = 5  # of the witness's nodes along a side


class Prediction(NamedTuple):
    """In image order, over the stream's speed, with v upward."""

    velocity: np.ndarray  # (N, 2, h, w)
    std: np.ndarray  # likewise
    # In nats a node, from the witness:
    support: np.ndarray  # (N,): how much likelier it finds the field than it would with no image
    conflict: np.ndarray  # (N, 2): how much less likely than it expects the truth to be, overall and at the worst patch


@lru_cache(maxsize=4)
def network_of(model: Model, device: str = "cpu") -> Any:
    with torch.random.fork_rng(devices=[]):
        network = with_weights(NETWORKS[model.kind](Design(**model.card["design"])), model.part("network"))
    return network.to(torch_device(device), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


@torch.no_grad()
def predict(model: Model, images: np.ndarray, lit: np.ndarray | None = None, device: str = "cpu") -> Prediction:
    """`images` and `lit` are (N, H, W). By default, all but the model's bodies and shadow is lit."""
    lit = ~(model.arrays["view/mask"] | model.arrays["view/shadow"]) if lit is None else lit
    given = {"images": images.astype(np.float32, copy=False), "lit": np.broadcast_to(lit, images.shape)}
    tensors = on_device(given | model.part("calibration"), torch_device(device))
    network = network_of(model, device)
    estimate, design = network(tensors["images"], tensors["lit"]), network.design
    std = functional.interpolate(estimate.log_std, design.vectors, mode="bilinear").exp() * tensors.get("std", 1)
    checks = _checks(estimate, design.witnessed(tensors["lit"]), tensors.get("chances"), design)
    return Prediction(*(one.cpu().numpy() for one in (estimate.velocity, std, *checks)))


def _checks(
    estimate: Estimate, weights: torch.Tensor, chances: torch.Tensor | None, design: Design
) -> tuple[torch.Tensor, torch.Tensor]:
    """`chances` is the logarithm of how often each class is met in the rig's flow."""
    claimed, testimony = classes_of(estimate.velocity, design), estimate.testimony
    support = claimed * (testimony if chances is None else testimony - chances[:, None, None])
    conflict = (testimony.exp() - claimed) * testimony
    support, conflict = (one.sum(1, keepdim=True) * weights for one in (support, conflict))
    count = weights.sum((1, 2, 3)).clamp_min(1)
    worst = functional.avg_pool2d(functional.pad(conflict, (PATCH // 2,) * 4), PATCH, 1).amax((1, 2, 3))
    return support.sum((1, 2, 3)) / count, torch.stack([conflict.sum((1, 2, 3)) / count, worst], 1)
