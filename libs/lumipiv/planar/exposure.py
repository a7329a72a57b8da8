"""What a few rows tell of a whole frame: whether its particles are bright or dark, and how strong its flash was."""

import numpy as np

POLARITY_PIXELS, FLASH_PIXELS = 4000, 30_000
REACH = 6  # px to the pixels that stand for a particle's surroundings
LOPSIDED = 1.6  # ratio of the dips' power to the peaks', above which particles are dark
FLASH_RANGE = 0.2, 5.0


def some_rows(frames: np.ndarray, pixels: int) -> np.ndarray:
    """Evenly spread rows with about that many pixels, as floats, and NaN where a value is not usable."""
    step = max(1, frames.shape[-2] * frames.shape[-1] // pixels)
    rows = frames[..., min(step, frames.shape[-2]) // 2 :: step, :].astype(np.float32)
    return rows if frames.dtype.kind != "f" else np.where(abs(rows) < 1e15, rows, np.float32(np.nan))


def _neighbours(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return rows[..., : -2 * REACH], rows[..., REACH:-REACH], rows[..., 2 * REACH :]


def _power(positive: np.ndarray) -> np.ndarray:
    return np.square(np.fmax(positive, 0)).sum((-2, -1), dtype=float)


def polarity(rows: np.ndarray) -> np.ndarray:
    """1 where (..., rows, columns) show bright particles, and -1 where they show shadows on a bright ground."""
    left, middle, right = _neighbours(rows)
    peaks, dips = _power(middle - np.maximum(left, right)), _power(np.minimum(left, right) - middle)
    return np.where(dips > LOPSIDED * peaks, np.float32(-1), np.float32(1))


def flash(rows: np.ndarray, background: np.ndarray) -> np.ndarray:
    """How bright the still background is in each frame's rows, since it flickers and fades with the laser."""
    own, still = (np.diff(part) for part in (rows, background))
    known = ~np.isnan(own + still)
    own, still = np.where(known, own, 0), np.where(known, still, 0)

    def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.vecdot(first, second).sum(-1, dtype=float)

    doubt = 0.01 * dot(own, own) + 1e-30  # holds the answer at 1 where the background has too little detail
    return ((dot(own, still) + doubt) / (dot(still, still) + doubt)).clip(*FLASH_RANGE)


def gains(frames: np.ndarray, background: np.ndarray | None, excluded: np.ndarray | None) -> np.ndarray:
    """(N, 2, 2): the factors of each frame and of its background in a sum that shows only bright particles."""
    factors = np.ones((*frames.shape[:2], 2), np.float32)
    rows = some_rows(frames, POLARITY_PIXELS)
    if background is not None:
        factors[..., 1] = -flash(some_rows(frames, FLASH_PIXELS), some_rows(background, FLASH_PIXELS))
        rows += factors[..., 1, None, None] * some_rows(background, POLARITY_PIXELS)
    if excluded is not None:
        np.copyto(rows, np.nan, where=some_rows(excluded, POLARITY_PIXELS) > 0)
    return factors * polarity(rows.reshape(len(frames), -1, rows.shape[-1]))[:, None, None]


def is_blank(frame: np.ndarray) -> bool:
    """Whether it has one value, or only NaNs. One row nearly always shows that it has not."""
    return not any(np.fmin.reduce(part, None) < np.fmax.reduce(part, None) for part in (frame[len(frame) // 2], frame))
