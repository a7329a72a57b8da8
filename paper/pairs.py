"""Two-frame measurements of the same flows, beside the single-image models."""

from functools import cache
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import ndimage

import lumipiv
from lumipiv.analysis.page import Block, Table, percent, picture
from lumipiv.options import check_as
from lumipiv.synthesis_options import SynthesisOptions
from paper.study import KINDS, Images, Lessons, Score, Study, scored
from paper.views import SCORE_HEAD, cells, side_by_side

CORRELATION, GENERAL = "cross-correlation", "our two frames, general model"
METHODS = {CORRELATION: {"method": "correlation"}, "our two frames": {}, GENERAL: {"model": "general"}}


class Measured(NamedTuple):
    score: Score  # where it gives a vector
    hidden: Score | None  # in the shadows, if it gives any there
    covered: float  # share of the fluid
    vectors: int  # in the first field
    example: tuple[np.ndarray, np.ndarray]  # that field, and its truth


def _chosen(study: Study) -> np.ndarray:
    """Test images, spread over the test's times."""
    return np.linspace(0, study.size.images, study.size.pairs, endpoint=False).astype(int)


@cache
def measured(study: Study, name: str) -> dict[str, Measured]:
    course, rig = study.reference(name, True), study.rigs[name]
    times = {"first": course.times["test"][0], "last": course.times["test"][-1], "spacing": 1}
    samples = course.supply(0, check_as(SynthesisOptions, times))
    made = [samples(index, 1) for index in _chosen(study).tolist()]
    frames = np.concatenate([one["frames"] for one in made])
    truth = np.concatenate([np.stack([one["u"], one["v"]], axis=1) for one in made])[:, :, ::-1] / rig.step
    found = {}
    for method, options in METHODS.items():
        result = lumipiv.measure(frames, mask=rig.mask(), hidden=rig.shadow(), **options).isel(y=slice(None, None, -1))
        velocity = np.stack([result.u, result.v], axis=1) / rig.step
        true, mean, shadow = (_at(result, one) for one in (truth, study.mean_field(name), rig.shadow()))
        found[method] = _judged(velocity, mean, true, shadow > 0.5)
    return found


def _at(result: xr.Dataset, values: np.ndarray) -> np.ndarray:
    """Values that cover the image at any resolution, at the result's vectors."""
    zoom = values.shape[-1] / result.image_columns
    rows, columns = ((one + 0.5) * zoom - 0.5 for one in (result.image_rows - 1 - result.y.values, result.x.values))
    places, planes = np.meshgrid(rows, columns, indexing="ij"), values.reshape(-1, *values.shape[-2:])
    found = [ndimage.map_coordinates(one.astype(np.float32), places, order=1, mode="nearest") for one in planes]
    return np.reshape(found, (*values.shape[:-2], len(rows), len(columns)))


def _judged(velocity: np.ndarray, mean: np.ndarray, truth: np.ndarray, shadow: np.ndarray) -> Measured:
    known, inside = np.isfinite(velocity + truth), np.where(shadow, velocity, np.nan)
    # A few vectors on a shadow's very edge say nothing of its inside.
    hidden = scored(inside, mean, truth) if known[..., shadow].mean() > 0.5 else None
    covered = known.sum() / np.isfinite(truth).sum()
    return Measured(scored(velocity, mean, truth), hidden, covered, int(known[0, 0].sum()), (velocity[0], truth[0]))


def two_frames(study: Study, rig: str) -> list[Block]:
    found, chosen, shadow = dict(measured(study, rig)), _chosen(study), study.shadow(Images(rig))
    truth, lessons = study.tested(Images(rig))["truth"][chosen], Lessons("both" if rig == "circle" else rig)
    for kind, name in KINDS.items():
        found[name] = _judged(study.estimates(kind, lessons, Images(rig), chosen), study.mean_field(rig), truth, shadow)
    rows = [[name, f"{one.vectors:,}", percent(one.covered), *cells(one.score)] for name, one in found.items()]
    rows += [[f"{name}, in the shadows", "", "", *cells(one.hidden)] for name, one in found.items() if one.hidden]
    first = truth[0]
    fields = {"truth": (first, first)} | {name: one.example for name, one in found.items()}
    return [
        Table([rig, "vectors", "of the fluid", *SCORE_HEAD], rows),
        picture(side_by_side(fields, shadow), f"The first pair of the {rig}: u, v and the error. Grey has no vector."),
    ]
