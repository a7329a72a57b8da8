"""The [camera] table: the view, its scale and its timing."""

from dataclasses import dataclass

from lumipiv import units
from lumipiv.errors import LumipivError
from lumipiv.io.images import check_size
from lumipiv.rig.tables import Table, pixels

KEYS = ("columns", "rows", "scale", "dt", "exposure")
FARTHEST = 1e6  # px, of any place or size
SMALLEST = 0.5  # px, of any size


@dataclass(frozen=True)
class Camera:
    shape: tuple[int, int]
    scale: float | None
    dt: float | None
    exposure: float | None

    def size(self, typed: str) -> float:
        """In px."""
        value, dimension = units.size(typed)
        if dimension == units.LENGTH:
            if self.scale is None:
                raise LumipivError(f'{typed} needs a scale under [camera], like scale = "20px/mm". Or give it in px')
            value /= self.scale
        if not SMALLEST <= value <= FARTHEST:
            raise LumipivError(f"{typed} is {value:.3g} px, and sizes must be from {SMALLEST} to {FARTHEST:.0f} px")
        return float(f"{value:.12g}")  # 3 mm at 0.0375 mm/px is 80 px, with no rounding error


def read_camera(table: Table) -> Camera:
    columns, rows = table.need("columns", _count, "640"), table.need("rows", _count, "480")
    check_size((rows, columns))
    dt, exposure = table.get("dt", units.seconds), table.get("exposure", units.seconds)
    if dt and exposure and exposure > dt * (1 + 1e-9):
        raise LumipivError("exposure is longer than dt. With a pulsed light, give the length of a pulse")
    return Camera((rows, columns), table.get("scale", units.metres_a_pixel), dt, exposure)


def _count(typed: str) -> int:
    value = pixels(typed)
    if value < 1 or not value.is_integer():
        raise LumipivError(f"it is a whole number of pixels above zero, unlike {typed}")
    return int(value)
