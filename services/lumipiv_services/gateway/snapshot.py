"""Turns a stream's view into the few bytes from which the browser draws it."""

import json
import math

import numpy as np

from lumipiv.analysis.advice import assess
from lumipiv.analysis.derivatives import vorticity
from lumipiv.analysis.levels import ceiling
from lumipiv_services.gateway.board import View

MOST_PIXELS, MOST_VECTORS = 500_000, 32_000
SATURATED = 255  # the one grey level that is kept for clipped pixels


def snapshot(view: View) -> bytes:
    """A JSON header after its length, then u, v and vorticity as float32, and status and the first frame as bytes.

    Every array runs from the top row down, and places are columns and rows of the whole frame.
    """
    grid, frame = view.grid, view.frames[0]
    thinned = _thinning(frame.shape, MOST_PIXELS)
    image = _greys(np.ascontiguousarray(frame[thinned]))
    rows, columns = kept = _thinning(grid.shape, MOST_VECTORS)
    u, v, status = (grid.upright(view.field[name])[kept] for name in ("u", "v", "status"))
    x, y = grid.x[columns].astype(np.float32), grid.y[::-1][rows].astype(np.float32)
    settings, box = view.options.settings, view.options.box(grid.image)
    row, column = (
        span.start + settings.centres(span.stop - span.start)[axis][0] for span, axis in zip(box, kept, strict=True)
    )
    header = {
        "sequence": int(view.sequence),
        "failure": view.failure,
        "frame": {"rows": frame.shape[0], "columns": frame.shape[1]},
        "image": _lattice(image, thinned[0].start, thinned[1].start, (thinned[0].step, thinned[1].step)),
        "field": _lattice(u, row, column, (rows.step * settings.spacing, columns.step * settings.spacing)),
        "pixel": grid.attrs({}, {}, "")["pixel_size"],
        "lengthUnit": grid.length_unit,
        "speedUnit": grid.speed_unit,
    }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 4)  # the floats must be aligned
    floats = np.array([u, v, vorticity(u, v, x, y)], "<f4")
    return b"".join([len(text).to_bytes(4, "little"), text, floats.tobytes(), status.tobytes(), image.tobytes()])


def findings(view: View) -> bytes:
    """The advice on the rig, as JSON."""
    advice = assess(view.frames, view.field, view.grid, view.options)
    return json.dumps([{"name": name, **finding._asdict()} for name, finding in advice._asdict().items()]).encode()


def _thinning(shape: tuple[int, ...], most: int) -> tuple[slice, slice]:
    """Samples rather than averages: the cost is then the same for any frame, and particles keep their contrast."""
    stride = math.ceil(math.sqrt(shape[0] * shape[1] / most))
    rows, columns = (min(stride, size) for size in shape)
    return slice((rows - 1) // 2, None, rows), slice((columns - 1) // 2, None, columns)


def _lattice(values: np.ndarray, row: float, column: float, steps: tuple[int, int]) -> dict[str, float]:
    rows, columns = values.shape
    return {"rows": rows, "columns": columns, "row": row, "column": column, "down": steps[0], "across": steps[1]}


def _greys(image: np.ndarray) -> np.ndarray:
    """Stretched between the image's own dark and its bright particles, so that dim frames can be seen."""
    rows, columns = (np.linspace(0, size - 1, 96).astype(int) for size in image.shape)
    blocks = np.nan_to_num(image[rows][:, columns].astype(np.float32), posinf=0, neginf=0).reshape(6, 16, 6, 16)
    # Not the brightest blocks, which may hold glare.
    black, white = float(np.sort(blocks.min((1, 3)), None)[3]), float(np.sort(blocks.max((1, 3)), None)[-10])
    light = np.subtract(image, black, dtype=np.float32)
    light *= (SATURATED - 1) / (white - black or 1)
    if image.dtype.kind == "f":
        np.fmax(light, 0, out=light)  # NaN is black
    greys = light.clip(0, SATURATED - 1, out=light).astype(np.uint8)
    if (top := ceiling(image)) < np.inf:
        greys[image == image.dtype.type(top)] = SATURATED
    return greys
