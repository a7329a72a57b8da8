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
WIDTH = 32  # of the blocks' features. The U-Net's coarser levels have twice as many


@dataclass(frozen=True)
class Design:
    """All that settles a network's shape."""

    rows: int
    columns: int
    spacing: int  # px between its vectors
    travel: float  # px, of the stream within an image

    @property
    def overlaps(self) -> bool:
        return self.travel <= OVERLAPPING

    @property
    def block(self) -> int:
        """Px between the network's nodes."""
        return 4 if self.overlaps else 2 ** max(3, math.ceil(math.log2(self.travel / 0.75)))

    @property
    def vectors(self) -> tuple[int, int]:
        return self.rows // self.spacing, self.columns // self.spacing

    def padded(self, values: torch.Tensor, spacing: int = 1) -> torch.Tensor:
        """Out to whole blocks."""
        rows, columns = (math.ceil(side / self.block) * self.block // spacing for side in (self.rows, self.columns))
        return functional.pad(values, (0, columns - values.shape[-1], 0, rows - values.shape[-2]))

    def in_blocks(self, values: torch.Tensor, spacing: int = 1) -> torch.Tensor:
        return functional.avg_pool2d(self.padded(values, spacing), self.block // spacing)

    def witnessed(self, lit: torch.Tensor) -> torch.Tensor:
        """From (N, H, W), the share that is lit of each block that the witness speaks for."""
        return self.in_blocks(lit[:, None].float())[..., ::2, ::2]


class Estimate(NamedTuple):
    velocity: torch.Tensor  # (N, 2, h, w)
    log_std: torch.Tensor  # for each block, before calibration
    testimony: torch.Tensor  # the witness's, for every other block each way


class Witness(nn.Module):
    """Says how fast each block moves, and along what line, from the pixels around it alone.

    It is told nothing of the rig or of the block's place, so it can contradict a field that rests on those.
    """

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        self.front = (Filters if design.overlaps else Lags)(design.block, WIDTH)
        self.head = nn.Sequential(nn.Conv2d(WIDTH, 96, 1), nn.ReLU(), nn.Conv2d(96, SPEEDS + ANGLES, 1))

    def forward(self, images: torch.Tensor, lit: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Each block's features and, for every other block, the logarithms of its speeds' and angles' chances."""
        features = self.front(*(self.design.padded(one[:, None].float()) for one in (images, lit)))
        logits = 4 * self.head(functional.avg_pool2d(features, 3, 2, 1)).float()  # so that it can be sure early on
        return features, torch.cat([part.log_softmax(1) for part in logits.split([SPEEDS, ANGLES], 1)], 1)


def classes_of(velocity: torch.Tensor, design: Design) -> torch.Tensor:
    """Every other block's speed and angle, each shared between the witness's two nearest classes."""
    u, v = design.in_blocks(velocity, design.spacing)[..., ::2, ::2].split(1, 1)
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
        widths = [WIDTH] + [2 * WIDTH] * (levels - 1)
        self.place = nn.Conv2d(7, widths[0], 3, padding=1)
        self.unet, self._multiple = UNet(widths, [1] * levels, [1] * (levels - 1)), 2 ** (levels - 1)
        self.doubt = nn.Sequential(nn.Conv2d(widths[0], 32, 1), nn.ReLU(), nn.Conv2d(32, 2, 1))
        self.head = nn.Conv2d(widths[0], 2 * (design.block // design.spacing) ** 2, 3, padding=1)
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
        last, (rows, columns) = last.contiguous(memory_format=torch.channels_last), self.design.vectors
        departure = functional.pixel_shuffle(self.head(last), self.design.block // self.design.spacing)
        departure = departure[..., :rows, :columns]
        velocity = torch.addcmul(self.prior[:2], self.prior[2:] + 0.1, departure.contiguous().float())
        usual = self.design.in_blocks(self.prior[2:], self.design.spacing) * 0.3 + 0.01
        return Estimate(velocity, self.doubt(last.detach()).float() + usual.log(), testimony)


class WitnessedPaperNetwork(nn.Module):
    """The paper's network, and beside it a witness, with which it shares nothing."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design, self.paper, self.witness = design, PaperNetwork(), Witness(design)

    def forward(self, images: torch.Tensor, lit: torch.Tensor) -> Estimate:
        velocity = self.paper(images)
        return Estimate(velocity, velocity.new_zeros(len(images), 2, 1, 1), self.witness(images, lit)[1])


NETWORKS = {"single": SingleNetwork, "paper": WitnessedPaperNetwork}
