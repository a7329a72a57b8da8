"""The images that a single-image model learns: its rig's view, and the ways in which a real camera may differ."""

from typing import Any

import numpy as np
from scipy.stats import qmc

from lumipiv.errors import LumipivError
from lumipiv.options import check_as
from lumipiv.rig import Rig
from lumipiv.scenes import view_of
from lumipiv.synthesis_options import SynthesisOptions

SHORTEST_TRAVEL, LONGEST_TRAVEL = 1.0, 48.0  # px
SHORTEST_STREAK = 3.0
# The least and the greatest factor on each of the usual camera's options.
VARIED = {
    **{"step": (0.85, 1.18), "density": (0.35, 2.0), "diameter": (0.75, 1.6), "sheet": (0.5, 2.5)},
    **{"gain": (0.5, 3.0), "read_noise": (0.5, 3.0), "shot_noise": (0.5, 3.0), "ambient": (0.5, 3.0)},
    **{"glare": (0.2, 3.0), "uneven": (0.2, 2.0), "size_spread": (0.5, 1.6), "brightness_spread": (0.5, 2.0)},
}


def usual_filming(rig: Rig, recipe: str) -> dict[str, Any]:
    """Options of synthesis that give one image for each sample."""
    if recipe == "paper":
        return {"recipe": recipe}
    if rig.step is None or (rig.exposure and not rig.dt):
        raise LumipivError(
            "a single image's model must know how far the stream moves within it. "
            "Give the rig's speed, with its scale and dt"
        )
    travel = rig.step * (rig.exposure / rig.dt if rig.exposure and rig.dt else 1)
    if rig.exposure and travel < SHORTEST_STREAK:
        raise LumipivError(
            f"the rig's exposure draws streaks of {travel:.2g} px, and the shortest that can be read are "
            f"{SHORTEST_STREAK:g} px. For two pulses on one image, leave exposure out"
        )
    if not SHORTEST_TRAVEL <= travel <= LONGEST_TRAVEL:
        raise LumipivError(
            f"the stream moves {travel:.3g} px within an image, and a model reads {SHORTEST_TRAVEL:g} to "
            f"{LONGEST_TRAVEL:g} px"
        )
    exposures = {"frames": 1} if rig.exposure else {"summed": True}
    return {"recipe": recipe, "glare": 2.0, "uneven": 0.3, "gain": 128.0, "step": rig.step, **exposures}


def described_view(rig: Rig, filming: dict[str, Any]) -> dict[str, Any]:
    """What a model's card says of its images. A pixel is in m, and dt in s."""
    options = check_as(SynthesisOptions, filming)
    (rows, columns), step = view_of(rig, options)
    zoom, is_streaked = columns / rig.shape[1], options.frames == 1
    pixel = rig.scale and rig.scale / zoom
    # The paper's recipe has its own step, and so its own delay.
    dt = rig.dt * step / (rig.step * zoom) if rig.dt and rig.step else pixel and rig.speed and step * pixel / rig.speed
    travel = step * (rig.exposure / rig.dt if is_streaked and rig.exposure and rig.dt else 1)
    view = {"rows": rows, "columns": columns, "step": step, "travel": travel, "streaks": is_streaked}
    return view | {"pixel": pixel, "dt": dt, "body": rig.pixels * zoom}


def varied_filmings(usual: dict[str, Any], count: int) -> list[dict[str, Any]]:
    """Cameras that cover the ranges evenly."""
    options = check_as(SynthesisOptions, usual)
    least, most = np.log(list(VARIED.values())).T
    factors = np.exp(least + (most - least) * qmc.LatinHypercube(len(VARIED), seed=0).random(count))
    return [
        usual | {name: getattr(options, name) * float(factor) for name, factor in zip(VARIED, some, strict=True)}
        for some in factors
    ]
