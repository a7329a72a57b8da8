"""Simulates the wake of a cylinder, films it with a shadow, measures the recording and draws it. Writes into demo/."""

from pathlib import Path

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

# The body is given as a mask. The shadow and the glare are found from the images.
result = lumipiv.measure(
    folder / "images", dt=DT, scale=SCALE, mask=read_rig(RIG).mask(), output=folder / "run.nc", overwrite=True
)
lumipiv.plot(result, ["speed", "vorticity", "uncertainty", "status"], output=folder / "run.png", overwrite=True)

error = np.hypot(result.u - truth.u, result.v - truth.v)
print(f"Wrote {folder / 'run.nc'} and {folder / 'run.png'}.")
print(f"The stream is {RIG['stream']['speed']}, and the mean error is {float(error.mean()):.4f} m/s.")
