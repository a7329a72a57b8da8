"""AdamW, with Muon's orthogonal steps for a network's inner layers if they are asked for.

torch's own Muon takes no convolutions, and works in bfloat16, which is very slow on most CPUs.
"""

import math

import torch
from torch import nn

MOMENTUM = 0.9
_QUINTIC = 3.4445, -4.7750, 2.0315  # Jordan and others' iteration, which drives every singular value to about 1


class Optimiser(torch.optim.AdamW):
    def __init__(self, network: nn.Module, weight_decay: float, orthogonal: bool) -> None:
        super().__init__(network.parameters(), weight_decay=weight_decay, fused=True)
        layers = [one.weight for one in network.modules() if isinstance(one, nn.Conv2d | nn.Linear)]
        self._inner = [weights for weights in layers[1:-1] if orthogonal and min(weights.shape[:2]) > 1]

    @torch.no_grad()
    def advance(self, rate: float) -> None:
        group = self.param_groups[0]
        for weights in self._inner:
            if (gradient := weights.grad) is not None:
                momentum = self.state[weights].setdefault("momentum", torch.zeros_like(weights))
                ahead = gradient.lerp(momentum.lerp_(gradient, 1 - MOMENTUM), MOMENTUM).flatten(1)
                # Scaled to the usual size of Adam's steps, so that one rate suits both.
                size = 0.2 * math.sqrt(max(ahead.shape))
                weights.mul_(1 - rate * group["weight_decay"])
                weights.sub_(_orthogonal(ahead).reshape(weights.shape), alpha=rate * size)
                weights.grad = None
        group["lr"] = rate
        self.step()


def _orthogonal(matrix: torch.Tensor) -> torch.Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    first, third, fifth = _QUINTIC
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=third, alpha=fifth), matrix, beta=first)
    return matrix
