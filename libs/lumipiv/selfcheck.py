"""Runs each engine on a device and on the CPU, compares their results and times them. It needs no data."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from lumipiv.flow.case import Case
from lumipiv.flow.mesh import mesh_for
from lumipiv.flow.wake import Wake
from lumipiv.imaging import flows
from lumipiv.imaging.camera import Camera, photograph
from lumipiv.imaging.chance import keys_for
from lumipiv.imaging.film import Film
from lumipiv.kernels.devices import using
from lumipiv.kernels.workspace import Workspace
from lumipiv.planar.estimator import estimate, usable_device
from lumipiv.planar.field import Settings

PLANAR = {
    "fast": Settings(preset="fast"),
    "balanced": Settings(),
    "best": Settings(preset="best"),
    "correlation": Settings(method="correlation"),
}
PLANAR_TOLERANCE = 0.01  # px
FLOW_TIME, FLOW_TOLERANCE = 2, 1e-3  # D/U, and U
IMAGE_TOLERANCE = 1  # grey value
MOST_OUTLIERS = 0.005  # the share of values that may differ by more, as a vector at the edge of a shadow can


@dataclass(frozen=True)
class Check:
    """One piece of work. An engine joins the comparison by adding its own to `checks`."""

    name: str
    run: Callable[[str], np.ndarray]  # from a device to the values to compare, starting and ending in main memory
    items: int  # how many pairs or D/U one run makes
    tolerance: float


@dataclass(frozen=True)
class Comparison:
    name: str
    typical_difference: float
    outliers: float
    cpu_rate: float  # items a second
    device_rate: float
    agrees: bool


def _planar(frames: np.ndarray, mask: np.ndarray, settings: Settings, device: str) -> np.ndarray:
    fields = estimate(frames, settings, mask=mask, device=device)
    return np.concatenate([fields.displacement, fields.std], axis=1)


def _wake(resolution: int, device: str) -> np.ndarray:
    case = Case((np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2,), 300, (-1.5, 5.5, -3, 3))
    with using(device):
        wake = Wake(Workspace(device), case, mesh_for(case, resolution, 3))
        wake.start(0)
        wake.advance(0, FLOW_TIME)
        return wake.solver.velocity()


def _images(flow: np.ndarray, pairs: int, device: str) -> np.ndarray:
    film = Film((flow.shape[1], flow.shape[2]), Camera(), float(np.hypot(*flow).max()), exposure=0.3)
    field = np.zeros((pairs, 1, 3, *film.shape), np.float32)
    field[:, :, :2] = flow
    lamp = np.stack([np.ones(film.shape, np.float32), np.zeros(film.shape, np.float32)])
    with using(device):
        work = Workspace(device)
        keys = work.upload(keys_for(0, range(pairs)))
        spots = film.follow(work, work.upload(field), np.eye(2, 3), keys)
        return work.download(film.record(work, spots, lamp, keys)).astype(np.float32)


def checks(shape: tuple[int, int], pairs: int, device: str) -> Iterator[Check]:
    rows, columns = np.indices(shape)
    body = np.hypot(rows - shape[0] / 2, columns - shape[1] / 4) < min(shape) / 10
    flow = flows.eddies(shape, np.random.default_rng(0), 1.5, 40) + flows.uniform(shape, 5, -1)
    frames = np.array([photograph(flow, seed=seed, lighting=~body) for seed in range(pairs)])
    for name, settings in PLANAR.items():
        if usable_device(device, settings) != device:
            continue
        run = partial(_planar, frames, body[None, None], settings)
        yield Check(f"planar {name}, {shape[1]} x {shape[0]}", run, pairs, PLANAR_TOLERANCE)
    yield Check(f"synthetic images, {shape[1]} x {shape[0]}", partial(_images, flow, pairs), pairs, IMAGE_TOLERANCE)
    resolution = min(max(min(shape) // 100 * 2, 2), 32)  # the usual 20 beside a megapixel
    yield Check(f"3D wake, {resolution} cells a D", partial(_wake, resolution), FLOW_TIME, FLOW_TOLERANCE)


def _timed(check: Check, device: str) -> tuple[np.ndarray, float]:
    check.run(device)  # compiles
    start = time.perf_counter()
    values = check.run(device)
    return values, check.items / (time.perf_counter() - start)


def compare(check: Check, device: str) -> Comparison:
    (expected, cpu_rate), (found, device_rate) = _timed(check, "cpu"), _timed(check, device)
    compared = ~(np.isnan(expected) & np.isnan(found))
    differences = np.nan_to_num(abs(found - expected)[compared], nan=np.inf)
    outliers = float((differences > check.tolerance).mean())
    typical = float(np.median(differences))
    return Comparison(check.name, typical, outliers, cpu_rate, device_rate, outliers <= MOST_OUTLIERS)
