"""OpenPIV and OpenCV's DIS, each as a function from a pair of frames to a displacement at every pixel."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from openpiv import filters, smoothn, validation, windef
from scipy.interpolate import RectBivariateSpline


def openpiv_vectors(frames: np.ndarray, windows: tuple[int, ...], overlap: float, smoothing: bool) -> list[np.ndarray]:
    """Columns, rows and both components. The loop is ours because OpenPIV's own ignores its smoothing setting."""
    settings = windef.PIVSettings(
        windowsizes=windows,
        overlap=tuple(int(side * overlap) for side in windows),
        num_iterations=len(windows),
        median_normalized=True,
        median_threshold=2,
        sig2noise_validate=False,
    )
    settings.precision = "f32"
    first, second = frames.astype(np.float32)

    def unmasked(parts: list[np.ndarray]) -> list[np.ndarray]:
        return [np.ma.array(part, mask=np.zeros(part.shape, bool)) for part in parts]

    def gapless(parts: list[np.ndarray]) -> list[np.ndarray]:
        return [np.nan_to_num(np.ma.filled(part, 0)) for part in parts]

    x, y, *parts, peak_ratio = windef.first_pass(first, second, settings)
    parts = unmasked(parts)
    parts = filters.replace_outliers(*parts, validation.typical_validation(*parts, peak_ratio, settings))
    for number in range(1, len(windows)):
        if smoothing:
            parts = unmasked([np.asarray(smoothn.smoothn(part, s=0.5)[0]) for part in gapless(parts)])
        x, y, *parts = windef.multipass_img_deform(first, second, number, x, y, *parts, settings)[:4]
    return [x[0], y[:, 0], *gapless(parts)]


def openpiv(frames: np.ndarray, windows: tuple[int, ...], overlap: float = 0.75, smoothing: bool = True) -> np.ndarray:
    try:
        columns, rows, *parts = openpiv_vectors(frames, windows, overlap, smoothing)
    except ValueError:  # a window without particles
        return np.full(frames.shape, np.nan)
    return np.array([RectBivariateSpline(rows, columns, part)(*map(np.arange, frames.shape[1:])) for part in parts])


def dis_from_first_frame(frames: np.ndarray, patch: int, smoothness: float, quick: bool) -> np.ndarray:
    search = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    search.setFinestScale(0)
    search.setPatchSize(patch)
    search.setPatchStride(patch // 2 if quick else patch // 3)
    search.setVariationalRefinementAlpha(smoothness)
    if quick:
        search.setGradientDescentIterations(8)
        search.setVariationalRefinementIterations(2)
    first, second = (cv2.convertScaleAbs(frame, alpha=255 / float(frames.max())) for frame in frames)
    return search.calc(first, second, None)


def dis(frames: np.ndarray, patch: int, smoothness: float) -> np.ndarray:
    """Moved to the middle of the path, where the truth is given."""
    forward = middle = dis_from_first_frame(frames, patch, smoothness, quick=False)
    pixels = np.dstack(np.indices(frames.shape[1:], np.float32)[::-1])
    for _ in range(3):
        middle = cv2.remap(forward, pixels - middle / 2, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return middle.transpose(2, 0, 1)


Peer = Callable[[np.ndarray], object]
OPENPIV_DEFAULTS = {"windows": (64, 32, 16), "overlap": 0.5, "smoothing": False}
PASSES = (64, 64, 64), (64, 64, 32, 32), (64, 32, 24, 24), (64, 32, 16, 16), (64, 32, 16, 12, 12)

TUNED: dict[str, Peer] = {f"OpenPIV {windows[-1]}": partial(openpiv, windows=windows) for windows in PASSES} | {
    f"DIS {patch}": partial(dis, patch=patch, smoothness=smoothness)
    for patch, smoothness in ((8, 20), (12, 60), (21, 60))
}
# Each peer's own output, with DIS cut down to about the error of OpenPIV's defaults.
QUICK: dict[str, Peer] = {
    "OpenPIV": partial(openpiv_vectors, **OPENPIV_DEFAULTS),
    "DIS": partial(dis_from_first_frame, patch=12, smoothness=60, quick=True),
}
