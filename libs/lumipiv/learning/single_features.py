"""What each block of one image says of the motion in it, whatever its place and its brightness.

Both kinds take images and where they are lit, (N, 1, H, W) with sides that the block divides, and give
(N, width, H / block, W / block).
"""

import functools
import math

import torch
from torch import nn
from torch.nn import functional

TINY = 1e-12
TAPS = 9  # of the whitening filter


def standardised(images: torch.Tensor, lit: torch.Tensor) -> torch.Tensor:
    """With a mean of 0 and a variance of 1 where it is lit, and 0 elsewhere."""
    count = lit.sum((2, 3), keepdim=True).clamp_min(1)
    departures = (images - (images * lit).sum((2, 3), keepdim=True) / count) * lit
    return departures * (departures.square().sum((2, 3), keepdim=True) / count + TINY).rsqrt()


def whitened(images: torch.Tensor, lit: torch.Tensor) -> torch.Tensor:
    """With the spots' blur undone as far as each image's own noise allows, and 0 near anything unlit.

    One filter serves for rows and columns, so that what differs between directions, which is the motion, remains.
    """
    images, reach = standardised(images, lit), TAPS // 2
    whole = functional.pad(lit, (reach,) * 4)
    for axis in 2, 3:
        whole = functools.reduce(torch.mul, _shifts(whole, axis))
    padded, few = functional.pad(images, (reach,) * 4), max(2, images[0].numel() // 2**14) | 1
    across = padded[:, 0, reach:-reach:few].unfold(2, TAPS, 1) * whole[:, 0, ::few, :, None]
    down = padded[:, 0, :, reach:-reach:few].unfold(1, TAPS, 1) * whole[:, 0, :, ::few, None]
    runs = torch.cat([across.flatten(1, 2), down.flatten(1, 2)], 1).double()
    covariance = runs.mT @ runs
    variances, shapes = torch.linalg.eigh(covariance + covariance.flip(1, 2))
    taps = (shapes * (variances + 1e-6 * variances[:, -1:] + TINY).rsqrt()[:, None]) @ shapes[:, reach, :, None]
    taps = functional.normalize(taps, dim=1).float()[..., None, None]
    for axis in 2, 3:
        padded = functools.reduce(torch.add, map(torch.mul, _shifts(padded, axis), taps.unbind(1)))
    return standardised(padded, whole)


def _shifts(padded: torch.Tensor, axis: int) -> list[torch.Tensor]:
    return [padded.narrow(axis, start, padded.shape[axis] - TAPS + 1) for start in range(TAPS)]


class Filters(nn.Module):
    """For exposures that overlap: learned filters on the whitened image.

    Their energies show how the spectrum falls along the motion. Their signs show more, since a spot only adds light.
    """

    def __init__(self, block: int, width: int) -> None:
        super().__init__()
        self.stride = block // 2
        self.bank = nn.Conv2d(1, 48, 6, stride=2, padding=2)
        self.spots = nn.Conv2d(48, 48, 2 * self.stride, self.stride, self.stride // 2)
        self.mix = nn.Conv2d(96, width, 1)

    def forward(self, images: torch.Tensor, lit: torch.Tensor) -> torch.Tensor:
        with torch.autocast(images.device.type, enabled=False):
            images = whitened(images, lit)
        responses = self.bank(images)
        energies = (functional.avg_pool2d(responses * responses, self.stride) + 1e-3).log() + 1.5
        return self.mix(torch.cat([0.5 * energies, self.spots(responses.relu()).relu()], 1))


class Lags(nn.Module):
    """For streaks, and exposures that lie apart: learned sums over the autocorrelation of a window round each block.

    The image's own mean spectrum, taken round each circle, is divided out. That removes the particles' size.
    """

    taper: torch.Tensor
    rings: torch.Tensor

    def __init__(self, block: int, width: int) -> None:
        super().__init__()
        self.binning = math.ceil(block / 16)
        self.block = block = block // self.binning
        self.lags = nn.Parameter(torch.randn(width, 2 * block, 2 * block) * 0.2 / block)
        self.contrast = nn.Conv2d(1, width, 1)  # slow particles are the brightest
        taper = torch.sin((torch.arange(2 * block) + 0.5) * (math.pi / 2 / block))
        radii = torch.hypot(torch.fft.fftfreq(2 * block)[:, None], torch.fft.rfftfreq(2 * block)) * 2 * block
        rings = (1 - (radii.clamp_max(block).reshape(-1, 1) - torch.arange(block + 1)).abs()).clamp_min(0)
        self.register_buffer("taper", taper[:, None] * taper, persistent=False)
        self.register_buffer("rings", rings, persistent=False)

    def forward(self, images: torch.Tensor, lit: torch.Tensor) -> torch.Tensor:
        # A sum over lags is a sum over the spectrum, which spares transforming each window back.
        weights = torch.fft.rfft2(self.lags).real.flatten(1) / (2 * self.block)
        size, found = 1 if images.is_cpu else len(images), []  # one at a time, they stay in a CPU's cache
        for some in zip(images.split(size), lit.split(size), strict=True):
            with torch.autocast(images.device.type, enabled=False):
                spectra, contrast = self._spectra(*some)
            found.append(functional.linear(spectra, weights).permute(0, 3, 1, 2) + 0.2 * self.contrast(contrast))
        return torch.cat(found)

    def _spectra(self, images: torch.Tensor, lit: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Amplitudes about 0, (N, h, w, frequencies), and the logarithm of each block's variance."""
        block = self.block
        if self.binning > 1:
            images, lit = functional.avg_pool2d(images, self.binning), functional.avg_pool2d(lit, self.binning).floor()
        light, area = (functional.avg_pool2d(one, block // 2) for one in (images * lit, lit))
        usual = light.sum((2, 3), keepdim=True) / (area.sum((2, 3), keepdim=True) + TINY)
        level = (light + 0.01 * usual) / (area + 0.01)
        images = standardised(images - functional.interpolate(level, images.shape[2:], mode="bilinear"), lit)
        padded = functional.pad(images[:, 0], (block // 2,) * 4)
        waves = torch.fft.rfft2(padded.unfold(1, 2 * block, block).unfold(2, 2 * block, block) * self.taper)
        spectra = waves.real.square().addcmul_(waves.imag, waves.imag).add_(TINY).sqrt_().flatten(3)
        spectra /= (spectra.mean((1, 2), keepdim=True) @ self.rings / self.rings.sum(0)) @ self.rings.T
        spectra /= spectra.mean(3, keepdim=True) + 0.05
        return spectra.sub_(1), (functional.avg_pool2d(images.square(), block) + 0.01).log()
