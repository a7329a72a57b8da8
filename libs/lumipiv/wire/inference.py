"""The inference service's messages, to and from options, shots and fields."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from lumipiv.errors import LumipivError
from lumipiv.io.images import check_size
from lumipiv.learning.model import Model
from lumipiv.meter import stacked
from lumipiv.options import Options, check_options
from lumipiv.results import DTYPES, Field, Grid
from lumipiv.shots import Shot
from lumipiv.single_images import with_pairing, with_units
from lumipiv.v1 import common_pb2, inference_pb2
from lumipiv.wire import arrow
from lumipiv.wire.models import reference_to
from lumipiv.wording import sized

EXCLUSIONS = "mask", "hidden"
MOST_MESSAGE_BYTES = 2**28
LAST_SEQUENCE = 2**63 - 1
_PIXEL_TYPES = np.uint8, np.uint16, np.float32


def set_options(options: BaseModel) -> dict[str, Any]:
    """Those that a server is told."""
    given = {name: value for name, value in options if name in options.model_fields_set}
    if given.pop("device", "auto") != "auto":
        raise LumipivError("device: the server chooses where it works. Leave device out")
    return given


def options_message(options: Options) -> common_pb2.MeasureOptions:
    """Those that were set, but for the masks."""
    given = {name: value for name, value in set_options(options).items() if name not in EXCLUSIONS}
    if options.range:
        given["range"] = ":".join("" if part is None else str(part) for part in options.range)
    if options.region:
        given["region"] = ",".join(f"{axis}={start}:{stop or ''}" for axis, (start, stop) in options.region.items())
    if options.model:
        given["model"] = reference_to(options.model)
    return common_pb2.MeasureOptions(**given)


def given_options(message: Any) -> dict[str, Any]:
    if message.ByteSize() > 2000:
        raise LumipivError("the options are longer than 2,000 bytes")
    return {field.name: list(value) if field.is_repeated else value for field, value in message.ListFields()}


def read_options(message: common_pb2.MeasureOptions, model: Model | None, **more: Any) -> Options:
    """With `model` in place of the message's name for it, which a server must never take for a path."""
    return with_pairing(check_options(given_options(message) | more | {"model": model}))


@dataclass(frozen=True)
class Setup:
    """What holds for every pair of a stream."""

    options: Options
    images: Mapping[str, np.ndarray]  # any of mask and hidden, (H, W), and background, (2, h, w)
    live: bool = False
    name: str = ""

    def __post_init__(self) -> None:
        if self.options.range:
            raise LumipivError("range is for recordings. In a stream, send only the pairs that are wanted")
        if len(self.name) > 200:
            raise LumipivError("the name is longer than 200 characters")
        if "background" in self.images and not self.options.background:
            raise LumipivError("a background was given, but the option background is off")

    def message(self) -> inference_pb2.Setup:
        setup = inference_pb2.Setup(options=options_message(self.options), live=self.live, name=self.name)
        if self.images:
            setup.images.arrow_ipc = arrow.encode({name: image[None] for name, image in self.images.items()})
        return setup

    @classmethod
    def read(cls, setup: inference_pb2.Setup, model: Model | None) -> Self:
        options = read_options(setup.options, model)
        columns = arrow.decode(setup.images.arrow_ipc, (*EXCLUSIONS, "background")) if setup.HasField("images") else {}
        images = {}
        for name, column in columns.items():
            if len(column) != 1 or np.ndim(column) < 3:
                raise LumipivError(f"{name} must be one row of a fixed_shape_tensor")
            images[name] = column[0] != 0 if name in EXCLUSIONS else column[0].astype(np.float32)
        return cls(options, images, setup.live, setup.name)

    def fit(self, image: tuple[int, int]) -> Grid:
        """Checks the images against the frames' shape."""
        region = tuple(span.stop - span.start for span in self.options.box(image))
        for name, values in self.images.items():
            wanted = image if name in EXCLUSIONS else (2, *region)
            if values.shape != wanted:
                raise LumipivError(f"{name} has shape {values.shape}, but these frames need {wanted}")
            if name in EXCLUSIONS and values.all():
                raise LumipivError(f"{name} is non-zero, which excludes, at every pixel that would be measured")
            if name == "background" and not np.isfinite(values).all():
                raise LumipivError("background has values that are not finite")
        return Grid(with_units(self.options, image), image)


