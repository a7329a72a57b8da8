"""The image whose histogram synthetic ones are given."""

from typing import Any

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.io import images
from lumipiv.io.frames import FileFrames
from lumipiv.io.sources import image_files, is_path


def read_like(like: Any) -> np.ndarray:
    """From a path or an array, as (H, W) of uint8, uint16 or float32."""
    try:
        with images.reading(like if is_path(like) else "the array"):
            pixels = FileFrames(image_files([like])[:1], [1]).read(0) if is_path(like) else np.asarray(like)
            if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "fiu" or not pixels.size:
                raise LumipivError("give an image's path, or an (H, W) array of numbers")
            images.check_size(pixels.shape)
            values = images.grey(pixels)
        if not np.isfinite(values).all() or values.min() == values.max():
            raise LumipivError("its grey values must be finite, and not all the same")
    except LumipivError as error:
        raise LumipivError(f"like: {error}") from None
    return values
