"""Turns pairs of one shape into judged fields. It holds nothing of a recording, so any worker gives the same."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.learning.model import read_model
from lumipiv.options import Options
from lumipiv.planar.exposure import is_blank
from lumipiv.planar.field import Fields, Status
from lumipiv.results import Field, Grid, failed_field
from lumipiv.single_images import reads_single_images, with_units

GPU_BATCH_PIXELS = 16_000_000
SMALLEST_MATCH = 0.05  # share of the vectors tried that must be measured, or the few are taken for chance
SMALLEST_AREA = 32 * 32  # px that must be measured, for the same reason


class Reading(NamedTuple):
    field: Field
    failure: str  # empty for a usable pair


class Meter:
    def __init__(self, options: Options, image: tuple[int, int]) -> None:
        from lumipiv.kernels.devices import choose_device
        from lumipiv.planar.estimator import usable_device

        self._settings, self._grid = options.settings, Grid(with_units(options, image), image)
        self.device = usable_device(choose_device(options.device), self._settings)
        self._model, self._image, self._box = options.model and read_model(options.model), image, options.box(image)
        rows, columns = (span.stop - span.start for span in self._box)
        self._has_warned = False
        self.batch_size = 1 if self.device == "cpu" else min(max(1, GPU_BATCH_PIXELS // (rows * columns)), 256)

    def measure(
        self, pairs: Sequence[Any], excluded: Mapping[str, Sequence[np.ndarray]], background: np.ndarray | None
    ) -> list[Reading]:
        """All are cut to the region. `excluded` has `mask` and `hidden`, each as one (1 or 2, H, W) or one a pair."""
        from lumipiv.planar.estimator import estimate

        frames = stacked(pairs)
        regions = {name: stacked(each) for name, each in excluded.items()}
        if reads_single_images(self._model):
            return self._infer(frames, regions)
        fields = estimate(frames, self._settings, background=background, device=self.device, **regions)
        readings = []
        for index, pair in enumerate(frames):
            failure = self._judge(fields.status[index], pair)
            if self._model and not failure:
                failure = self._fill(fields, index, regions.get("hidden"))
            readings.append(self._reading(fields, index, failure))
        return readings

    def _infer(self, frames: np.ndarray, regions: Mapping[str, np.ndarray]) -> list[Reading]:
        from lumipiv.learning.single_reading import read_images

        if not np.array_equal(frames[:, 0], frames[:, 1], equal_nan=frames.dtype.kind == "f"):
            raise LumipivError("this model reads each image by itself, so send frames and not pairs")
        fields, failures = read_images(
            self._model, frames[:, 0], regions.get("mask"), regions.get("hidden"), self.device
        )
        return [self._reading(fields, index, failure) for index, failure in enumerate(failures)]

    def _reading(self, fields: Fields, index: int, failure: str) -> Reading:
        field = self._grid.convert(fields, index)
        return Reading(failed_field(field["status"] == Status.MASKED) if failure else field, failure)

    def _fill(self, fields: Fields, index: int, hidden: np.ndarray | None) -> str:
        """Returns why the model refuses the pair, or nothing."""
        from lumipiv.learning.filling import fill
        from lumipiv.rig_prior import rig_prior

        settings, box = self._settings, tuple(range(span.start, span.stop) for span in self._box)
        placed = rig_prior(self._model, settings, self._image, box)
        if placed and (refusal := placed.refusal(fields.status[index])):
            return refusal
        drawn = None if hidden is None else settings.touched_by(hidden[index % len(hidden)])
        prior = placed.prior if placed else None
        if not fill(fields, index, self._model, prior, drawn, settings.spacing, self.device) and not self._has_warned:
            self._has_warned = True
            logging.getLogger(__name__).warning(
                "In some pairs the flow is unlike that in the model's rig. The general model fills those."
            )
        return ""

    def _judge(self, status: np.ndarray, frames: np.ndarray) -> str:
        """Why the pair has failed, or nothing if it has not."""
        if any(map(is_blank, frames)):
            return "a frame is blank"
        measured, failed, masked = (
            np.count_nonzero(status == int(code)) for code in (Status.MEASURED, Status.FAILED, Status.MASKED)
        )
        enough = min(SMALLEST_AREA / self._settings.spacing**2, (status.size - masked) / 4)
        if measured and measured >= max(enough, SMALLEST_MATCH * (measured + failed)):
            return ""
        if masked == status.size:
            return "the mask covers every vector"
        if not measured + failed:
            return "no particles can be seen"
        return "the particles of the two frames do not match"


def stacked(arrays: Sequence[Any]) -> np.ndarray:
    """Along a new first axis. A lone array is not copied, if it is contiguous."""
    return np.ascontiguousarray(arrays[0])[None] if len(arrays) == 1 else np.stack(arrays)