def encode_shots(shots: Sequence[Shot]) -> bytes:
    columns = {
        "pixels": stacked([shot.pixels for shot in shots]),
        "sequence": np.array([shot.sequence for shot in shots], np.uint64),
        "timestamp": np.array([shot.timestamp for shot in shots], float),
    }
    moving = [name for name in EXCLUSIONS if getattr(shots[0], name) is not None]
    return arrow.encode(columns | {name: stacked([getattr(shot, name) for shot in shots]) for name in moving})


def decode_shots(data: bytes, following: int) -> list[Shot]:
    """Where they have no numbers, the first is given `following`."""
    columns = arrow.decode(data, Shot._fields)
    if np.ndim(columns.get("pixels", 0)) < 2:
        raise LumipivError("the frames need a column pixels, of fixed_shape_tensor")
    count = len(columns["pixels"])
    for name, kinds, what in ("sequence", "iu", "whole number"), ("timestamp", "iuf", "number of seconds"):
        if name in columns and (np.ndim(columns[name]) != 1 or np.asarray(columns[name]).dtype.kind not in kinds):
            raise LumipivError(f"column {name} must have one {what} in each row")
    sequences = columns["sequence"].tolist() if "sequence" in columns else range(following, following + count)
    timestamps = columns["timestamp"].astype(float).tolist() if "timestamp" in columns else [math.nan] * count
    regions = (columns.get(name, [None] * count) for name in EXCLUSIONS)
    return [Shot(*row) for row in zip(columns["pixels"], sequences, timestamps, *regions, strict=True)]


def check_shot(shot: Shot, last: Shot | None) -> None:
    """Refuses one that cannot be measured, or cannot follow `last` in a stream."""
    shape = shot.pixels.shape
    if not (0 if last is None else last.sequence + 1) <= shot.sequence <= LAST_SEQUENCE:
        before = "" if last is None else f", but it follows {last.sequence}"
        raise LumipivError(f"sequence numbers must rise, from 0 to 2^63 - 1. One is {shot.sequence}{before}")
    if shot.pixels.dtype not in _PIXEL_TYPES:
        raise LumipivError(f"pixels must be uint8, uint16 or float32, not {shot.pixels.dtype}")
    if len(shape) < 2 or shape[:-2] not in ((), (2,)):
        raise LumipivError(f"pixels must be a frame [H, W] or a pair [2, H, W], not {list(shape)}")
    try:
        check_size(shape[-2:])
    except LumipivError as error:
        raise LumipivError(f"number {shot.sequence}: {error}") from None
    for name in EXCLUSIONS:
        if (region := getattr(shot, name)) is not None and len(shape) == 2:
            raise LumipivError(f"a {name} that moves needs pairs, not single frames")
        if region is not None and np.shape(region) not in ((1, *shape[1:]), shape):
            raise LumipivError(f"{name} must be [1 or 2, H, W] of {sized(shape[1:])}, not {list(np.shape(region))}")
    if last is not None and _form(shot) != _form(last):
        raise LumipivError(
            f"number {shot.sequence} is {_form(shot)}, unlike the {_form(last)} before it. Open a new stream for it"
        )


def _form(shot: Shot) -> str:
    regions = [f" with {name} {list(one.shape)}" for name in EXCLUSIONS if (one := getattr(shot, name)) is not None]
    return f"{shot.pixels.dtype.char.translate(_TYPE_NAMES)} {list(shot.pixels.shape)}{''.join(regions)}"


_TYPE_NAMES = {ord(np.dtype(kind).char): np.dtype(kind).name for kind in _PIXEL_TYPES}  # numpy's own is slow


class Row(NamedTuple):
    """One pair's answer."""

    sequence: int
    timestamp: float
    failure: str
    field: Field


def encode_rows(rows: Sequence[Row]) -> bytes:
    labels = {
        "sequence": np.array([row.sequence for row in rows], np.uint64),
        "timestamp": np.array([row.timestamp for row in rows], float),
        "failure": [row.failure for row in rows],
    }
    return arrow.encode(labels | {name: stacked([row.field[name] for row in rows]) for name in DTYPES})


def decode_rows(data: bytes) -> list[Row]:
    columns = arrow.decode(data, ("sequence", "timestamp", "failure", *DTYPES))
    labels = zip(columns["sequence"].tolist(), columns["timestamp"].tolist(), columns["failure"], strict=True)
    return [Row(*label, {name: columns[name][index] for name in DTYPES}) for index, label in enumerate(labels)]


def grid_message(grid: Grid) -> inference_pb2.Grid:
    return inference_pb2.Grid(x=grid.x, y=grid.y, length_unit=grid.length_unit, speed_unit=grid.speed_unit)
