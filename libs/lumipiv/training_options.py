"""Every option of training, defined and checked once."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from lumipiv.options import one_of

_CHOICES = {
    "kind": ("fill", "single", "paper"),
    "recipe": ("camera", "paper"),
    "shadow": ("rig", "none"),
    "precision": ("mixed", "float32"),
}


class TrainingOptions(BaseModel):
    """Make one with `check_as`. What is None is chosen by the kind of model."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    kind: str = Field(
        "fill",
        description="fill (the shadows of pairs), single (the whole field from one image), or paper (its network).",
    )
    recipe: str | None = Field(
        None, description="The images that a single or paper model learns: camera, or paper. By default, by kind."
    )
    shadow: str | None = Field(
        None, description="In a single or paper model's images: rig (the default), or none for a view that is all lit."
    )
    distinct: int | None = Field(
        None, ge=1, description="Planes of the flow that a single or paper model may learn from. By default all."
    )
    steps: int | None = Field(None, ge=1, le=10**8, description="At most, of the optimiser. By default, by kind.")
    batch: int | None = Field(None, ge=1, le=4096, description="Examples in a step, among all workers.")
    patience: int = Field(20, ge=1, description="Checks without a better held-out loss, after which it stops early.")
    precision: str = Field("mixed", description="mixed (bfloat16, where the hardware has it), or float32.")
    snapshots: int | None = Field(None, ge=10, le=100_000, description="To simulate. The last are held out.")
    dimensions: int | None = Field(None, ge=2, le=3, description="Of the simulations: 2 or 3, as for simulate.")
    settle: float | None = Field(None, ge=0, le=10_000, description="Time before they record, as for simulate.")
    seed: int = Field(0, ge=0, lt=2**31, description="Of the first weights, and of the examples.")
    device: str = Field("auto", description="auto (the GPU if there is one), cpu, cuda or cuda:N.")

    @field_validator(*_CHOICES, mode="before")
    @classmethod
    def _one_of_the_choices(cls, value: Any, info: ValidationInfo) -> str:
        return one_of(_CHOICES[str(info.field_name)], value)

    def of_simulation(self) -> dict[str, Any]:
        """Those that were given, and are passed on to each simulation."""
        return self.model_dump(include={"snapshots", "dimensions", "settle", "device"}, exclude_none=True)
