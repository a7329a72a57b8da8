"""What a filler that was trained for a rig knows of it, placed on a measurement's vectors."""

from functools import lru_cache

import numpy as np
from scipy import ndimage

from lumipiv.errors import LumipivError
from lumipiv.learning.fill_holes import RIM
from lumipiv.learning.fill_network import FEWEST
from lumipiv.learning.filling import Prior
from lumipiv.learning.model import Model
from lumipiv.planar.field import CELL, Settings, Status
from lumipiv.rig import Rig
from lumipiv.rig.reading import read_record
from lumipiv.wording import printable, sized

VECTORS_IN_D = 20  # about, at which a model learns its rig
MISPLACED = 0.12  # D by which a body's outline may be off
UNMASKED = 0.15  # the share of the bodies that a mask of them may miss


def pooling_for(rig: Rig, spacing: int = CELL) -> int:
    return max(1, round(rig.pixels * rig.case().width / spacing / VECTORS_IN_D))


class RigPrior:
    def __init__(self, model: Model, settings: Settings, image: tuple[int, int], box: tuple[range, range]) -> None:
        self._name = printable(model)
        try:
            rig, planes = read_record(model.card["rig"]), model.arrays["prior"].astype(np.float32)
            _, rows, columns = planes.shape
        except (KeyError, TypeError, ValueError, AttributeError):
            raise LumipivError(f"model {self._name!r} is damaged: it has no whole record of its rig") from None
        if rig.shape != image:
            raise LumipivError(self._because(f"its frames are {sized(rig.shape)}, and these are {sized(image)}"))
        centres = np.meshgrid(*(span.start + settings.centres(len(span)) for span in box), indexing="ij")
        # The stored planes cover the view, with a node at the middle of each of their cells.
        nodes = [
            (at + 0.5) * count / side - 0.5 for at, count, side in zip(centres, (rows, columns), image, strict=True)
        ]
        placed = np.array([ndimage.map_coordinates(plane, nodes, order=1, mode="nearest") for plane in planes])
        solid = settings.touched_by(rig.mask()[np.ix_(*box)][None])
        self.prior = Prior(placed, solid, pooling_for(rig, settings.spacing))
        depth = ndimage.distance_transform_edt(solid) * settings.spacing
        self._core = depth > max(MISPLACED * rig.pixels + settings.spacing, RIM)  # a dark rim may be measured across

    def refusal(self, status: np.ndarray) -> str:
        """Why a field's particles or mask show other bodies than the rig's, or nothing."""
        bodies = status[self.prior.solid]
        if bodies.size >= FEWEST and 0.4 < (masked := np.mean(bodies == int(Status.MASKED))) < 1 - UNMASKED:
            return self._because(f"the mask covers only {masked:.0%} of that rig's bodies")
        if np.count_nonzero(status[self._core] == int(Status.MEASURED)) > 0.5 * np.count_nonzero(self._core):
            return self._because("fluid is seen to move where that rig has a body")
        return ""

    def _because(self, cause: str) -> str:
        return f"model {self._name!r} is for another rig: {cause}. Train one for this rig, or use general"


@lru_cache(maxsize=8)
def rig_prior(model: Model, settings: Settings, image: tuple[int, int], box: tuple[range, range]) -> RigPrior | None:
    return RigPrior(model, settings, image, box) if "rig" in model.card else None
