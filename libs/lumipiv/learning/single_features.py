"""What each block of one image says of the motion in it, whatever its place and its brightness.

Both kinds take images and where they are lit, (N, 1, H, W) with sides that the block divides, and give
(N, channels, H / block, W / block).
"""

import math

import torch
from torch import nn
from torch.nn import functional

TINY = 1e-12


def standardised(images: torch.Tensor, lit: torch.Tensor) -> torch.Tensor:
    """With a mean of 0 and a variance of 1 where it is lit, and 0 elsewhere."""
    count = lit.sum((2, 3), keepdim=True).clamp_min(1)
    departures = (images - (images * lit).sum((2, 3), keepdim=True) / count) * lit
    return departures * (departures.square().sum((2, 3), keepdim=True) / count + TINY).rsqrt()


def _sharpened(images: torch.Tensor, lit: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Undoes some of a spot's blur. Pixels with an unlit neighbour are lost."""
    images, lit = functional.pad(images, (1, 1, 1, 1)), functional.pad(lit, (1, 1, 1, 1))
    for axis in 2, 3:
        before, here, after = (images.narrow(axis, start, images.shape[axis] - 2) for start in range(3))
        images = torch.add(here, before + after, alpha=-0.42)
        before, here, after = (lit.narrow(axis, start, lit.shape[axis] - 2) for start in range(3))
        lit = before * here * after
    return standardised(images, lit), lit


class Filters(nn.Module):
    """For exposures that overlap. The logarithm of a learned filter's energy shows where the spectrum has its zeros."""

    def __init__(self, block: int, counts: tuple[int, ...] = (8, 12, 28), side: int = 5) -> None:
        super().__init__()
        self.block, self.channels = block, sum(counts)
        # One bank for each degree of sharpening, so that noise spoils only the sharpest.
        self.banks = nn.ModuleList(nn.Conv2d(1, count, side, padding="same", bias=False) for count in counts)

    def forward(self, images: torch.Tensor, lit: torch.Tensor) -> torch.Tensor:
        images, energies = standardised(images, lit), []
        for degree, bank in enumerate(self.banks):
            if degree:
                images, lit = _sharpened(images, lit)
            responses = bank(images)
            energies.append(functional.avg_pool2d(responses * responses, self.block))
        return (torch.cat(energies, 1) + 1e-3).log() + 1.5


class Lags(nn.Module):
    """For streaks, and exposures that lie apart: the autocorrelation of a window around each block.

    The image's own mean spectrum, taken round each circle, is divided out. That removes the particles' size.
    """

    taper: torch.Tensor
    rings: torch.Tensor
    power = 0.5

    def __init__(self, block: int) -> None:
        super().__init__()
        self.binning = math.ceil(block / 16)
        self.block = block = block // self.binning
        self.channels = block * (2 * block - 1)
        taper = torch.sin((torch.arange(2 * block) + 0.5) * (math.pi / 2 / block))
        radii = torch.hypot(torch.fft.fftfreq(2 * block)[:, None], torch.fft.rfftfreq(2 * block)) * 2 * block
        rings = (1 - (radii.clamp_max(block).reshape(-1, 1) - torch.arange(block + 1)).abs()).clamp_min(0)
        self.register_buffer("taper", taper[:, None] * taper, persistent=False)
        self.register_buffer("rings", rings, persistent=False)

    @torch.no_grad()
    def forward(self, images: torch.Tensor, lit: torch.Tensor) -> torch.Tensor:
        with torch.autocast(images.device.type, enabled=False):
            # One at a time, they stay in a CPU's cache.
            size = 1 if images.is_cpu else len(images)
            return torch.cat([self._lags(*some) for some in zip(images.split(size), lit.split(size), strict=True)])

    def _lags(self, images: torch.Tensor, lit: torch.Tensor) -> torch.Tensor:
        block = self.block
        if self.binning > 1:
            images, lit = functional.avg_pool2d(images, self.binning), functional.avg_pool2d(lit, self.binning).floor()
        level = functional.avg_pool2d(images * lit, block // 2) / (functional.avg_pool2d(lit, block // 2) + TINY)
        images = standardised(images - functional.interpolate(level, images.shape[2:], mode="bilinear"), lit)
        windows = (
            functional.pad(images[:, 0], (block // 2,) * 4).unfold(1, 2 * block, block).unfold(2, 2 * block, block)
        )
        spectra = torch.fft.rfft2(windows * self.taper)
        power = torch.addcmul(spectra.real.square(), spectra.imag, spectra.imag).add_(TINY).pow_(self.power)
        usual = self.rings @ (power.mean((1, 2)).flatten(1) @ self.rings / self.rings.sum(0)).T
        power /= usual.T.reshape(-1, 1, 1, *power.shape[3:])
        power /= power.mean((3, 4), keepdim=True) + 0.05
        lags = torch.fft.irfft2((power - 1).to(spectra.dtype))[..., :block, :]
        lags = torch.cat([lags[..., block + 1 :], lags[..., :block]], -1) * block
        return lags.flatten(3).permute(0, 3, 1, 2)
