"""The kinematic viscosity of the common fluids, at one atmosphere."""

from lumipiv.errors import LumipivError

ROOM = 293.15  # K


def _water(kelvin: float) -> float:
    """Vogel's equation, over a fit to the density."""
    return 2.414e-5 * 10 ** (247.8 / (kelvin - 140)) / (1000 - 0.0178 * abs(kelvin - 277.15) ** 1.7)


def _air(kelvin: float) -> float:
    """Sutherland's law, over the density of an ideal gas."""
    return 1.458e-6 * kelvin**1.5 / (kelvin + 110.4) / (101_325 / (287.05 * kelvin))


FLUIDS = {"water": (_water, 0, 100), "air": (_air, -100, 1000)}  # with the range of each, in °C


def viscosity(fluid: str, kelvin: float) -> float:
    """In m²/s."""
    law, coldest, hottest = FLUIDS[fluid]
    if not coldest <= round(kelvin - 273.15, 6) <= hottest:
        raise LumipivError(f"temperature: {fluid} is known from {coldest} to {hottest} °C. Give its viscosity instead")
    return law(kelvin)
