"""Every option of synthetic images, defined and checked once."""

import math
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from lumipiv import units
from lumipiv.errors import LumipivError
from lumipiv.options import one_of
from lumipiv.planar.field import CELL, SMALLEST_SIDE

EXACT_FLOWS = "uniform", "shear", "vortices", "eddies", "ring"
LARGEST_SIDE, LONGEST_STEP, LAST_INDEX = 8192, 256, 2**62
SIDES = {"right": 0.0, "top": math.pi / 2, "left": math.pi, "bottom": -math.pi / 2}
_CHOICES = {"recipe": ("camera", "paper"), "profile": ("gaussian", "flat"), "shadow": ("auto", "rig", "cast", "none")}

# Equations 3 and 4 of the paper that docs/synthesis.md names. Its d_p = 3 px and σ_l = 2 px are widths at 1/e.
PAPER = {
    **{"diameter": 3 * math.sqrt(2), "sheet": 2 * math.sqrt(8), "gain": 0.06, "density": 0.41, "step": 1.0},
    **{"size_spread": 0.0, "brightness_spread": 0.0, "read_noise": 0.0, "shot_noise": 0.0, "ambient": 0.0},
    **{"integrate": False, "summed": True, "bits": 0, "spacing": 1, "exposure": 0.0},
}


class SynthesisOptions(BaseModel):
    """Lengths are in px, and light is in units of a typical particle's peak. Make one with `check_as`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    recipe: str = Field("camera", description="camera, or paper, which sets other defaults: equations 3 and 4, summed.")
    seed: int = Field(0, ge=0, lt=2**63, description="With a sample's index, it settles the sample.")
    columns: int | None = Field(
        None, ge=SMALLEST_SIDE, le=LARGEST_SIDE, description="Width in px. By default the rig's or field's, or 256."
    )
    rows: int | None = Field(None, ge=SMALLEST_SIDE, le=LARGEST_SIDE, description="Height in px, likewise.")
    frames: int = Field(2, ge=1, le=1000, description="Exposures in a sample: 2 for a pair, or more for a sequence.")
    summed: bool = Field(False, description="Add a sample's exposures into one image.")
    step: float | None = Field(
        None,
        ge=0,
        le=LONGEST_STEP,
        description="Px between frames, of a simulation's stream or another flow's fastest particle. "
        "By default the rig's or field's, or 5.",
    )
    exposure: float | None = Field(
        None, ge=0, le=1, description="Share of the time between frames that each is lit. By default the rig's, or 0."
    )
    size: float = Field(60, ge=16, le=10_000, description="Width of an exact flow's features, in px.")
    first: int = Field(0, ge=0, description="The first of a file's snapshots to use.")
    last: int | None = Field(None, ge=0, description="The last of them.")
    shuffle: bool = Field(False, description="Draw snapshots and planes at random, instead of in turn.")
    density: float = Field(0.04, gt=0, le=2, description="Particles a pixel, within the sheet's thickness.")
    diameter: float = Field(2.6, ge=0.5, le=40, description="Of a particle's image, at e^-2, in px.")
    size_spread: float = Field(0.12, ge=0, le=1, description="Standard deviation of the diameter's logarithm.")
    brightness_spread: float = Field(0.3, ge=0, le=2, description="Standard deviation of the peak's logarithm.")
    integrate: bool = Field(True, description="Integrate over each pixel, instead of sampling its centre.")
    sheet: float = Field(20, ge=0.5, le=10_000, description="The light sheet's thickness, at e^-2, in px.")
    profile: str = Field("gaussian", description="Of the light through the sheet: gaussian or flat.")
    crossing: float = Field(0, ge=-2, le=2, description="Drift through the sheet between frames, over its thickness.")
    jitter: float = Field(0, ge=0, le=10, description="Each particle's own random step between frames, in px.")
    light: str = Field("top", description="Where the light comes from: top, bottom, left, right, or such as 60deg.")
    shadow: str = Field(
        "auto", description="rig (those it draws), cast (by its bodies), none, or auto (rig if it draws any)."
    )
    uneven: float = Field(0, ge=0, le=1, description="Share of the light that the dimmest place lacks.")
    glare: float = Field(0, ge=0, le=1000, description="Light where the sheet strikes a body.")
    ambient: float = Field(0.04, ge=0, le=1000, description="Light that falls everywhere.")
    read_noise: float = Field(0.012, ge=0, le=100, description="Standard deviation of the noise in the dark.")
    shot_noise: float = Field(0.02, ge=0, le=100, description="Standard deviation of photon noise at a light of 1.")
    bits: int = Field(8, ge=0, le=16, description="Of the sensor. 0 gives floats.")
    gain: float | None = Field(None, gt=0, le=1e9, description="Grey value of a light of 1. By default half the range.")
    spacing: int = Field(CELL, ge=1, le=16, description="Px between the truth's vectors. The default is measure's.")
    dt: str | None = Field(None, description="Delay between frames, such as 100us, for the truth's units.")
    scale: str | None = Field(None, description="Size of a pixel, such as 20px/mm, for the truth's units.")
    device: str = Field("auto", description="auto (the GPU if there is one), cpu, cuda or cuda:N.")

    @model_validator(mode="before")
    @classmethod
    def _from_the_recipe(cls, given: dict[str, Any]) -> dict[str, Any]:
        if str(given.get("recipe")).strip().lower() != "paper":
            return given
        bits = str(given.get("bits", 0)).strip()
        levels = 2 ** int(bits) - 1 if bits in map(str, range(1, 17)) else 1  # the equation's light runs from 0 to 1
        return PAPER | {"gain": PAPER["gain"] * levels} | given

    @field_validator(*_CHOICES, mode="before")
    @classmethod
    def _one_of_the_choices(cls, value: Any, info: ValidationInfo) -> str:
        return one_of(_CHOICES[str(info.field_name)], value)

    @field_validator("dt", "scale", "light", mode="before")
    @classmethod
    def _with_a_unit(cls, value: Any, info: ValidationInfo) -> str:
        {"dt": units.seconds, "scale": units.metres_a_pixel, "light": angle_of}[str(info.field_name)](str(value))
        return str(value).strip()

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.last is not None and self.last < self.first:
            raise LumipivError(f"the last snapshot, {self.last}, comes before the first, {self.first}")
        return self


def angle_of(light: str) -> float:
    """In radians anticlockwise from the image's right."""
    return SIDES[one_of(SIDES, light)] if light.strip().isalpha() else units.radians(light)
