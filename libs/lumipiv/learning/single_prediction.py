"""A single-image model's raw answer for images of its own size, with nothing refused."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch

from lumipiv.learning.model import Model
from lumipiv.learning.single import NETWORKS, Design
from lumipiv.learning.tensors import on_device, torch_device, with_weights


class Prediction(NamedTuple):
    """In image order, over the stream's speed, with v upward."""

    velocity: np.ndarray  # (N, 2, h, w)
    std: np.ndarray  # likewise


@lru_cache(maxsize=4)
def network_of(model: Model, device: str = "cpu") -> Any:
    network = with_weights(NETWORKS[model.kind](Design(**model.card["design"])), model.part("network"))
    return network.to(torch_device(device), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


@torch.no_grad()
def predict(model: Model, images: np.ndarray, lit: np.ndarray | None = None, device: str = "cpu") -> Prediction:
    """`images` and `lit` are (N, H, W). By default, all but the model's bodies and shadow is lit."""
    lit = ~(model.arrays["view/mask"] | model.arrays["view/shadow"]) if lit is None else lit
    given = {"images": images.astype(np.float32, copy=False), "lit": np.broadcast_to(lit, images.shape)}
    estimate = network_of(model, device)(**on_device(given, torch_device(device)))
    return Prediction(estimate.velocity.cpu().numpy(), estimate.log_std.exp().cpu().numpy())
