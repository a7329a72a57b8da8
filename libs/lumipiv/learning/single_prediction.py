"""A single-image model's answer for images of its own size, and how well the images bear it out. Nothing is refused."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from lumipiv.learning.model import Model
from lumipiv.learning.single import FASTEST, NETWORKS, SPEEDS, Design, Estimate, classes_of
from lumipiv.learning.tensors import on_device, torch_device, with_weights

PATCH = 5  # of the witness's nodes along a side


class Prediction(NamedTuple):
    """In image order, over the stream's speed, with v upward."""

    velocity: np.ndarray  # (N, 2, h, w)
    std: np.ndarray  # likewise
    support: np.ndarray  # (N,): how much likelier the witness finds the field than its vectors shuffled, in nats a node
    # (N, 3): how much less likely it finds the field than it expects the truth to be, overall and at the worst patch;
    # and how far its mean speed is from the field's.
    conflict: np.ndarray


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
    log_std = functional.avg_pool2d(functional.pad(estimate.log_std, (1, 1, 1, 1), "replicate"), 3, 1)
    std = functional.interpolate(log_std, design.vectors, mode="bilinear").exp() * tensors.get("std", 1)
    checks = _checks(estimate, design.witnessed(tensors["lit"]), design)
    return Prediction(*(one.cpu().numpy() for one in (estimate.velocity, std, *checks)))


def _checks(estimate: Estimate, weights: torch.Tensor, design: Design) -> tuple[torch.Tensor, torch.Tensor]:
    def mean(values: torch.Tensor) -> torch.Tensor:
        return (values * weights).sum((2, 3), keepdim=True) / weights.sum((2, 3), keepdim=True).clamp_min(1)

    claimed, testimony = classes_of(estimate.velocity, design), estimate.testimony
    support = mean((claimed - mean(claimed)) * testimony).sum((1, 2, 3))
    conflict = ((testimony.exp() - claimed) * testimony).sum(1, keepdim=True)
    patches = functional.avg_pool2d(functional.pad(conflict * weights, (PATCH // 2,) * 4), PATCH, 1)
    speeds = torch.linspace(0, FASTEST, SPEEDS, device=weights.device)
    faster = mean(testimony.exp() - claimed)[:, :SPEEDS, 0, 0] @ speeds
    return support, torch.stack([mean(conflict).flatten(), patches.amax((1, 2, 3)), faster.abs()], 1)
