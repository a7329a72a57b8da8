"""Films flow past a cylinder that casts a shadow, measures the recording, and draws the result. Writes into demo/."""

from pathlib import Path

import numpy as np
import tifffile

import lumipiv
from lumipiv.imaging import flows
from lumipiv.imaging.camera import photograph

SHAPE, COLUMN, ROW, RADIUS, SPEED = (480, 720), 170, 220, 45, 5.0
PAIRS = 6

folder = Path("demo")
(folder / "recording").mkdir(parents=True, exist_ok=True)
rows, columns = np.indices(SHAPE)
distance = np.hypot(columns - COLUMN, rows - ROW)
body = distance < RADIUS
shadow = (rows > ROW) & (abs(columns - COLUMN) < RADIUS + 0.08 * (rows - ROW))  # the light comes from above
glare = 1.5 * np.exp(-(((distance - RADIUS) / 3) ** 2)) * (rows < ROW - RADIUS / 2)


def street(pair: int) -> np.ndarray:
    """The stream, with a staggered row of vortices that drifts from pair to pair."""
    flow = flows.past_cylinder(SHAPE, COLUMN, ROW, RADIUS, SPEED)
    for number in range(5):
        side = (-1) ** number
        flow += flows.vortex(SHAPE, 290 + 105 * number + 12 * pair, ROW + 35 * side, 24 + 2 * number, 0.2 * side)
    return flow


for pair in range(PAIRS):
    frames = photograph(street(pair), seed=pair, lighting=~(body | shadow), glare=glare)
    for pulse, frame in zip("ab", frames, strict=True):
        tifffile.imwrite(folder / "recording" / f"run_{pair:03}_{pulse}.tif", frame)
tifffile.imwrite(folder / "body.tif", body.astype(np.uint8) * 255)

# The body is given as a mask. The shadow and the glare are found from the images.
result = lumipiv.measure(
    folder / "recording",
    dt="500us",
    scale="10px/mm",
    mask=folder / "body.tif",
    output=folder / "run.nc",
    overwrite=True,
)
lumipiv.plot(result, ["speed", "vorticity", "uncertainty", "status"], output=folder / "run.png", overwrite=True)

to_metres_a_second = 1e-4 / 500e-6
truth = street(0)[:, ::-1].reshape(2, SHAPE[0] // 4, 4, SHAPE[1] // 4, 4).mean((2, 4)) * to_metres_a_second
error = np.hypot(result.u[0] - truth[0], result.v[0] + truth[1])
print(f"Wrote {folder / 'run.nc'} and {folder / 'run.png'}.")
print(f"The stream is {SPEED * to_metres_a_second:.2f} m/s, and the mean error is {float(error.mean()):.4f} m/s.")
