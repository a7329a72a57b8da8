"""What a model of single images settles of a measurement's options, and what it refuses."""

import math
from typing import Any

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.learning.model import Model
from lumipiv.options import Options
from lumipiv.wording import printable, sized

ZOOMS = 0.5, 4.0  # of an image, against the model's own
_FOR_PAIRS = "skip", "region", "method", "preset", "windows", "overlap", "median_threshold"


def reads_single_images(model: Any) -> bool:
    return isinstance(model, Model) and model.kind != "fill"


def with_pairing(options: Options) -> Options:
    """`options.model` is a `Model` by now, if there is one."""
    if not reads_single_images(options.model):
        if options.pairing == "single":
            raise LumipivError("a single image gives a field only with a model from lumipiv train --kind single")
        return options
    alone = f"model {printable(options.model)!r} reads each whole image by itself"
    if options.pairing not in ("auto", "single"):
        raise LumipivError(f"{alone}, so its pairing is single, not {options.pairing}")
    for name in _FOR_PAIRS:
        if getattr(options, name) != Options.model_fields[name].default:
            raise LumipivError(f"{alone}. Leave {name} out")
    return options.model_copy(update={"pairing": "single"})


def with_units(options: Options, image: tuple[int, int]) -> Options:
    """With the scale and dt of the model's rig, where none are given. Refuses images of another view."""
    if not reads_single_images(options.model):
        return options
    name, view = printable(options.model), _view_of(options.model)
    own, zoom = (view["rows"], view["columns"]), image[1] / view["columns"]
    if abs(image[0] - own[0] * zoom) > max(1, zoom / 2):
        raise LumipivError(
            f"model {name!r} is for another view: its images are {sized(own)}, and these, of {sized(image)}, "
            "have another shape. Train one for this rig"
        )
    if not ZOOMS[0] <= zoom <= ZOOMS[1]:
        raise LumipivError(
            f"model {name!r} has images of {sized(own)}, and reads {ZOOMS[0]:g} to {ZOOMS[1]:g} times that size, "
            f"not {sized(image)}. Train one for this camera"
        )
    units = {"scale": view["pixel"] and f"{view['pixel'] / zoom:.9g} m/px", "dt": view["dt"] and f"{view['dt']:.9g} s"}
    return options.model_copy(update={key: text for key, text in units.items() if text and not getattr(options, key)})


def _view_of(model: Model) -> dict[str, Any]:
    """The file may be anyone's, so all that sizes the work is held to the arrays that it really has."""
    try:
        view, design, limits = (model.card[name] for name in ("view", "design", "limits"))
        shape, numbers = (view["rows"], view["columns"]), [view["step"], design["travel"], model.card["brightness"]]
        numbers += [view["pixel"] or 1, view["dt"] or 1]
        regions = [model.arrays[f"view/{name}"] for name in ("mask", "shadow")]
        if (
            all(one.shape == shape == (design["rows"], design["columns"]) and one.dtype == bool for one in regions)
            and all(0 < number < math.inf for number in numbers)
            and design["travel"] <= 256
            and design["spacing"] in (1, 4)
            and model.arrays["calibration/std"].shape == (2, *(side // design["spacing"] for side in shape))
            and limits.keys() == {"least_support", "usual_conflict", "most_conflict", "can_tell"}
            and math.isfinite(limits["least_support"] + np.dot(limits["usual_conflict"], limits["most_conflict"]))
            and len(limits["most_conflict"]) == 3
        ):
            return view
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    raise LumipivError(f"model {printable(model)!r} is damaged: it has no whole record of its view")
