"""A sensor's grey levels, read from the pixels, since a dtype says little of them."""

import numpy as np

PILE = 5  # pixels at the very top, below which they may be there by chance
SHOULDER = 0.03  # of the range: the band under the top that a pile must outnumber


def grey_step(values: np.ndarray) -> float:
    """The gap between neighbouring levels: 16 for 12 bits shifted into 16, and 0 where there is only one level.

    Floats that were never rounded are taken to have 16 bits.
    """
    gaps = np.diff(np.unique(values[np.isfinite(values)]).astype(float))
    return float(max(gaps.min(), gaps.sum() / 2**16)) if gaps.size else 0.0


def ceiling(pixels: np.ndarray) -> float:
    """The value at which these pixels are clipped, or infinity if none is.

    It is their largest value, if that fills 8 or more bits, however shifted, or if pixels pile up there, as they do in
    floats and after an offset was taken off.
    """
    top, bottom = float(np.fmax.reduce(pixels, None)), float(np.fmin.reduce(pixels, None))
    if not np.isfinite(top - bottom):
        return np.inf
    if top.is_integer() and top > 0 and bin(int(top))[2:].rstrip("0") in ("1" * bits for bits in (8, 10, 12, 14, 16)):
        return top
    pile = np.count_nonzero(pixels == pixels.dtype.type(top))
    if pile < PILE or top == bottom:
        return np.inf
    step = grey_step(pixels.ravel()[:: pixels.size // 2000 + 1])
    shoulder = np.count_nonzero(
        pixels >= pixels.dtype.type(max(bottom, top - max(SHOULDER * (top - bottom), 3 * step)))
    )
    return top if pile > 2 * (shoulder - pile) else np.inf
