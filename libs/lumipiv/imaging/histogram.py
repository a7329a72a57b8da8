"""Gives a synthetic image the grey values of a real one."""

import numpy as np

MOMENTS = "mean", "variance", "skewness", "excess_kurtosis"


def moments(values: np.ndarray) -> np.ndarray:
    """Those that MOMENTS names."""
    mean = values.mean(dtype=float)
    deviations = values.ravel() - mean
    squares = deviations**2
    variance = squares.mean()
    shape = (squares @ deviations / variance**1.5, squares @ squares / variance**2) if variance else (np.nan, np.nan)
    return np.array([mean, variance, shape[0] / values.size, shape[1] / values.size - 3])


def match(image: np.ndarray, counted: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Maps grey values, keeping their order, so that the `counted` pixels are spread like the sorted `wanted`."""
    own = np.sort(image[counted])
    levels, places = np.unique(image, return_inverse=True)
    ranks = (np.searchsorted(own, levels, "left") + np.searchsorted(own, levels, "right")) / (2 * len(own))
    return wanted[np.minimum((ranks * len(wanted)).astype(int), len(wanted) - 1)][places].reshape(image.shape)
