"""The trainable twin of `lumipiv.planar.network`."""

import numpy as np
import torch
from torch import nn

from lumipiv.planar.features import FEATURES, WINDOWS
from lumipiv.planar.network import HIDDEN, LEAST, Weights
from lumipiv.planar.solver import STEERED

# The usual logarithm of each feature, and their usual spread.
CENTRE = torch.tensor(([-4.0, -4.0, -7.0, -7.0] * STEERED + [4.0, 4.0]) * WINDOWS)
SPREAD = 3.0


def inputs_of(features: np.ndarray) -> torch.Tensor:
    """One pair's features as (tiles, FEATURES), through the kernels' piecewise straight logarithm."""
    fraction, exponent = np.frexp(features.reshape(FEATURES, -1).T + LEAST)
    return torch.from_numpy((exponent + 2 * fraction - 2).astype(np.float32))


class Perceptron(nn.Module):
    def __init__(self, name: str, stages: int, start: list[float]) -> None:
        super().__init__()
        self.name = name
        self.stages = nn.Parameter(torch.zeros(stages, HIDDEN))
        self.first = nn.Linear(FEATURES, HIDDEN, bias=False)
        self.second = nn.Linear(HIDDEN, HIDDEN)
        self.last = nn.Linear(HIDDEN, len(start))
        self.last.weight.data *= 0.1
        self.last.bias.data = torch.tensor(start, dtype=torch.float32) / SPREAD

    def forward(self, inputs: torch.Tensor, stage: int | torch.Tensor) -> torch.Tensor:
        lower = torch.relu(self.first((inputs - CENTRE) / SPREAD) + self.stages[stage])
        return SPREAD * self.last(torch.relu(self.second(lower)))

    @torch.no_grad()
    def weights(self) -> Weights:
        first = self.first.weight / SPREAD
        parts = {
            "stages": self.stages - first @ CENTRE,
            "first": first,
            "second": torch.column_stack([self.second.weight, self.second.bias]),
            "last": SPREAD * torch.column_stack([self.last.weight, self.last.bias]),
        }
        return {f"{self.name}.{part}": values.numpy().copy() for part, values in parts.items()}
