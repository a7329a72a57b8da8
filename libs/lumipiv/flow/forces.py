"""What a history of forces says of a wake."""

import math

import numpy as np

STEADY_LIFT = 1e-3
FEWEST_PERIODS = 3


def summarise(history: np.ndarray) -> dict[str, float]:
    """The mean drag, the rms of the lift about its mean, and the Strouhal number: NaN unless a few periods are seen."""
    times = np.linspace(history[0, 0], history[-1, 0], len(history))
    drag, lift = (np.interp(times, history[:, 0], history[:, column]) for column in (1, 2))
    taper = np.hanning(len(times) + 2)[1:-1]  # so that a period cut short does not tilt the means
    lift -= np.average(lift, weights=taper)
    lift_rms = math.sqrt(np.average(lift**2, weights=taper))
    strouhal = math.nan
    if lift_rms > STEADY_LIFT:
        padded = 64 * len(times)
        peak = np.fft.rfftfreq(padded, times[1] - times[0])[abs(np.fft.rfft(lift * taper, padded)).argmax()]
        strouhal = float(peak) if peak * np.ptp(times) >= FEWEST_PERIODS else math.nan
    return {"drag": float(np.average(drag, weights=taper)), "lift_rms": lift_rms, "strouhal": strouhal}
