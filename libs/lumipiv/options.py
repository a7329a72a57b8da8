"""Every option of a measurement, defined and checked once for Python and the command line."""

import builtins
import datetime
import operator
import os
import re
from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import Any, Literal, Self, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator, model_validator

from lumipiv import units
from lumipiv.errors import LumipivError
from lumipiv.learning.model import Model as Trained
from lumipiv.planar.field import SMALLEST_SIDE, Method, Preset, Settings
from lumipiv.wording import printable, sized, suggestion

Pairing = Literal["auto", "suffix", "double", "consecutive", "single"]
Model = TypeVar("Model", bound=BaseModel)
Span = tuple[int, int | None]

_QUANTITIES = {"dt": units.seconds, "scale": units.metres_a_pixel, "rate": units.hertz}
_METHOD_OF = {"preset": "dense", "windows": "correlation", "overlap": "correlation", "median_threshold": "correlation"}


class Options(BaseModel):
    """What `measure` can be told. Make one with `check_options`, whose errors are fit to show."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    dt: str | None = Field(None, description="Delay between neighbouring frames, such as 100us.")
    scale: str | None = Field(None, description="Size of a pixel, such as 20px/mm or 0.05mm/px.")
    rate: str | None = Field(None, description="Pairs a second of a double-pulsed recording, such as 15Hz.")
    mask: Any = Field(
        None, description="What is solid or unwanted: an image (non-zero excludes), polygons, or one for each frame."
    )
    hidden: Any = Field(
        None, description="Fluid that cannot be seen, in the same forms. Found from the images when not given."
    )
    model: Any = Field(
        None,
        description="What fills the hidden vectors: general, which needs no rig, or a file from lumipiv train. "
        "One of kind single or paper infers a whole field from each image.",
    )
    pairing: Pairing = Field(
        "auto",
        description="auto, suffix (a with b), double (1 with 2, 3 with 4), consecutive (1 with 2, 2 with 3), "
        "or single (each image alone, for a model of single images).",
    )
    skip: int = Field(0, ge=0, description="Consecutive frames to pass over within a pair: 1 pairs frame 1 with 3.")
    range: tuple[int, int | None, int] | None = Field(
        None, description="Pairs to measure, as start:stop or start:stop:step, counted from 0 and without stop."
    )
    region: dict[Literal["column", "row"], Span] | None = Field(
        None, description="Part of the image to measure, such as column=100:500,row=0:300."
    )
    background: bool = Field(True, description="Subtract what stands still throughout a series.")
    method: Method = Field("dense", description="dense, or correlation for conventional window deformation.")
    preset: Preset = Field(Settings.preset, description="Effort of the dense method: fast, balanced or best.")
    windows: tuple[int, ...] = Field(Settings.windows, description="Side of each correlation pass's window, in px.")
    overlap: float = Field(Settings.overlap, ge=0, le=0.9, description="Share by which correlation windows overlap.")
    median_threshold: float = Field(
        Settings.median_threshold, gt=0, description="Threshold of correlation's normalised median test."
    )
    device: str = Field("auto", description="auto (the GPU if there is one), cpu, cuda or cuda:N.")

    @field_validator("dt", "scale", "rate", mode="before")
    @classmethod
    def _with_a_unit(cls, value: Any, info: ValidationInfo) -> str:
        text = f"{value.total_seconds()} s" if isinstance(value, datetime.timedelta) else str(value).strip()
        _QUANTITIES[str(info.field_name)](text)
        return text

    @field_validator("pairing", "method", "preset", mode="before")
    @classmethod
    def _one_of_the_choices(cls, value: Any, info: ValidationInfo) -> str:
        return one_of(get_args(cls.model_fields[str(info.field_name)].annotation), value)

    @field_validator("model", mode="before")
    @classmethod
    def _model_name(cls, value: Any) -> Any:
        if not isinstance(value, str | os.PathLike | Trained) or value == "":
            raise LumipivError("give general, or the path of a file from lumipiv train")
        return value

    @field_validator("device", mode="before")
    @classmethod
    def _device_name(cls, value: Any) -> str:
        return str(value).strip().lower()

    @field_validator("overlap", "median_threshold", mode="before")
    @classmethod
    def _as_typed(cls, value: Any) -> Any:
        if isinstance(value, str):
            return units.number(value.removesuffix("%")) / (100 if value.endswith("%") else 1)
        return value

    @field_validator("windows", mode="before")
    @classmethod
    def _passes(cls, value: Any) -> tuple[int, ...]:
        words = re.findall(r"[^\s,;()\[\]]+", value) if isinstance(value, str) else value
        sides = _whole(words if hasattr(words, "__iter__") else [words], "64,32,16")
        if not 1 <= len(sides) <= 16 or any(side is None or side % 2 or not 8 <= side <= 256 for side in sides):
            raise LumipivError("give 1 to 16 even sides from 8 to 256 px, like 64,32,16")
        if any(later > earlier for earlier, later in pairwise(sides)):
            raise LumipivError("a window may not be larger than the one before it")
        return tuple(sides)

    @field_validator("range", mode="before")
    @classmethod
    def _pairs(cls, value: Any) -> tuple[int, int | None, int]:
        return _span(value, "0:100, 50: or ::10")

    @field_validator("region", mode="before")
    @classmethod
    def _box(cls, value: Any) -> dict[str, Span]:
        form = "column=100:500,row=0:300"
        if isinstance(value, str):
            pieces = re.findall(r"([a-z]+)[\s=]*([^a-z]*)", value.lower()) if value.strip()[:1].isalpha() else []
            spans = [(axis, span.strip(" ,;")) for axis, span in pieces]
        else:
            spans = list(value.items()) if isinstance(value, Mapping) else []
        box = {str(axis).lower().removesuffix("s"): span for axis, span in spans}
        if not box or len(box) < len(spans) or not box.keys() <= {"column", "row"}:
            raise LumipivError(f"name the axes, like {form}, or in Python {{'column': (100, 500), 'row': (0, 300)}}")
        box = {axis: _span(span, form) for axis, span in box.items()}
        if any(step != 1 for _, _, step in box.values()):
            raise LumipivError(f"a region has no step. Write it like {form}")
        return {axis: span[:2] for axis, span in box.items()}

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        for name in sorted(self.model_fields_set & _METHOD_OF.keys()):
            if _METHOD_OF[name] != self.method:
                raise LumipivError(f"{name} belongs to method {_METHOD_OF[name]!r}, but the method is {self.method!r}")
        longest = 1.000001 if self.model else 1  # a single image's streaks may fill the time until the next
        if self.dt and self.rate and units.seconds(self.dt) * units.hertz(self.rate) >= longest:
            raise LumipivError(f"dt {self.dt} is not shorter than the time between pairs at a rate of {self.rate}")
        return self

    @property
    def settings(self) -> Settings:
        return Settings(self.method, self.preset, self.windows, self.overlap, self.median_threshold)

    def box(self, shape: tuple[int, int]) -> tuple[slice, slice]:
        """The rows and columns to measure in frames of this shape."""
        spans = []
        for axis, size in zip(("row", "column"), shape, strict=True):
            start, stop = dict[str, Span](self.region or {}).get(axis, (0, None))  # type: ignore[arg-type]
            if start >= size or (stop or size) > size:
                raise LumipivError(f"region: {axis}={start}:{stop or ''} leaves the frames, which are {sized(shape)}")
            spans.append(slice(start, stop or size))
        sides = [span.stop - span.start for span in spans]
        what = "the region is" if self.region else "the frames are"
        if min(sides) < SMALLEST_SIDE:
            raise LumipivError(f"{what} {sized(sides)}, and each side must be at least {SMALLEST_SIDE} px")
        if self.method == "correlation" and min(sides) < self.windows[-1]:
            raise LumipivError(f"{what} {sized(sides)}, too small for the last window, of {self.windows[-1]} px")
        return spans[0], spans[1]

    def record(self) -> dict[str, Any]:
        """The options that apply, as plain values that `check_options` accepts again. Masks describe themselves."""
        return {
            name: printable(value) if name == "model" else value
            for name, value in self.__dict__.items()
            if value is not None and name not in ("mask", "hidden") and _METHOD_OF.get(name, self.method) == self.method
        }


def one_of(choices: Collection[str], value: Any) -> str:
    """The choice that was meant, in any letter case."""
    word = str(value).strip().lower()
    if word not in choices:
        raise LumipivError(f"there is no {value!r}. {suggestion(word, choices)}")
    return word


def described(model: type[BaseModel]) -> str:
    """The options, as a docstring lists its parameters."""
    return "\n    ".join(f"{name}\n        {field.description}" for name, field in model.model_fields.items())


def first_fault(refusal: ValidationError) -> LumipivError:
    fault = refusal.errors()[0]
    cause = fault.get("ctx", {}).get("error") or f"{fault['msg'].removeprefix('Input ')}, not {fault['input']!r}"
    names = ".".join(part for part in fault["loc"] if isinstance(part, str))
    return LumipivError(f"{names}: {cause}" if names else str(cause))


def check_options(given: Mapping[str, Any]) -> Options:
    return check_as(Options, given)


def check_as(model: type[Model], given: Mapping[str, Any]) -> Model:
    """Options from names and values, typed or as text. None means the default."""
    for name in given:
        if name not in model.model_fields:
            raise LumipivError(
                f"unknown option {name!r}. {suggestion(name, [*model.model_fields, 'output', 'overwrite'])}"
            )
    try:
        return model(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as refusal:
        raise first_fault(refusal) from None


def _whole(words: Any, form: str) -> list[Any]:
    """Whole numbers, with None for each that is left empty."""
    try:
        stripped = [word.strip() or None if isinstance(word, str) else word for word in words]
        return [
            None if word is None else int(word) if isinstance(word, str) else operator.index(word) for word in stripped
        ]
    except (TypeError, ValueError):
        raise LumipivError(f"write it in whole numbers, like {form}") from None


def _span(value: Any, form: str) -> tuple[int, int | None, int]:
    if isinstance(value, slice | builtins.range):
        value = value.start, value.stop, value.step
    parts = _whole(value.split(":") if isinstance(value, str) else value, form)
    if len(parts) not in (2, 3):
        raise LumipivError(f"write it as start:stop, like {form}")
    start, stop, step = [*parts, None][:3]
    start, step = start or 0, 1 if step is None else step
    if start < 0 or step < 1 or (stop is not None and stop <= start):
        raise LumipivError(f"start must be 0 or more, stop above start, and any step 1 or more, like {form}")
    return start, stop, step
