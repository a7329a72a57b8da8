"""Numbers a video's frames by their time stamps, so that a dropped frame shows as a gap."""

from collections import deque
from collections.abc import Sequence
from copy import deepcopy
from itertools import accumulate
from typing import Any

import numpy as np

JITTER = 0.4  # of the period: the most by which a step may be out, and still be one frame
DRIFT = 0.15  # the same for the mean of several steps, in which jitter cancels and a change of rate does not
STEPS = 8


class Clock:
    """All is in units of the stream's time base, to which each stamp was rounded."""

    def __init__(self, stamps: Sequence[int], declared: float | None) -> None:
        """`stamps` are some in a row, and `declared` is the period that the stream states."""
        steps = np.diff(stamps) if len(stamps) > 1 else np.array([declared or 1])
        self._recent: deque[int] = deque(maxlen=STEPS)
        middle = np.quantile(steps, 0.45, method="lower")  # under half, since double pulses make every other step long
        usual = float(steps[abs(steps - middle) <= (JITTER if len(steps) < 2 * STEPS else DRIFT) * abs(middle)].mean())
        if np.mean(steps == 0) > 0.1:  # frames come faster than Matroska's 1 ms can count
            self.period = max(float(steps.mean()), 1e-3)
        else:  # where the two agree, the declared one is not rounded
            self.period = declared if declared and abs(declared - usual) < 1 else max(usual, 1)

    def advance(self, step: int) -> int:
        """The frames that a step between two stamps stands for. One that is off the beat always leaves a gap."""
        error = abs(step - self.period)
        if error >= 0.999 and error > JITTER * self.period:
            return max(2, round(step / self.period))
        self._recent.append(step)
        drift = abs(sum(self._recent) - len(self._recent) * self.period)
        return 2 if drift > STEPS * DRIFT * self.period + 1 else 1


def ticks_of(stamps: Sequence[int], clock: Clock) -> list[int]:
    """For a whole video. A change of rate takes some steps to show, so those are judged by the steps after them."""
    steps, reverse = np.diff(stamps).tolist(), deepcopy(clock)
    in_hindsight = [reverse.advance(step) for step in reversed(steps)][::-1]
    advances = (
        max(clock.advance(step), later if abs(step - clock.period) > DRIFT * clock.period + 1 else 1)
        for step, later in zip(steps, in_hindsight, strict=True)
    )
    return list(accumulate(advances, initial=0))


def declared_period(stream: Any) -> float | None:
    rate = stream.guessed_rate
    return float(1 / (rate * stream.time_base)) if rate else None
