"""How well the rig advice reads generated images, and where the error grows. Run: python benchmarks/advice.py"""

import itertools
from dataclasses import replace

import numpy as np

import lumipiv
from lumipiv.analysis.advice import Advice
from lumipiv.imaging import flows
from lumipiv.imaging.camera import Camera, photograph

SHAPE = (256, 256)
SWEEPS = {
    "density": (0.002, 0.005, 0.01, 0.015, 0.04, 0.08, 0.3),
    "diameter": (1, 1.3, 1.6, 2, 4.5, 6, 9),
    "gain": (3, 8, 20, 250, 400, 800, 1600),
    "read_noise": (0.03, 0.06, 0.1, 0.2),
    "step": (0.5, 1, 2, 3, 8, 10, 12, 16),
}


def error(step: float = 5.0, **optics: float) -> tuple[float, Advice]:
    """As a share of the step, in eddies of a fifth of it. Crossing the sheet grows with the delay too."""
    camera, errors = replace(Camera(crossing=0.01 * step), **optics), []
    if "read_noise" in optics:
        camera = replace(camera, ambient=0.6, bits=12)  # so that the noise is not clipped
    for seed in range(3):
        flow = flows.eddies(SHAPE, np.random.default_rng(seed), step / 5, 24) + flows.uniform(SHAPE, step, 0)
        pair = photograph(flow, camera, seed=seed)
        field = lumipiv.measure(pair)
        right, down = (flow[:, 1::4, 1::4] + flow[:, 2::4, 2::4])[:, ::-1] / 2
        errors.append(np.sqrt(np.nanmean((field.u.values - right) ** 2 + (field.v.values + down) ** 2)) / step)
    return float(np.mean(errors)), lumipiv.advise(pair, field)


def readings(noise: float, diameters: tuple[float, ...]) -> str:
    """The least and the most of each estimate over its truth, leaving out lower bounds and unknowns."""
    ratios: dict[str, list[float]] = {"seeding": [], "diameter": []}
    scenes = itertools.product(diameters, (0.002, 0.005, 0.015, 0.04, 0.08), ((8, 80), (12, 1000)))
    for seed, (diameter, density, (bits, gain)) in enumerate(scenes):
        camera = Camera(density, diameter, read_noise=noise, ambient=0.2, bits=bits, gain=gain)
        pair = photograph(flows.uniform(SHAPE, 9, 0), camera, seed=seed)
        advice = lumipiv.advise(pair)
        for name, truth in ("seeding", density), ("diameter", diameter):
            finding = getattr(advice, name)
            if finding.value and not finding.reading.startswith("over"):
                ratios[name].append(finding.value / truth)
    return ", ".join(
        f"{name} {min(found):.2f} to {max(found):.2f} in {len(found)} of {seed + 1}" if found else f"{name} unknown"
        for name, found in ratios.items()
    )


if __name__ == "__main__":
    usual = error()[0]
    print(f"The usual rig's error is {usual:.2%} of the step.")
    for name, values in SWEEPS.items():
        for value in values:
            share, advice = error(**{name: value})
            print(f"{name} {value}: {share / usual:.2f} times;", ", ".join(finding.reading for finding in advice))
    for noise, diameters in itertools.product((0.012, 0.05), ((1,), (1.5,), (2, 2.6, 4), (6, 9, 12))):
        print(f"noise {noise}, diameters {diameters}: {readings(noise, diameters)}")
