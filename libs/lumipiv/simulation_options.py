"""Every option of a simulation, defined and checked once."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from lumipiv import units


class SimulationOptions(BaseModel):
    """Times are in D/U. Make one with `check_as`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    snapshots: int = Field(500, ge=1, le=100_000, description="How many to record.")
    interval: float = Field(0.25, ge=1e-3, le=100, description="Time between snapshots, in D/U.")
    settle: float = Field(50, ge=0, le=10_000, description="Time before the recording begins, in D/U.")
    planes: int = Field(8, ge=1, le=10_000, description="Planes along the span in each snapshot of a 3D flow.")
    dimensions: int | None = Field(
        None, ge=2, le=3, description="2 or 3. By default 3 where Re on the bodies' width is over 160."
    )
    resolution: int | None = Field(None, ge=1, le=10_000, description="Cells in D. By default, what the flow needs.")
    seed: int = Field(0, ge=0, lt=2**63, description="Of the disturbance that starts the wake.")
    device: str = Field("auto", description="auto (the GPU if there is one), cpu, cuda or cuda:N.")

    @field_validator("interval", "settle", mode="before")
    @classmethod
    def _as_typed(cls, value: Any) -> Any:
        return units.number(value) if isinstance(value, str) else value
