"""The [stream] table: its direction, and its speed and Reynolds number from whatever determines them."""

import math
from dataclasses import dataclass

from lumipiv import units
from lumipiv.errors import LumipivError
from lumipiv.rig import fluids
from lumipiv.rig.camera import Camera
from lumipiv.rig.shapes import Shape
from lumipiv.rig.tables import Table, choice
from lumipiv.wording import suggestion

KEYS = ("direction", "speed", "reynolds", "fluid", "temperature", "viscosity", "length")
_DIRECTIONS = {"right": 0.0, "up": math.pi / 2, "left": math.pi, "down": -math.pi / 2}


@dataclass(frozen=True)
class Stream:
    direction: float
    reynolds: float
    pixels: float
    speed: float | None
    step: float | None


def read_stream(table: Table, camera: Camera, first: Shape) -> Stream:
    direction = table.get("direction", _direction) or 0.0
    pixels = table.get("length", camera.size) or first.width_across(direction)
    speed, step = _speeds(table, camera)
    reynolds, viscosity = table.get("reynolds", _reynolds), _viscosity(table)
    if viscosity:
        if camera.scale is None:
            raise LumipivError(
                "a fluid gives the Reynolds number only with the body's real size. "
                'Add a scale under [camera], like scale = "20px/mm", or give reynolds in place of the fluid'
            )
        length = pixels * camera.scale
        if speed and reynolds:
            implied = speed * length / viscosity
            raise LumipivError(
                f"reynolds is {reynolds:g}, {'and' if math.isclose(implied, reynolds, rel_tol=0.02) else 'but'} "
                f"a speed of {speed:.4g} m/s, D = {length * 1e3:.4g} mm and a viscosity of {viscosity:.3g} m²/s "
                f"make it {implied:.5g}. Any two of reynolds, the speed and the fluid fix the third, so remove one"
            )
        if speed:
            reynolds = speed * length / viscosity
        elif reynolds:
            speed = reynolds * viscosity / length
        else:
            lacking = "dt under [camera], since the speed is in px" if step else 'a speed, like speed = "1.5m/s"'
            raise LumipivError(f"the fluid alone gives no Reynolds number. Add {lacking}, or reynolds")
    if reynolds is None:
        raise LumipivError(
            'nothing gives the Reynolds number. Add reynolds = 300, or a speed and fluid = "water" or "air"'
        )
    if speed and camera.dt and camera.scale:
        step = step or float(f"{speed * camera.dt / camera.scale:.12g}")
    return Stream(direction, reynolds, pixels, speed, step)


def _speeds(table: Table, camera: Camera) -> tuple[float | None, float | None]:
    """In m/s if that follows, and in px between frames if it was given so."""
    value, dimension = table.get("speed", units.speed) or (None, units.SPEED)
    if value is None or dimension == units.SPEED:
        return value, None
    return value * camera.scale / camera.dt if camera.scale and camera.dt else None, value


def _viscosity(table: Table) -> float | None:
    if "fluid" in table and "viscosity" in table:
        raise LumipivError("a named fluid has its own viscosity, so give fluid or viscosity, not both")
    if "temperature" in table and "fluid" not in table:
        raise LumipivError("temperature serves only to find a named fluid's viscosity. Add fluid, or remove it")
    fluid, kelvin = table.get("fluid", _fluid), table.get("temperature", units.kelvin)
    if fluid is None:
        return table.get("viscosity", units.viscosity)
    return fluids.viscosity(fluid, fluids.ROOM if kelvin is None else kelvin)


def _fluid(word: str) -> str:
    try:
        return choice([*fluids.FLUIDS])(word)
    except LumipivError as error:
        raise LumipivError(f'{error} For another fluid, give its viscosity, like viscosity = "5cSt"') from None


def _direction(typed: str) -> float:
    if any(letter.isdigit() for letter in typed):
        return units.radians(typed)
    word = typed.lower()
    if word not in _DIRECTIONS:
        # No nearest word is offered, since that to "right to left" is "right".
        raise LumipivError(
            f"there is no {typed!r}. Say where the stream goes on the image, or give an angle like 10deg. "
            f"{suggestion('', _DIRECTIONS)}"
        )
    return _DIRECTIONS[word]


def _reynolds(typed: str) -> float:
    value = units.number(typed)
    if not 1e-6 <= value <= 1e12:
        raise LumipivError(f"{typed} must be above zero, and of a size that a laboratory meets")
    return value
