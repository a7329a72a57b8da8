"""Synthetic pairs a second with their truth, beside synthpix in the same run."""

import contextlib
import io
import itertools
import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import xarray as xr

from lumipiv.imaging import flows
from lumipiv.options import check_as
from lumipiv.synthesis import Studio
from lumipiv.synthesis_options import SynthesisOptions

DENSITY, DIAMETER, FASTEST = 0.05, 2.6, 5.0
BATCHES = {256: 32, 1024: 4}
ROUNDS = 8
Maker = Callable[[], object]  # of the next batch


def ours(flow: object, side: int, seed: int) -> Maker:
    options = {"columns": side, "density": DENSITY, "diameter": DIAMETER, "step": FASTEST, "seed": seed}
    studio = Studio(flow, check_as(SynthesisOptions, options | {"device": "cpu"}))
    starts = itertools.count(0, BATCHES[side])
    return lambda: studio.samples(next(starts), BATCHES[side])


@contextlib.contextmanager
def theirs(flow: np.ndarray, seed: int) -> Iterator[Maker]:
    """With spots of the same σ, which is half of its diameter. It reads the field once."""
    # Its own logger would start another process.
    with mock.patch("goggles.get_logger", lambda name, **_: logging.getLogger(name)):
        import synthpix

    side = flow.shape[1]
    with tempfile.TemporaryDirectory() as folder:
        np.save(file := Path(folder, "flow_0.npy"), np.moveaxis(flow, 0, -1).astype(np.float32))
        config = {
            **{"seed": seed, "batch_size": BATCHES[side], "flow_fields_per_batch": 1, "batches_per_flow_batch": 10**6},
            **{"scheduler_class": ".npy", "file_list": [str(file)], "loop": True, "output_units": "pixels"},
            **{"image_shape": [side, side], "flow_field_size": [side + 16, side + 16], "img_offset": [8, 8]},
            **{"resolution": 1, "velocities_per_pixel": 1, "dt": 1, "seeding_density_range": [DENSITY, DENSITY]},
            **{"max_speed_x": FASTEST, "max_speed_y": FASTEST, "min_speed_x": -FASTEST, "min_speed_y": -FASTEST},
            **{"diameter_ranges": [[0.4 * DIAMETER, 0.6 * DIAMETER]], "intensity_ranges": [[80, 200]]},
            **{"rho_ranges": [[0, 0]], "diameter_var": 0, "intensity_var": 0, "rho_var": 0},
            **{"p_hide_img1": 0, "p_hide_img2": 0},
            **{"noise_uniform": 0, "noise_gaussian_mean": 5, "noise_gaussian_std": 2},
        }
        with contextlib.redirect_stdout(io.StringIO()):
            sampler = synthpix.make(config, use_grain_scheduler=False)

        def make() -> object:
            batch = next(sampler)
            return [part.block_until_ready() for part in (batch.images1, batch.images2, batch.flow_fields)]

        try:
            yield make
        finally:
            sampler.shutdown()


def run(seed: int) -> None:
    print("| size | one field | new eddies for each pair | synthpix, one field | gain | gain in processor time |")
    print("|---" * 6 + "|")
    for side, batch in BATCHES.items():
        flow = flows.eddies((side, side), np.random.default_rng(seed), 1, 60)
        flow *= FASTEST / np.hypot(*flow).max()
        places = {axis: (axis, np.arange(side), {"units": "px"}) for axis in "xy"}
        field = xr.Dataset({"u": (("y", "x"), flow[0, ::-1]), "v": (("y", "x"), -flow[1, ::-1])}, places)
        with theirs(flow, seed) as peer:
            makers = ours(field, side, seed), ours("eddies", side, seed), peer
            times = np.zeros((ROUNDS, len(makers), 2))
            for turn, (number, make) in itertools.product(range(ROUNDS), enumerate(makers)):
                start = np.array([time.perf_counter(), time.process_time()])
                make()
                times[turn, number] = [time.perf_counter(), time.process_time()] - start
        rates = batch / np.median(times[2:], axis=0)
        cells = [f"{rate:.0f}" for rate in rates[:, 0]] + [f"{gain:.1f}" for gain in rates[0] / rates[2]]
        print(f"| {side} x {side} | {' | '.join(cells)} |")
