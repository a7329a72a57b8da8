"""The networks that give a whole field from one image. Velocities are over the stream's speed, with v upward."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from lumipiv.learning.paper import PaperNetwork
from lumipiv.learning.single_features import Filters, Lags
from lumipiv.learning.unet import UNet

OVERLAPPING = 2.5  # px of travel, up to which a particle's exposures are one spot
SPEEDS, ANGLES, FASTEST = 21, 24, 2.0  # the witness's classes
WIDTHS = 48, 64, 96


@dataclass(frozen=True)
class Design:
    """All that settles a network's shape."""

    rows: int
    columns: int
    spacing: int  # px between its vectors
    travel: float  # px, of the stream within an image

    @property
    def block(self) -> int:
        return 4 if self.travel <= OVERLAPPING else 2 ** max(3, math.ceil(math.log2(self.travel / 0.75)))

    @property
    def vectors(self) -> tuple[int, int]:
        return self.rows // self.spacing, self.columns // self.spacing

    def padded(self, values: torch.Tensor, spacing: int = 1) -> torch.Tensor:
        """Out to whole blocks."""
        rows, columns = (math.ceil(side / self.block) * self.block // spacing for side in (self.rows, self.columns))
        return functional.pad(values, (0, columns - values.shape[-1], 0, rows - values.shape[-2]))

    def in_blocks(self, values: torch.Tensor, spacing: int = 1) -> torch.Tensor:
        return functional.avg_pool2d(self.padded(values, spacing), self.block // spacing)


class Estimate(NamedTuple):
    velocity: torch.Tensor  # (N, 2, h, w)
    log_std: torch.Tensor  # likewise, before calibration
    testimony: torch.Tensor  # the witness's, for each block


class Witness(nn.Module):
    """Says how fast each block moves, and along what line, from the pixels around it alone.

    It is told nothing of the rig or of the block's place, so it can contradict a field that rests on those.
    """

    def __init__(self, design: Design) -> None:
        super().__init__()
        width = WIDTHS[0]
        self.design = design
        self.front = Filters(design.block) if design.travel <= OVERLAPPING else Lags(design.block)
        self.mix = nn.Conv2d(self.front.channels, width, 1)
        self.head = nn.Sequential(nn.Conv2d(width, 2 * width, 1), nn.ReLU(), nn.Conv2d(2 * width, SPEEDS + ANGLES, 1))

    def forward(self, images: torch.Tensor, lit: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Each block's features, and the logarithms of its speeds' and angles' chances."""
        features = self.mix(self.front(*(self.design.padded(one[:, None].float()) for one in (images, lit))))
        logits = self.head(functional.avg_pool2d(features, 3, 1, 1)).float()
        return features, torch.cat([part.log_softmax(1) for part in logits.split([SPEEDS, ANGLES], 1)], 1)


def classes_of(velocity: torch.Tensor, design: Design) -> torch.Tensor:
    """Each block's speed and angle, each shared between the witness's two nearest classes."""
    u, v = design.in_blocks(velocity, design.spacing).split(1, 1)
    speed = (torch.hypot(u, v) / FASTEST).clamp_max(1) * (SPEEDS - 1)
    angle = torch.atan2(v, u) * (ANGLES / math.pi)
    speeds, angles = (torch.arange(count, device=u.device)[:, None, None] for count in (SPEEDS, ANGLES))
    apart = torch.cat([speed - speeds, (angle - angles + ANGLES / 2) % ANGLES - ANGLES / 2], 1)
    return (1 - apart.abs()).clamp_min(0)


class SingleNetwork(nn.Module):
    """A U-Net on the witness's features, which gives the departure from the mean field."""

    prior: torch.Tensor  # (4, h, w): the mean field, and the rms about it

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design, self.witness = design, Witness(design)
        self.register_buffer("prior", torch.zeros(4, *design.vectors))
        # Enough that the coarsest sees the whole wake.
        levels = max(2, math.ceil(math.log2(max(design.rows, design.columns) / design.block / 5)) + 1)
        widths = [WIDTHS[min(level, len(WIDTHS) - 1)] for level in range(levels)]
        self.place = nn.Conv2d(7, widths[0], 3, padding=1)
        self.unet, self._multiple = UNet(widths, [1] * levels, [1] * (levels - 1)), 2 ** (levels - 1)
        self.head = nn.Conv2d(widths[0], 2 * (design.block // design.spacing) ** 2, 3, padding=1)
        self.doubt = nn.Sequential(nn.Conv2d(widths[0], 32, 1), nn.ReLU(), nn.Conv2d(32, 2, 1))
        nn.init.zeros_(self.head.weight)

    def _setting(self, lit: torch.Tensor) -> torch.Tensor:
        """Each block's usual flow, its place, and how much of it is lit."""
        prior = self.design.in_blocks(self.prior, self.design.spacing)
        places = torch.meshgrid(*(torch.linspace(-1, 1, n, device=lit.device) for n in prior.shape[1:]), indexing="ij")
        fixed = torch.cat([prior[:2], 3 * prior[2:], torch.stack(places)]).expand(len(lit), -1, -1, -1)
        return torch.cat([fixed, self.design.in_blocks(lit[:, None].float())], 1)

    def forward(self, images: torch.Tensor, lit: torch.Tensor) -> Estimate:
        features, testimony = self.witness(images, lit)
        rows, columns = features.shape[2:]
        padding = 0, -columns % self._multiple, 0, -rows % self._multiple
        last = self.unet(functional.pad(features + self.place(self._setting(lit)), padding))[..., :rows, :columns]
        ratio = self.design.block // self.design.spacing
        vectors = ..., *map(slice, self.design.vectors)
        departure = functional.pixel_shuffle(self.head(last), ratio)[vectors].float()
        doubt = functional.interpolate(self.doubt(last.detach()).float(), scale_factor=ratio, mode="bilinear")[vectors]
        spread = self.prior[2:] + 0.1
        return Estimate(self.prior[:2] + spread * departure, doubt + (0.3 * spread).log(), testimony)


class WitnessedPaperNetwork(nn.Module):
    """The paper's network, and beside it a witness, with which it shares nothing."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design, self.paper, self.witness = design, PaperNetwork(), Witness(design)

    def forward(self, images: torch.Tensor, lit: torch.Tensor) -> Estimate:
        velocity = self.paper(images)
        return Estimate(velocity, torch.zeros_like(velocity), self.witness(images, lit)[1])


NETWORKS = {"single": SingleNetwork, "paper": WitnessedPaperNetwork}
