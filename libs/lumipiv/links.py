"""A quick look at how far the particles move from each frame to the next, to compare the delays between frames."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lumipiv.io.images import UnreadableFrame
from lumipiv.io.sources import BACKGROUND_FRAMES, Source, evenly
from lumipiv.planar.exposure import is_blank
from lumipiv.planar.field import Preset, Settings

UNEQUAL = 1.12  # ratio of two steps beyond which their delays differ
MOVING = 0.12  # px. What moves less may be a wall or a reflection, which matches across any delay.
SMALLEST_SHARE = 0.03  # of a link's vectors, to count as evidence
POINTS = 24  # vectors kept along each side, since a long recording's links are all remembered


class Link(NamedTuple):
    steps: np.ndarray  # (2, points), NaN where not measured

    @property
    def moving(self) -> np.ndarray:
        return np.hypot(*self.steps) > MOVING

    @property
    def measured(self) -> float:
        return float(np.isfinite(self.steps[0]).mean())

    @property
    def alive(self) -> bool:
        return bool(self.moving.mean() >= SMALLEST_SHARE)


def delay_ratio(first: Link | None, second: Link | None) -> float | None:
    """The second link's delay over the first's: 1 if alike, 0 or infinite if only one matches, None if unknown."""
    if first is None or second is None or not (first.alive or second.alive):
        return None
    # What moves in one link and cannot be matched in the other speaks first: walls and slow fluid match in both.
    moving = first.moving.sum(), second.moving.sum()
    lost = (first.moving & np.isnan(second.steps[0])).sum(), (second.moving & np.isnan(first.steps[0])).sum()
    for better, worse, verdict in (0, 1, math.inf), (1, 0, 0.0):
        if lost[better] > 0.5 * max(moving) and lost[better] > 3 * lost[worse]:
            return verdict
    return step_ratio(first, second)


def step_ratio(first: Link | None, second: Link | None) -> float | None:
    """The second link's step over the first's, judged only where both are measured."""
    if first is None or second is None:
        return None
    larger = np.maximum(np.hypot(*first.steps), np.hypot(*second.steps))  # NaN unless both are measured
    if (larger > MOVING).mean() < SMALLEST_SHARE / 2:
        return None
    common = larger >= np.median(larger[larger > MOVING])  # the faster half, where noise matters least
    one, other = first.steps[:, common], second.steps[:, common]
    sizes = np.hypot(*one), np.hypot(*other)
    ratio = float(np.median(sizes[1] / np.maximum(sizes[0], 1e-6)))
    if 1 / UNEQUAL < ratio < UNEQUAL or abs(sizes[0].mean() - sizes[1].mean()) < MOVING:
        return 1.0
    small, large = (one, other) if ratio > 1 else (other, one)
    along = (small * large).sum() / np.hypot(*large).sum()
    if np.median(np.hypot(*small)) < MOVING and along < MOVING / 4:
        return 0.0 if ratio > 1 else math.inf  # the smaller step is no step: it matched only what stands still
    return ratio


class Links:
    """The links of a recording, measured quickly on one part of the image and only when asked for."""

    def __init__(
        self, source: Source, shape: tuple[int, int], box: tuple[slice, slice], preset: Preset, device: str
    ) -> None:
        from lumipiv.planar.background import still_background

        self.source, self._shape, self._box, self._device = source, shape, box, device
        self._settings = Settings(preset=preset)
        self._known: dict[int, Link | None] = {}
        self._crop = lru_cache(maxsize=2)(self._read)
        spread = evenly(range(len(source.frames)), BACKGROUND_FRAMES)
        crops = ((self._crop(index), self._crop(index + 1)) for index in range(len(source.frames) - 1))
        pairs = (np.stack([first, second]) for first, second in crops if first is not None and second is not None)
        still = still_background((frame for index in spread if (frame := self._read(index)) is not None), pairs)
        self._background = None if still is None else np.stack([still, still]).astype(np.float32)

    def slide(self, source: Source, dropped: int) -> None:
        """Moves on to `source`, which is the last one less its first `dropped` frames, and with any that are new."""
        self.source = source
        self._known = {index - dropped: link for index, link in self._known.items() if index >= dropped}
        self._crop.cache_clear()

    def _read(self, index: int) -> np.ndarray | None:
        try:
            frame = self.source.frames.read(index)
        except UnreadableFrame:
            return None
        if frame.shape != self._shape or is_blank(frame[self._box]):
            return None
        return frame[self._box].copy()

    def __getitem__(self, index: int) -> Link | None:
        """The link from frame `index` to the next, or None where a frame is missing, blank or unreadable."""
        from lumipiv.planar.estimator import estimate

        ticks = self.source.ticks
        if not 0 <= index < len(ticks) - 1 or ticks[index + 1] != ticks[index] + 1:
            return None
        if index not in self._known:
            first, second = self._crop(index), self._crop(index + 1)
            self._known[index] = None
            if first is not None and second is not None:
                frames = np.stack([first, second])[None]
                fields = estimate(frames, self._settings, background=self._background, device=self._device)
                rows, columns = (math.ceil(size / POINTS) for size in fields.status.shape[1:])
                self._known[index] = Link(fields.displacement[0, :, ::rows, ::columns].reshape(2, -1).copy())
        return self._known[index]
