"""What a history of forces says of a wake."""

import math

import numpy as np

STEADY_LIFT = 1e-3
FEWEST_PERIODS, SHORTEST = 3, 5.0  # and the least time that shows a flow to be steady


def summarise(history: np.ndarray) -> dict[str, float]:
    """The mean drag, the rms of the lift about its mean, and the Strouhal number. NaN where too little is seen."""
    unknown = dict.fromkeys(("drag", "lift_rms", "strouhal"), math.nan)
    if np.ptp(history[:, 0]) < SHORTEST:
        return unknown
    times = np.linspace(history[0, 0], history[-1, 0], len(history))
    drag, lift = (np.interp(times, history[:, 0], history[:, column]) for column in (1, 2))
    taper = np.hanning(len(times) + 2)[1:-1]  # so that a period cut short does not tilt the means
    lift -= np.average(lift, weights=taper)
    means = {"drag": float(np.average(drag, weights=taper)), "lift_rms": math.sqrt(np.average(lift**2, weights=taper))}
    if means["lift_rms"] < STEADY_LIFT:
        return unknown | means
    padded = 64 * len(times)
    peak = np.fft.rfftfreq(padded, times[1] - times[0])[abs(np.fft.rfft(lift * taper, padded)).argmax()]
    return means | {"strouhal": float(peak)} if peak * np.ptp(times) >= FEWEST_PERIODS else unknown
