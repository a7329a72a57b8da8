"""Finds what stands still through a series: glare, walls, dirt and the sensor's own pattern."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from lumipiv.kernels.filters import blur
from lumipiv.planar import exposure
from lumipiv.planar.estimator import estimate
from lumipiv.planar.field import CELL, Settings

FEWEST_FRAMES = 3
CHANCE, CERTAIN = 0.35, 0.6  # correlations between the series' two halves
DRIFT = 0.1  # px between the halves
MOVING, QUICK, CRESCENTS = 0.3, 1.5, 2.8  # px between the frames of a pair
SPOTTY = 1.2  # skewness: that of particle images is about 2
BROAD = 0.15  # glare has more than this of its power in features wider than particles
WIDE = 2, 4, 8, 16  # the gaps of a blur that takes in many particles
SHIFTED = 0.55  # the share of a pair's change that a small shift must explain
FLICKER = 0.1  # flashes that differ by less are left as they are


def _blurred(plane: np.ndarray, *gaps: int) -> np.ndarray:
    planes = np.ascontiguousarray(plane, np.float32)[None, None]
    for gap in gaps:
        planes = blur(planes, np.empty_like(planes), gap)
    return planes[0, 0]


def _detail(plane: np.ndarray) -> np.ndarray:
    return plane - _blurred(plane, 1, 2, 4)


def _darkest(frames: list[np.ndarray]) -> np.ndarray:
    """Each pixel's darkest value or, among enough frames, its next darkest: a blank frame must not decide it."""
    lowest = second = frames[0]
    for count, frame in enumerate(frames[1:]):
        runner_up = np.fmax(lowest, frame)
        lowest, second = np.fmin(lowest, frame), np.fmin(second, runner_up) if count else runner_up
    return np.nan_to_num((second if len(frames) >= 5 else lowest).astype(np.float32), posinf=0, neginf=0)


def _sure_steps(pair: np.ndarray, background: np.ndarray | None = None) -> np.ndarray:
    """The size of each vector's step, or 0 where it may be none."""
    fields = estimate(pair[None], Settings(preset="fast"), background=background)
    step = np.hypot(*fields.displacement[0])
    return np.where(step > 2 * np.hypot(*fields.std[0]), step, 0)


def _near(vectors: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    rows, columns = (np.minimum(np.arange(size) // CELL, size // CELL - 1) for size in shape)
    return (_blurred(vectors, 1, 2) > 0.2)[rows][:, columns]


def _merely_shifted(pair: np.ndarray) -> np.ndarray:
    """Where a small shift of all that is seen explains most of the change between two frames."""
    first, second = np.nan_to_num(pair.astype(np.float32), posinf=0, neginf=0)
    change, slopes = _blurred(_detail(second - first), 1), np.gradient(_blurred(first + second, 1))
    explained = sum(_blurred(change * slope, 2, 4) ** 2 / (_blurred(slope**2, 2, 4) + 1e-30) for slope in slopes)
    return explained > SHIFTED * _blurred(change**2, 2, 4)


def _slow_particles(
    early: np.ndarray, late: np.ndarray, still: np.ndarray, pairs: Iterable[np.ndarray], whole: np.ndarray
) -> np.ndarray:
    """Where what stands still is the particles themselves: it creeps or is made of spots, and nothing moves over it."""
    darkest = np.minimum(early, late)
    darkest /= abs(darkest).max() + np.float32(1e-30)  # so that its cube cannot overflow
    detail = _detail(darkest)
    broad = darkest - detail
    broad -= _blurred(broad, 4, 8)
    power = _blurred(detail**2, *WIDE)
    fine = still & (_blurred(broad**2, *WIDE) < BROAD * power)
    creeping = fine & _near(_sure_steps(np.stack([early, late])) > DRIFT, early.shape)
    spots = fine & (_blurred(detail**2 * detail, *WIDE) > SPOTTY * power * np.sqrt(power))
    shifted = np.zeros_like(fine)
    for pair in islice(pairs, 2 if fine.any() else 0):
        steps = _sure_steps(pair, np.stack([whole, whole]))
        # Slow particles less their own background leave two crescents, which would pass for a quick step.
        shifted |= fine & _merely_shifted(pair) & ~_near(steps > CRESCENTS, early.shape)
        creeping &= ~_near(steps > QUICK, early.shape)
        spots &= ~_near(steps > MOVING, early.shape)
    return creeping | spots | shifted


def _evenly_lit(series: list[np.ndarray]) -> tuple[float, list[np.ndarray]]:
    """The frames' polarity, and the frames with bright particles and equal flashes, so none is always the darkest."""
    rows = np.nan_to_num([exposure.some_rows(frame, exposure.FLASH_PIXELS) for frame in series])
    usual = np.median(rows, axis=0)
    flashes = exposure.flash(rows, usual)
    changes = rows / flashes[:, None, None].astype(np.float32) - usual
    sign = float(exposure.polarity(np.concatenate(changes)))
    if sign > 0 and np.ptp(flashes) < FLICKER:
        return sign, series
    levels = zip(series, sign / flashes, sign * np.median(changes, axis=(1, 2)), strict=True)
    return sign, [frame * np.float32(gain) - np.float32(offset) for frame, gain, offset in levels]


def _only_noise_changes(first: np.ndarray, last: np.ndarray) -> bool:
    """Whether the frames differ by little, and by nothing as wide as a particle."""
    change = _detail(np.nan_to_num(last.astype(np.float32) - first))
    power = float(np.mean(change**2))
    faint = power <= 0.3 * np.mean(_detail(np.nan_to_num(first)) ** 2)
    return bool(faint and np.mean(change[1:] * change[:-1]) <= 0.15 * power)


def still_background(frames: Iterable[np.ndarray], pairs: Iterable[np.ndarray]) -> np.ndarray | None:
    """What to subtract from each frame, from a few that are spread over a series. None if nothing should be.

    Detail counts only where the first half of the series and the second agree on it, so chance leaves no pattern.
    `pairs` are some of the series' pairs, each (2, H, W). At most two are taken.
    """
    series = [frame for frame in frames if not exposure.is_blank(frame)]
    if len(series) < FEWEST_FRAMES:
        return None
    sign, series = _evenly_lit(series)
    early, late = _darkest(series[: len(series) // 2]), _darkest(series[len(series) // 2 :])
    first, second = _detail(early), _detail(late)
    agreement = _blurred(first * second, 1, 2, 4, 4) / (_blurred((first**2 + second**2) / 2, 1, 2, 4, 4) + 1e-30)
    still = ((agreement - CHANCE) / (CERTAIN - CHANCE)).clip(0, 1)
    if still.max() < 1 or (still.mean() > 0.5 and _only_noise_changes(series[0], series[-1])):
        return None  # nothing stands still, or everything does: particles in fluid at rest
    whole = sign * ((early + late) / 2 if len(series) >= 8 else np.minimum(early, late))
    still = _blurred(still * ~_slow_particles(early, late, still > 0, pairs, whole), 1, 2)
    return whole - (1 - still) * _detail(whole)
