"""The network that fills the holes in a velocity field, whatever its speed, and says how far off it may be."""

from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from lumipiv.learning.unet import UNet

PATCH, MULTIPLE = 4, 16  # vectors along a side of what the network takes as one place; of which a field's sides are one
DEEPEST = 28  # vectors from a hole's edge to its middle, at most, in training
FEWEST = 64  # measured vectors that anything is inferred from
# The planes of the network's input, in image axes. What is not known is zero.
VELOCITY, STD, KNOWN, SOLID, MEAN, SWAY = slice(0, 2), slice(2, 3), slice(3, 4), slice(4, 5), slice(5, 7), slice(7, 8)
PLANES = 8


class Filled(NamedTuple):
    velocity: torch.Tensor  # (N, 2, h, w)
    std: torch.Tensor
    scale: torch.Tensor  # (N, 1, 1, 1): how much the known velocity varies


class FillNetwork(nn.Module):
    """`MEAN` and `SWAY` are a rig's mean flow and its rms fluctuation, or zero for the general model."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(PLANES, 48, PATCH, stride=PATCH)
        self.body = UNet((48, 64, 96), down=(1, 1, 2), up=(1, 1))
        self.head = nn.Conv2d(48, 4 * PATCH**2, 1)
        with torch.no_grad():
            self.stem.weight[:, MEAN.start :] = 0  # so that a rig's model starts from the general one unharmed
            self.head.weight *= 0.1

    def forward(self, given: torch.Tensor) -> Filled:
        velocity, known, mean = given[:, VELOCITY], given[:, KNOWN], given[:, MEAN]
        count = _total(known).clamp(min=1)
        drift = _total(velocity) / count
        variance = _total(((velocity - drift) * known).square()).sum(1, keepdim=True) / count
        scale = (variance + (_total(given[:, STD]) / count).square()).sqrt().clamp(min=1e-12)
        offset = _total(velocity - mean * known) / count
        guess = (spread(velocity - mean - offset, known) + mean + (offset - drift)) / scale
        planes = [
            guess,
            known * (given[:, STD] / scale + 1e-3).log().add(3).mul(0.3),
            1 - known,
            given[:, SOLID],
            torch.where(given[:, SWAY] > 0, mean - drift, 0) / scale,
            given[:, SWAY] / scale,
        ]
        # The stem's convolution, as one product with each patch: on so few planes that is much quicker.
        patches = torch.cat(planes, 1).unflatten(3, (-1, PATCH)).unflatten(2, (-1, PATCH)).permute(0, 2, 4, 3, 5, 1)
        weights = self.stem.weight.permute(0, 2, 3, 1).flatten(1)
        patches = patches.to(weights.dtype, memory_format=torch.contiguous_format).flatten(3)
        features = functional.linear(patches, weights, self.stem.bias).permute(0, 3, 1, 2)
        # Which way the eddies are carried, and where rest lies among the velocities.
        heading = drift / (scale + drift.norm(dim=1, keepdim=True))
        features = features + functional.pad(2 * heading, (0, 0, 0, 0, 0, features.shape[1] - 2)).to(features.dtype)
        found = self.head(self.body(features)).float().unflatten(1, (4, PATCH, PATCH)).permute(0, 1, 4, 2, 5, 3)
        found = found.flatten(4).flatten(2, 3)
        found = smooth(torch.cat([guess + found[:, :2], found[:, 2:]], 1))
        return Filled(found[:, :2] * scale + drift, (2 * found[:, 2:] - 2).clamp(-7, 3).exp() * scale, scale)


def _total(planes: torch.Tensor) -> torch.Tensor:
    return planes.sum((2, 3), keepdim=True)


def smooth(planes: torch.Tensor) -> torch.Tensor:
    """The 3 x 3 binomial filter."""
    planes = functional.pad(planes, (1, 1, 1, 1), mode="replicate")
    for axis in 2, 2, 3, 3:
        size = planes.shape[axis] - 1
        planes = planes.narrow(axis, 0, size) + planes.narrow(axis, 1, size)
    return planes / 16


def spread(values: torch.Tensor, known: torch.Tensor, levels: int = 4) -> torch.Tensor:
    """What is not known takes the mean of the smallest neighbourhood that has any, fading to zero far from all."""
    weighted = values * known
    if not levels:
        return weighted
    sums = functional.avg_pool2d(torch.cat([weighted, known], 1), 2, ceil_mode=True)
    coarse = spread(sums[:, :-1] / sums[:, -1:].clamp(min=1e-6), (3 * sums[:, -1:]).clamp(max=1), levels - 1)
    return torch.addcmul(weighted, 1 - known, functional.interpolate(coarse, values.shape[2:], mode="bilinear"))


def turned(planes: np.ndarray, quarters: int, *vectors: slice) -> np.ndarray:
    """Turns (C, h, w) by quarters, anticlockwise on the image, and with it those pairs of planes that are vectors."""
    if quarters % 4:
        planes = np.rot90(planes, quarters, (1, 2)).copy()
        for pair in vectors * (quarters % 4):
            right, down = planes[pair]
            planes[pair] = np.stack([down, -right])
    return planes
