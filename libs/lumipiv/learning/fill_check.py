"""The filler's test of itself: it hides a collar of measured vectors beside a hole, fills that, and compares."""

import math
from collections.abc import Callable

import numpy as np
from scipy import ndimage

from lumipiv.learning.fill_holes import grown
from lumipiv.learning.fill_network import KNOWN, SOLID, STD, VELOCITY

COLLAR = 6  # its width in vectors
WINDOW = 64  # vectors along a side of each place that is tested
VECTORS_A_WINDOW = 40_000
FORGIVEN = 1.25  # rms of the errors over their stated deviations, which chance alone often reaches
_COARSE = 2  # the stride at which the collar is drawn

Predict = Callable[[np.ndarray], np.ndarray]  # from (N, PLANES, h, w) to the velocity and its deviation, (N, 4, h, w)


def widening(given: np.ndarray, predict: Predict) -> float:
    """By how much the network is too sure of this field, (PLANES, h, w). At least 1."""
    windows = []
    for box, collar in _collars(given):
        window = given[:, *box]
        tested = window.copy()
        tested[: KNOWN.stop] *= ~collar
        windows.append((window, tested, collar))
    if not windows:
        return 1.0
    measured, tested, collars = map(np.stack, zip(*windows, strict=True))
    found = predict(tested)
    surprise = (found[:, :2] - measured[:, VELOCITY]) ** 2 / (found[:, 2:] ** 2 + measured[:, STD] ** 2)
    ratio = math.sqrt(surprise.mean(1)[collars].mean())
    return max(1.0, min(ratio, 1 + 3 * (ratio - FORGIVEN)))  # no jump, but soon the whole of it


def _collars(given: np.ndarray) -> list[tuple[tuple[slice, ...], np.ndarray]]:
    """Windows that lie where the flow beside the holes is liveliest, and the collar in each."""
    coarse = given[:, ::_COARSE, ::_COARSE]
    known = coarse[KNOWN][0] > 0
    # Specks have none, since theirs could leave nothing to see.
    holes = ~grown(known | (coarse[SOLID][0] > 0), 1)
    collar = known & grown(holes, COLLAR // _COARSE + 1)
    steps = np.square(np.diff(coarse[VELOCITY], axis=1)).sum(0) * (collar[1:] & collar[:-1])
    liveliness = ndimage.uniform_filter(steps, WINDOW // _COARSE // 2, mode="constant")
    found = []
    for _ in range(math.ceil(given[0].size / VECTORS_A_WINDOW)):
        if not liveliness.size or liveliness.max() <= 0:
            break
        middle, box = np.unravel_index(liveliness.argmax(), liveliness.shape), []
        for at, side in zip(middle, given.shape[1:], strict=True):
            start = max(min(at * _COARSE - WINDOW // 2, side - WINDOW), 0)
            box.append(slice(start, min(start + WINDOW, side)))
        rows, columns = (np.arange(span.start, span.stop) // _COARSE for span in box)
        liveliness[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] = 0
        seen = given[KNOWN][0][*box] > 0
        tested = collar[rows][:, columns] & seen
        if 0 < tested.sum() < 0.75 * seen.sum():
            found.append((tuple(box), tested))
    return found
