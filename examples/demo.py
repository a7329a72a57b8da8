"""Simulates the wake of a cylinder, films it with a shadow, measures it and fills the shadow. Writes into demo/."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import lumipiv
from lumipiv.rig import read_rig

DT, SCALE = "500us", "10px/mm"
RIG = {
    "camera": {"columns": 720, "rows": 480, "dt": DT, "scale": SCALE},
    "stream": {"speed": "1 m/s", "reynolds": 150},
    "body": [{"shape": "circle", "column": 130, "row": 230, "diameter": "8 mm"}],
}

folder = Path("demo")
lumipiv.simulate(RIG, settle=40, snapshots=6, interval=0.5, output=folder / "flow.nc", overwrite=True)
truth = lumipiv.synthesize(
    folder / "flow.nc", count=6, glare=1.5, uneven=0.4, dt=DT, scale=SCALE, output=folder / "images", overwrite=True
)

# The body is given as a mask. The shadow and the glare are found from the images, and the general model fills them.
options = {"dt": DT, "scale": SCALE, "mask": read_rig(RIG).mask(), "model": "general"}
result = lumipiv.measure(folder / "images", **options, output=folder / "run.nc", overwrite=True)
lumipiv.plot(result, ["speed", "vorticity", "uncertainty", "status"], output=folder / "run.png", overwrite=True)

measured, inferred = result.status == 1, result.status == 2
speed = np.hypot(result.u, result.v)
panels = {"Measured": speed.where(measured), "With the shadow filled": speed, "The truth": np.hypot(truth.u, truth.v)}
figure, axes = plt.subplots(1, 3, figsize=(13, 3.1), sharey=True, layout="constrained")
for place, (title, values) in zip(axes, panels.items(), strict=True):
    drawn = place.pcolormesh(1e3 * values.x, 1e3 * values.y, values[0], vmin=0, vmax=1.5)
    place.set(title=title, aspect=1, xlabel="x (mm)", facecolor="0.8")
axes[0].set_ylabel("y (mm)")
figure.colorbar(drawn, ax=axes, label="speed (m/s)", shrink=0.85)
figure.savefig(folder / "filled.png", dpi=110)

error = np.hypot(result.u - truth.u, result.v - truth.v)
print(f"Wrote {folder / 'run.nc'} and {folder / 'run.png'}. {folder / 'filled.png'} has the shadow beside the truth.")
print(
    f"The stream is {RIG['stream']['speed']}. The mean error is {float(error.where(measured).mean()):.4f} m/s where "
    f"measured, and {float(error.where(inferred).mean()):.4f} m/s in the shadow."
)
