"""Finds what stands still through a series: glare, walls, dirt and the sensor's own pattern."""

from collections.abc import Iterable

import numpy as np

from lumipiv.kernels.filters import blur
from lumipiv.planar.estimator import estimate
from lumipiv.planar.field import Settings

FEWEST_FRAMES = 3
CHANCE, CERTAIN = 0.35, 0.6  # correlations between the series' two halves
DRIFT = 0.1  # px between the halves: what moves this much is slow particles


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


def _drifting(early: np.ndarray, late: np.ndarray) -> np.ndarray:
    """Pixels near texture that has moved between the two."""
    fields = estimate(np.stack([early, late])[None], Settings(preset="fast"))
    step = np.hypot(*fields.displacement[0])
    moved = _blurred(step > np.fmax(DRIFT, 2 * np.hypot(*fields.std[0])), 1, 2) > 0.2
    spacing = Settings().spacing
    rows, columns = (np.minimum(np.arange(size) // spacing, size // spacing - 1) for size in early.shape)
    return moved[rows][:, columns]


def _only_noise_changes(first: np.ndarray, last: np.ndarray) -> bool:
    """Whether the frames differ by little, and by nothing as wide as a particle."""
    change = _detail(np.nan_to_num(last.astype(np.float32) - first))
    power = float(np.mean(change**2))
    faint = power <= 0.3 * np.mean(_detail(np.nan_to_num(first)) ** 2)
    return bool(faint and np.mean(change[1:] * change[:-1]) <= 0.15 * power)


def still_background(frames: Iterable[np.ndarray]) -> np.ndarray | None:
    """What to subtract from each frame, from a few that are spread over a series. None if nothing should be.

    Detail counts only where the first half of the series and the second agree on it, so chance leaves no pattern.
    """
    series = [frame for frame in frames if np.fmax.reduce(frame, None) > np.fmin.reduce(frame, None)]
    if len(series) < FEWEST_FRAMES:
        return None
    early, late = _darkest(series[: len(series) // 2]), _darkest(series[len(series) // 2 :])
    first, second = _detail(early), _detail(late)
    agreement = _blurred(first * second, 1, 2, 4, 4) / (_blurred((first**2 + second**2) / 2, 1, 2, 4, 4) + 1e-30)
    still = ((agreement - CHANCE) / (CERTAIN - CHANCE)).clip(0, 1)
    if still.max() < 1 or (still.mean() > 0.5 and _only_noise_changes(series[0], series[-1])):
        return None  # nothing stands still, or everything does: particles in fluid at rest
    still = _blurred(still * ~_drifting(early, late), 1, 2)
    background = (early + late) / 2 if len(series) >= 8 else np.minimum(early, late)
    return background - (1 - still) * _detail(background)
