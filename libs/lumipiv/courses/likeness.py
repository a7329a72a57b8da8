"""A camera that films as the user's does, from one of its frames."""

import numpy as np

from lumipiv.analysis.particles import sample_tiles, survey
from lumipiv.errors import LumipivError
from lumipiv.planar.field import Settings, Status
from lumipiv.rig import Rig


def camera_like(frame: np.ndarray, rig: Rig) -> dict[str, float]:
    """Options of synthesis: the particles' size and number, and the noise."""
    settings = Settings()
    dark = rig.mask() | rig.shadow() if frame.shape == rig.shape else np.zeros(frame.shape, bool)
    status = np.where(settings.touched_by(dark[None]), Status.MASKED, Status.FAILED)
    tiles = sample_tiles([frame], status, settings) if status.size else status
    if not tiles.size or not (found := survey(tiles)):
        raise LumipivError("like: no particles stand out in it. Give one frame of the seeded, lit flow")
    return {
        "diameter": float(np.clip(found.diameter, 1, 12)),
        "density": float(np.clip(found.density, 0.002, 0.2)),
        "read_noise": min(1 / found.contrast, 0.2),
    }
