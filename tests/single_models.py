"""A small rig with an exact wake in place of its simulation, and a model of its streaks."""

import json
from functools import cache

import numpy as np
import xarray as xr

from lumipiv.courses.course import course_for
from lumipiv.rig import read_rig
from lumipiv.synthesis import Studio
from lumipiv.training_options import TrainingOptions

STEP, PIXEL, DT = 6, 1e-4, 1e-3
RIG = {
    "camera": {"columns": 128, "rows": 96, "scale": "0.1 mm/px", "dt": "1 ms", "exposure": "1 ms"},
    "stream": {"speed": f"{STEP} px/frame", "reynolds": 100},
    "body": [{"column": 23.5, "row": 47.5, "side": "16 px"}],
    "shadow": [{"column": [14, 33, 33, 14], "row": [56, 56, 95, 95]}],
}


@cache
def wake(snapshots=40):
    """A wave that travels downstream, whose phase never repeats. Its mirror image is half a period later."""
    x, y = np.arange(-2, 8, 0.125), np.arange(-4, 4.1, 0.125)
    phase = 1.3 * x - 2.4 * np.arange(snapshots)[:, None, None, None]
    across, grown = y[:, None], np.clip(x / 2, 0, 1)
    u = 1 - 0.4 * grown * np.exp(-(across**2)) * (1 + across * np.cos(phase))
    v = 0.7 * grown * np.exp(-(across**2) / 6) * np.sin(phase)
    fields = {"u": (tuple("tzyx"), u), "v": (tuple("tzyx"), v)}
    return xr.Dataset(fields, {"x": x, "y": y}, {"rig": json.dumps(read_rig(RIG).record()), "reynolds": 100})


def course_of(rig=RIG, like=None, **options):
    own = read_rig(rig)

    def supply(run, options, rig=None, like=None):
        return Studio(wake(), options, rig=rig or own, like=like).samples

    return course_for(own, TrainingOptions(**{"kind": "single", "snapshots": 40} | options), like, supply)


def trained(course):
    return course.finish(course.train("cpu", None, lambda _: None), "cpu")


@cache
def streak_model():
    return trained(course_of(steps=200, batch=3))


def filmed(count=1, flow=None, **options):
    """Times that the model has not seen, in px a frame."""
    import lumipiv

    usual = {"frames": 1, "glare": 2, "uneven": 0.3, "seed": 77} | ({} if flow else {"first": 34})
    return lumipiv.synthesize(flow or wake(), count=count, **{"rig": RIG} | usual | options)
