"""One table of a rig's description, read key by key, with errors that say where the fault is."""

import numbers
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from lumipiv import units
from lumipiv.errors import LumipivError
from lumipiv.wording import suggestion

Value = TypeVar("Value")
LONGEST_TEXT = 1000
# Words that people try, which are spelled nothing like the key.
_MEANT = {
    **{"width": "columns", "height": "rows", "rate": "dt", "fps": "dt", "frame_rate": "dt", "pixel_size": "scale"},
    **{"re": "reynolds", "velocity": "speed", "step": "speed", "nu": "viscosity", "flow": "stream", "view": "camera"},
    **{"bodies": "body", "hidden": "shadow", "x": "column", "y": "row", "type": "shape", "rotation": "angle"},
    **{"radius": "diameter", "image": "mask", "file": "mask"},
}


@contextmanager
def within(place: str) -> Iterator[None]:
    try:
        yield
    except LumipivError as error:
        raise LumipivError(f"{place}: {error}") from None


class Table:
    """`elsewhere` gives the table in which each of some other keys belongs."""

    def __init__(self, given: Any, keys: Sequence[str], elsewhere: Mapping[str, str] | None = None) -> None:
        if not isinstance(given, Mapping):
            raise LumipivError(f"it must be one table, with keys from {', '.join(keys)}")
        self.values: dict[str, Any] = {}
        for written, value in given.items():
            key = str(written).strip().lower()
            if key not in keys:
                raise LumipivError(_unknown(key[:80], keys, elsewhere or {}))
            if key in self.values:
                raise LumipivError(f"{key} is given twice")
            if value is not None:
                self.values[key] = value
        self.record: dict[str, Any] = {}  # what has been read, as plain values

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def get(self, key: str, read: Callable[[str], Value]) -> Value | None:
        return self.need(key, read, "") if key in self else None

    def need(self, key: str, read: Callable[[str], Value], example: str) -> Value:
        if key not in self:
            raise LumipivError(f"{key} is missing. Add a line like {key} = {example}")
        with within(key):
            given = self.values[key]
            value = read(text(given))
        self.record[key] = given if type(given) in (int, float) else text(given)
        return value


def _unknown(key: str, keys: Sequence[str], elsewhere: Mapping[str, str]) -> str:
    if key in elsewhere:
        return f"{key} belongs under {elsewhere[key]}"
    return f"unknown key {key!r}. {suggestion(_MEANT[key] if _MEANT.get(key) in keys else key, keys)}"


def text(value: Any) -> str:
    """One word, number or quantity, as it would be typed."""
    if not isinstance(value, str | numbers.Real | os.PathLike):
        raise LumipivError(f"it takes one number or text, not a {type(value).__name__}")
    if isinstance(value, int) and abs(value) > 1e18:
        raise LumipivError("the number is too large")
    typed = str(value).strip()
    if len(typed) > LONGEST_TEXT:
        raise LumipivError(f"it is over the limit of {LONGEST_TEXT} characters")
    if any(letter < " " for letter in typed):  # in double quotes, TOML reads masks\body.png as a backspace
        raise LumipivError(f"{typed!r} holds a control character. Write a file's path with /, or in single quotes")
    return typed


def choice(choices: Sequence[str]) -> Callable[[str], str]:
    def read(word: str) -> str:
        if word.lower() not in choices:
            raise LumipivError(f"there is no {word!r}. {suggestion(word, choices)}")
        return word.lower()

    return read


def pixels(typed: str) -> float:
    """A column or a row, which needs no unit."""
    try:
        return units.number(typed.lower().removesuffix("px"))
    except LumipivError as error:
        raise LumipivError(f"{error}. It counts pixels, as an image viewer does") from None
