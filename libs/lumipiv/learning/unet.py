"""A small residual U-Net. It has no normalisation, so an example's result depends on nothing but itself."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        nn.init.kaiming_normal_(self.first.weight)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features + self.second(functional.silu(self.first(features)))


class UNet(nn.Module):
    """Keeps the shape, whose sides must be multiples of 2 ** (levels - 1). Each level has its width and blocks."""

    def __init__(self, widths: Sequence[int], down: Sequence[int], up: Sequence[int]) -> None:
        super().__init__()
        self.down, self.up = (
            nn.ModuleList(
                nn.Sequential(*(Residual(width) for _ in range(count)))
                for width, count in zip(widths, counts, strict=False)
            )
            for counts in (down, up)
        )
        self.shrink = nn.ModuleList(nn.Conv2d(fine, coarse, 2, stride=2) for fine, coarse in pairwise(widths))
        self.grow = nn.ModuleList(nn.Conv2d(coarse, 4 * fine, 1) for fine, coarse in pairwise(widths))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        finest, *coarser = self.down
        skipped = [finest(features)]
        for shrink, blocks in zip(self.shrink, coarser, strict=True):
            skipped.append(blocks(shrink(skipped[-1])))
        features = skipped.pop()
        for grow, blocks in zip([*self.grow][::-1], [*self.up][::-1], strict=True):
            features = blocks(skipped.pop() + functional.pixel_shuffle(grow(features), 2))
        return features
