"""Runs the planar engine on generated scenes, and holds its fields against the truth."""

import numpy as np
from scipy import ndimage

from lumipiv.imaging import flows
from lumipiv.planar.estimator import estimate
from lumipiv.planar.field import Settings, Status

SHAPE = 256, 320
ROWS, COLUMNS = np.indices(SHAPE)
INSIDE = np.s_[..., 3:-3, 3:-3]
DENSE = Settings()
EVERY_ESTIMATOR = {
    "fast": Settings(preset="fast"),
    "balanced": DENSE,
    "best": Settings(preset="best"),
    "correlation": Settings(method="correlation"),
}


def turbulence(smallest=40, divergent=0.1, seed=0):
    return flows.eddies(SHAPE, np.random.default_rng(seed), 1.3, smallest, divergent=divergent) + 1.5


def at_vectors(plane, settings=DENSE):
    places = np.meshgrid(*map(settings.centres, plane.shape), indexing="ij")
    return ndimage.map_coordinates(plane.astype(float), places, order=1)


class Measured:
    def __init__(self, frames, truth, settings=DENSE, **options):
        self.fields = estimate(frames[None], settings, **options)
        self.status = self.fields.status[0]
        self.measured = self.status == Status.MEASURED
        self.miss = self.fields.displacement[0] - [at_vectors(part, settings) for part in truth]
        self.errors = np.hypot(*self.miss)
        self.error = np.nanmean(self.errors[INSIDE]) if self.measured[INSIDE].any() else np.nan
