"""The conventional method: FFT cross-correlation in passes, with window deformation and a median test."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lumipiv.kernels.team import Array
from lumipiv.kernels.workspace import Workspace
from lumipiv.planar import support
from lumipiv.planar.dense import first_prior
from lumipiv.planar.evidence import gather_evidence
from lumipiv.planar.field import CELL, Fields, Settings, Status
from lumipiv.planar.frames import halve, prepare, sharpen
from lumipiv.planar.solver import Evidence, Solver
from lumipiv.planar.spline import MARGIN
from lumipiv.planar.warp import deform, warp

PIXELS_AT_ONCE = 2**19  # of windows, so that memory does not grow with the overlap
LEAST_PEAK = 0.2
LEAST_SEEN = 0.25  # of a window
MEDIAN_NOISE = 0.1  # px, added to the neighbours' scatter (Westerweel and Scarano's normalised median test)
HALF_AMPLITUDE = 1.66  # the wavelength, in windows, that a mean over a window halves


def _peaks(windows: Tensor) -> Tensor:
    """From (2, M, w, w), NaN where unseen: the shift across and down, the peak's height, and two variances."""
    size = windows.shape[-1]
    gaps = windows.sum(0)
    seen = gaps == gaps
    count = seen.sum((1, 2), keepdim=True)
    windows = (windows + gaps * 0).nan_to_num_()
    windows = (windows - windows.sum((2, 3), keepdim=True) / count.clamp(min=1)) * seen
    first, second = torch.fft.rfft2(windows)
    scale = torch.linalg.vector_norm(windows, dim=(2, 3)).prod(0) + 1e-6
    plane = torch.fft.irfft2(first.conj() * second, (size, size)).flatten(1)
    height, place = plane.max(1)
    row, column = place // size, place % size

    def beside(down: int, across: int) -> Tensor:
        value = plane.gather(1, ((row + down) % size * size + (column + across) % size)[:, None])[:, 0]
        return (value / height.clamp(min=1e-12)).clamp(0.02, 0.999).log()

    before, after = torch.stack([beside(0, -1), beside(-1, 0)]), torch.stack([beside(0, 1), beside(1, 0)])
    spread = -1 / (before + after)  # the variance of a Gaussian through the three values
    shift = (torch.stack([column, row]) + size // 2) % size - size // 2 + (after - before) * spread / 2
    count = count.flatten()
    likeness = (height / scale).clamp(1e-3, 0.998) * (count >= LEAST_SEEN * size**2)
    # The peak moves by the noise over its curvature; a window holds one independent sample for each peak's area.
    samples = count.clamp(min=1) / (2 * math.pi * spread.prod(0).sqrt())
    return torch.cat([shift, likeness[None], spread * (1 - likeness) / (likeness + 1e-3) / samples])


def _correlate(deformed: Tensor, size: int, spacing: int) -> Tensor:
    """`_peaks` for every window of one pair, as (5, rows, columns)."""
    windows = deformed.unfold(1, size, spacing).unfold(2, size, spacing)
    bands = windows.split(max(1, PIXELS_AT_ONCE // windows[0, 0].numel()), dim=1)
    return torch.cat([_peaks(band.flatten(1, 2)) for band in bands], dim=1).unflatten(1, windows.shape[1:3])


def _neighbours(planes: Tensor) -> Tensor:
    """The eight around each value, along a new last axis, and NaN beyond the edges."""
    around = functional.pad(planes, (1, 1, 1, 1), value=math.nan).unfold(1, 3, 1).unfold(2, 3, 1).flatten(3)
    return around[..., [0, 1, 2, 3, 5, 6, 7, 8]]


def _passes_median_test(steps: Tensor, threshold: float) -> Tensor:
    around = _neighbours(steps)
    median = around.nanmedian(-1).values
    scatter = (around - median[..., None]).abs().nanmedian(-1).values
    return ~(((steps - median) / (scatter + MEDIAN_NOISE)).square().sum(0) > threshold**2) & ~steps[0].isnan()


def _filled(steps: Tensor) -> Tensor:
    """Each gap takes the mean of the nearest vectors, so that the next pass has a guess everywhere."""
    if max(steps.shape[1:]) == 1:
        return steps.nan_to_num()
    known = ~steps.isnan()
    sums, counts = (functional.avg_pool2d(part, 3, 2, 1) for part in (steps.nan_to_num(), known.float()))
    return torch.where(known, steps, functional.interpolate(_filled(sums / counts)[None], steps.shape[1:])[0])


def _smoothed(steps: Tensor) -> Tensor:
    return functional.avg_pool2d(functional.avg_pool2d(functional.pad(steps, (1, 1, 1, 1), "replicate"), 2, 1), 2, 1)


def _interpolated(steps: Tensor, size: int, spacing: int, rows: Tensor, columns: Tensor) -> Tensor:
    """The vectors of windows of that size and spacing, at the given pixel rows and columns."""
    for axis, places in (2, columns), (1, rows):
        last = steps.shape[axis] - 1
        index = ((places - (size - 1) / 2) / spacing).clamp(0, last)
        below = index.long()
        share = (index - below).view([-1] + [1] * (2 - axis))
        steps = steps.index_select(axis, below).lerp_(steps.index_select(axis, (below + 1).clamp(max=last)), share)
    return steps


def _measure_pair(work: Workspace, image: Array, shape: tuple[int, int], settings: Settings) -> tuple[Tensor, Tensor]:
    """The last pass's vectors, NaN where rejected, and their noise."""
    pixels = [torch.arange(side, dtype=torch.float32, device=work.device) for side in shape]
    deformed = torch.zeros(2, *shape, device=work.device)
    sizes = [min(size, min(shape) // 2 * 2) for size in settings.windows]
    for number, size in enumerate(sizes, 1):
        spacing = max(1, round(size * (1 - settings.overlap)))
        guess = functional.avg_pool2d(deformed, size, spacing)
        deform(image, *[work.view(deformed[None])] * 2)
        found = _correlate(deformed, size, spacing)
        steps = torch.where(found[2] > LEAST_PEAK, guess + found[:2], math.nan)
        steps = torch.where(_passes_median_test(steps, settings.median_threshold), steps, math.nan)
        if number < len(sizes):
            deformed = _interpolated(_smoothed(_filled(steps)), size, spacing, *pixels).contiguous()
    return steps, found[3:].sqrt()


def _support(work: Workspace, image: Array, lighting: Array, shape: tuple[int, int], guides: Tensor) -> np.ndarray:
    """Judges fields, given on the cells of `support.LEVEL`, by the dense method's test for shadow and glare."""
    pairs, _, rows, columns = guides.shape
    solver = Solver(work, pairs, *shape)
    level = solver.levels[support.LEVEL]
    mean = guides.mean((2, 3))
    information = torch.tensor([30.0, 0.0, 30.0], device=work.device)[:, None, None].repeat(pairs, 1, rows, columns)
    pull = torch.zeros(Evidence.of(work, level).pull.shape, device=work.device)
    inside = pull[..., MARGIN : MARGIN + rows, MARGIN : MARGIN + columns]
    inside[:, :2], inside[:, 2] = 30 * (guides - mean[..., None, None]), 30
    solver.start_uniform(work.view(mean))
    solver.take(support.LEVEL, Evidence(work.view(information), work.view(pull)))
    solver.solve(work.constant(first_prior(pairs, support.LEVEL)), 20)
    potentials = solver.potentials(support.LEVEL)
    warped = warp(work, halve(work, image), potentials, level.cells, support.LEVEL)
    evidence = gather_evidence(work, warped, level, 2.0**support.LEVEL)
    return work.download(support.judge_support(work, warped, evidence.information, potentials, lighting))


def estimate_by_correlation(
    work: Workspace, frames: np.ndarray, background: np.ndarray | None, excluded: np.ndarray | None, settings: Settings
) -> Fields:
    pairs, _, height, width = frames.shape
    size, spacing, cell = settings.windows[-1], settings.spacing, CELL << support.LEVEL
    image, lighting = prepare(work, frames, background, excluded)
    sharp = sharpen(work, image, 0.2)
    results = [_measure_pair(work, sharp[n : n + 1], (height, width), settings) for n in range(pairs)]
    steps, noise = (torch.stack(parts) for parts in zip(*results, strict=True))

    filled = torch.stack([_filled(part) for part in steps])
    centres = [torch.arange(0, side, cell, device=work.device) + (cell - 1) / 2 for side in (height, width)]
    guides = torch.stack([_interpolated(part, size, spacing, *centres) for part in filled])
    rows, columns = (settings.centres(side).astype(int) // cell for side in (height, width))
    status = _support(work, image, lighting, (height, width), guides)[:, rows][:, :, columns]
    status[(status == Status.MEASURED) & steps[:, 0].isnan().cpu().numpy()] = Status.FAILED

    # A mean over a window misses a 24th of the curvature times its side squared, and `_smoothed` a quarter of it times
    # the spacing squared. The curvature that the windows see is about half of the true one.
    missed = (filled - torch.stack([_smoothed(part) for part in filled])) * (size / spacing) ** 2 / 3
    lost = functional.avg_pool2d(missed.square(), 3, 1, 1, count_include_pad=False)
    blank = np.where(status == Status.MEASURED, 0, np.nan).astype(np.float32)
    values = (part.cpu().numpy() + blank[:, None] for part in (steps, (noise.square() + lost).sqrt(), noise))
    return Fields(next(values), next(values), next(values), blank + np.float32(HALF_AMPLITUDE * size), status)
