"""Time for one pair in memory, beside the peers in the same run."""

import time
from functools import partial

import numpy as np
import peers

import lumipiv
from lumipiv.imaging import flows
from lumipiv.imaging.camera import photograph

OPTIONS = {preset: {"preset": preset} for preset in ("fast", "balanced", "best")}
OPTIONS["correlation"] = {"method": "correlation", "windows": peers.OPENPIV_DEFAULTS["windows"]}


def measure(frames: np.ndarray, **options: object) -> object:
    return lumipiv.measure(tuple(frames), device="cpu", **options)


def run(seed: int) -> None:
    runs = {name: partial(measure, **options) for name, options in OPTIONS.items()} | peers.QUICK
    print(f"| size | {' | '.join(runs)} | fast's gain | balanced's gain |")
    print("|---" * (len(runs) + 3) + "|")
    for shape in (480, 640), (1024, 1024), (2048, 2048):
        frames = photograph(flows.eddies(shape, np.random.default_rng(seed), 1.5, 30, divergent=0.2), seed=seed)
        times: dict[str, list[float]] = {name: [] for name in runs}
        for _ in range(6):  # taking turns, so that none has the processor's caches to itself
            for name, estimate in runs.items():
                start = time.perf_counter()
                estimate(frames)
                times[name].append(time.perf_counter() - start)
        took = {name: np.median(seconds[1:]) for name, seconds in times.items()}
        quickest = min(took[peer] for peer in peers.QUICK)
        cells = [f"{1e3 * seconds:.3g} ms" if seconds < 1 else f"{seconds:.1f} s" for seconds in took.values()]
        gains = [f"{quickest / took[preset]:.1f}" for preset in ("fast", "balanced")]
        print(f"| {shape[1]} x {shape[0]} | {' | '.join(cells + gains)} |")
