"""Reads delays, scales, rates and the quantities of a rig as people type them.

A general unit library takes `px` for 1/96 inch and `fps` for feet a second, so the few units of PIV are listed here.
"""

import math
import re
import unicodedata

from lumipiv.errors import LumipivError

Dimension = tuple[int, int, int]  # powers of seconds, metres and pixels
TIME, RATE, LENGTH, PIXEL, COUNT = (1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 0, 0)
LENGTH_A_PIXEL, PIXELS_A_LENGTH = (0, 1, -1), (0, -1, 1)
SPEED, AREA, VISCOSITY = (-1, 1, 0), (0, 2, 0), (-1, 2, 0)

_PREFIXES = {"": 1, "n": 1e-9, "nano": 1e-9, "u": 1e-6, "μ": 1e-6, "micro": 1e-6, "m": 1e-3, "milli": 1e-3}
_UNITS: dict[str, tuple[float, Dimension]] = {
    **{prefix + name: (size, TIME) for prefix, size in _PREFIXES.items() for name in ("s", "sec", "second")},
    **{
        prefix + name: (size, LENGTH)
        for prefix, size in (_PREFIXES | {"c": 1e-2, "centi": 1e-2}).items()
        for name in ("m", "meter", "metre")
    },
    **dict.fromkeys(("min", "minute"), (60, TIME)),
    **dict.fromkeys(("h", "hour"), (3600, TIME)),
    "micron": (1e-6, LENGTH),
    "km": (1e3, LENGTH),
    **dict.fromkeys(("ft", "foot", "feet"), (0.3048, LENGTH)),
    **{name + power: (size, AREA) for name, size in (("m", 1), ("cm", 1e-4), ("mm", 1e-6)) for power in ("2", "^2")},
    **dict.fromkeys(("cst", "centistoke"), (1e-6, VISCOSITY)),
    **dict.fromkeys(("in", "inch", "inches"), (0.0254, LENGTH)),
    **dict.fromkeys(("px", "pix", "pixel"), (1, PIXEL)),
    **dict.fromkeys(("hz", "hertz", "fps"), (1, RATE)),
    **dict.fromkeys(("khz", "kilohertz"), (1e3, RATE)),
    **dict.fromkeys(("", "pair", "frame"), (1, COUNT)),
}
_NUMBER = r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?"
_TERM = re.compile(rf"\s*(?P<number>{_NUMBER})?\s*(?P<unit>[^\W\d]*(?:(?<=m)\^?2)?)\s*")
_DEGREES = r"(?:°|o|deg|degrees?)"  # º, which some keyboards offer for °, is normalised to o


def number(text: str) -> float:
    """A finite number with a decimal point or a decimal comma."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
        raise LumipivError(f"{text} is ambiguous: write {text.replace(',', '')} or {text.replace(',', '.')}")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise LumipivError(f"{text!r} is not a number")
    return value


def seconds(text: str) -> float:
    return _quantity(text, {TIME: 1}, "100us, 2.5ms or 1/500s")


def metres_a_pixel(text: str) -> float:
    return _quantity(text, {LENGTH_A_PIXEL: 1, PIXELS_A_LENGTH: -1}, "20px/mm, 0.05mm/px or 10mm/200px")


def hertz(text: str) -> float:
    return _quantity(text, {RATE: 1}, "15Hz or 2kHz")


def size(text: str) -> tuple[float, Dimension]:
    """In m as a LENGTH, or in px as a PIXEL."""
    return _dimensioned(text, {LENGTH: 1, PIXEL: 1}, "80px or 3mm")


def speed(text: str) -> tuple[float, Dimension]:
    """In m/s as a SPEED, or in px between frames as a PIXEL."""
    return _dimensioned(text, {SPEED: 1, PIXEL: 1}, "1.5m/s, 40mm/s or 6px/frame")


def viscosity(text: str) -> float:
    """Kinematic, in m²/s."""
    return _quantity(text, {VISCOSITY: 1}, "1.5e-5m2/s or 1cSt (the kinematic viscosity)")


def radians(text: str) -> float:
    value, unit = _signed(text, rf"{_DEGREES}|rad|radians?", "30deg, -15° or 0.5rad")
    return value if unit.startswith("rad") else math.radians(value)


def kelvin(text: str) -> float:
    value, unit = _signed(text, rf"{_DEGREES}?\s*(?:c|celsius|f|fahrenheit)|k|kelvin", "20°C, 68F or 293K")
    if unit.startswith("k"):
        return value
    return 273.15 + ((value - 32) / 1.8 if "f" in unit else value)


def _signed(text: str, units: str, forms: str) -> tuple[float, str]:
    """A number that may be zero or less, and which of `units` follows it."""
    plain = unicodedata.normalize("NFKC", text).lower().strip().replace("\N{MINUS SIGN}", "-")
    found = re.fullmatch(rf"({_NUMBER})\s*({units})?", plain)
    if not found or not found[2]:
        raise LumipivError(f"{f'{text} has no unit' if found else f'cannot read {text!r}'}. Write it like {forms}.")
    return number(found[1]), found[2]


def _quantity(text: str, powers: dict[Dimension, int], forms: str) -> float:
    return _dimensioned(text, powers, forms)[0]


def _dimensioned(text: str, powers: dict[Dimension, int], forms: str) -> tuple[float, Dimension]:
    """The value in SI units, raised to the power that `powers` gives for its dimension, and that dimension."""
    advice = f"Write it like {forms}, in quotes if it has a space."
    plain = re.sub(r"(?<=\d)\s+1/", "/", unicodedata.normalize("NFKC", text).lower())  # "15 1/s"
    terms = [_TERM.fullmatch(part) for part in re.split(r"/|\bper\b", plain)]
    top, bottom = terms[0], terms[1] if len(terms) > 1 else _TERM.fullmatch("")
    if len(terms) > 2 or top is None or bottom is None or not top["number"]:
        raise LumipivError(f"cannot read {text!r}. {advice}")
    units = [top["unit"], bottom["unit"]]
    if not any(units):
        raise LumipivError(f"{text} has no unit. {advice}")
    if not units[0] and bottom["number"] and _unit(units[1], advice)[1] in powers:
        units.reverse()  # "1/500 s" is a fraction of a second
    (upper_size, upper), (lower_size, lower) = (_unit(unit, advice) for unit in units)
    dimension = upper[0] - lower[0], upper[1] - lower[1], upper[2] - lower[2]
    if dimension not in powers:
        raise LumipivError(f"{text!r} has the wrong kind of unit. {advice}")
    above, below = number(top["number"]) * upper_size, number(bottom["number"] or "1") * lower_size
    if not (above > 0 and below > 0 and 1e-15 < above / below < 1e15):
        raise LumipivError(f"{text!r} must be above zero, and of a size that a laboratory meets")
    return (above / below) ** powers[dimension], dimension


def _unit(word: str, advice: str) -> tuple[float, Dimension]:
    singular = word.removesuffix("s") if len(word) > 3 else word
    if word not in _UNITS and singular not in _UNITS:
        raise LumipivError(f"unknown unit {word!r}. {advice}")
    return _UNITS.get(word) or _UNITS[singular]
