"""What `measure` makes of images that a single-image model was, and was not, trained for.

python benchmarks/single_images.py MODEL [CACHE], for a model of square-300.toml or paper-camera.toml.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import lumipiv
from lumipiv.courses.cache import CachedFlows
from lumipiv.courses.single_views import usual_filming
from lumipiv.learning.model import Model, read_model
from lumipiv.rig import read_rig
from lumipiv.rig.reading import read_record
from lumipiv.simulation_options import SimulationOptions

EXAMPLES, IMAGES, FIRST = Path(__file__).parents[1] / "examples", 16, 425


def cases(model: Model, cache: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Images of the test times, with their truth in px a frame."""
    own, view = read_record(model.card["rig"]), model.card["view"]
    recipe = model.card["settings"].get("recipe", "paper" if model.kind == "paper" else "camera")
    flows, step = CachedFlows(cache), view["step"]
    rigs = [own, *(read_rig(EXAMPLES / f"{name}.toml") for name in ("circle-100", "staggered-300"))]
    flows.simulate([(rig, SimulationOptions()) for rig in rigs])
    usual = usual_filming(own, recipe) | {"step": step, "exposure": float(view["streaks"]), "spacing": 4, "seed": 99}

    def filmed(flow: Any = flows.files[0], **changes: Any) -> tuple[np.ndarray, np.ndarray]:
        times = {"rig": own.record()} if isinstance(flow, str) else {"first": FIRST, "shuffle": True}
        made = lumipiv.synthesize(flow, count=IMAGES, **usual | times | changes)
        images = made.frames.values.reshape(IMAGES, *made.frames.shape[-2:]).astype(np.float32)
        return images, np.stack([made.u, made.v], 1)

    def widened(values: np.ndarray, spacing: int) -> np.ndarray:
        """The other rigs' views are shorter, and what they lack is hidden."""
        lacking = view["columns"] // spacing - values.shape[-1]
        return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, lacking)], constant_values=np.nan)

    images, truth = filmed()
    yield "its own", images, truth
    rng = np.random.default_rng(0)
    for share in 0.1, 0.5:
        yield (
            f"added noise, {share:g} of the image's rms",
            images + rng.normal(0, share * images.std(), images.shape),
            truth,
        )
    yield "3 px to the side", np.roll(images, 3, 1), np.roll(truth, -1, 2) * 0.75 + truth * 0.25
    for factor in 0, 0.5, 0.75, 0.9, 1.1, 1.3, 2:
        yield f"{factor:g} of the speed", *filmed(step=factor * step)
    for name, file in zip(("a circle at Re 100", "two staggered squares"), flows.files[1:], strict=True):
        yield name, *map(widened, filmed(file), (1, 4))
    yield "vortices, with no wake", *filmed("vortices")
    yield "the stream reversed", images[..., ::-1], truth[..., ::-1] * [[[-1]], [[1]]]
    yield "noise alone", rng.normal(images.mean(), images.std(), images.shape), truth


def main(path: str, cache: str = "lumipiv-cache") -> None:
    model = read_model(path)
    print("| images | failed | L2 error of the rest | stated |\n|---|---|---|---|")
    for name, images, truth in cases(model, Path(cache)):
        try:
            series = lumipiv.measure(images, model=model, dt="1 s", scale="1 m/px")
        except lumipiv.LumipivError:
            print(f"| {name} | {IMAGES} | | |")
            continue
        errors = np.stack([series.u, series.v], 1) - truth
        known, stated = np.isfinite(errors), np.stack([series.u_std, series.v_std], 1)
        error, stated = (np.linalg.norm(one[known]) / np.linalg.norm(truth[known]) for one in (errors, stated))
        print(f"| {name} | {np.count_nonzero(series.failure != '')} | {error:.1%} | {stated:.1%} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
