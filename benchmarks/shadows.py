"""The general model's error in shadows, on flows that it has not seen, and what filling adds to the time."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from skimage.restoration import inpaint_biharmonic

import lumipiv
from lumipiv.courses.cache import CachedFlows
from lumipiv.imaging import flows
from lumipiv.imaging.camera import photograph
from lumipiv.rig import read_rig
from lumipiv.simulation_options import SimulationOptions

EXAMPLES, CACHE, PAIRS = Path(__file__).parents[1] / "examples", Path("lumipiv-cache"), 24
SHADOWED = read_rig(EXAMPLES / "shadowed-square.toml")
ROW, COLUMN = np.indices(SHADOWED.shape)
REGIONS = {"below the body": SHADOWED.shadow() & (COLUMN < 250), "across the wake": SHADOWED.shadow() & (COLUMN > 250)}


def scenes(seed: int) -> Iterator[tuple[str, object, np.ndarray, dict[str, np.ndarray]]]:
    for name in "square-300", "staggered-300", "circle-100":
        rig, cached = read_rig(EXAMPLES / f"{name}.toml"), CachedFlows(CACHE)
        cached.simulate([(rig, SimulationOptions())])
        truth = lumipiv.synthesize(cached.files[0], count=PAIRS, shuffle=True, shadow="none", step=6, seed=seed)
        yield name, truth, rig.mask(), {"its own": rig.shadow()} if name.startswith("stag") else REGIONS
    for name in "vortices", "eddies":
        truth = lumipiv.synthesize(name, count=PAIRS, columns=560, rows=480, step=6, seed=seed)
        yield name, truth, np.zeros(SHADOWED.shape, bool), {"40 px strip": abs(COLUMN - 279.5) < 20}


def errors(seed: int) -> None:
    print("| flow | shadow | general | biharmonic | ratio | within 2 std | whole-field L2 |\n" + "|---" * 7 + "|")
    for name, truth, mask, regions in scenes(seed):
        for region, hidden in regions.items():
            frames = np.where(hidden, 0, truth.frames.values)
            result = lumipiv.measure(frames, mask=mask, hidden=hidden & ~mask, model="general", background=False)
            found, exact, std = (
                np.stack([one[f"u{end}"], one[f"v{end}"]], -1)
                for one, end in [(result, ""), (truth, ""), (result, "_std")]
            )
            holes = result.status.values == 2
            smooth = np.array(
                [
                    inpaint_biharmonic(np.nan_to_num(one), hole, channel_axis=-1)
                    for one, hole in zip(found, holes, strict=True)
                ]
            )
            ours, theirs = (np.sqrt(2 * np.nanmean((one - exact)[holes] ** 2)) / 6 for one in (found, smooth))
            within = np.mean(abs(found - exact)[holes] < 2 * std[holes])
            whole = np.sqrt(np.nanmean((found - exact) ** 2) / np.nanmean(exact**2))
            print(
                f"| {name} | {region} | {ours:.3f} | {theirs:.3f} | {ours / theirs:.2f} | {within:.0%} | {whole:.1%} |"
            )


def times(seed: int) -> None:
    print("\n| size | shadow | measured | and filled | added |\n" + "|---" * 5 + "|")
    for rows, columns in (480, 560), (1024, 1024), (2048, 2048):
        flow = flows.eddies((rows, columns), np.random.default_rng(seed), 1.5, 30) + flows.uniform(
            (rows, columns), 4, 0
        )
        across = np.indices((rows, columns))[1] / columns
        for region, hidden in {"one strip": abs(across - 0.6) < 0.09, "three": abs(across * 3 % 1 - 0.5) < 0.1}.items():
            frames, taken = tuple(photograph(flow, seed=seed, lighting=~hidden)), {None: [], "general": []}
            for _ in range(5):  # in runs, so that each pays for the threads that it leaves awake
                for model, seconds in taken.items():
                    for _ in range(5):
                        start = time.perf_counter()
                        lumipiv.measure(frames, hidden=hidden, model=model, device="cpu")
                        seconds.append(time.perf_counter() - start)
            bare, filled = (1e3 * np.median(seconds) for seconds in taken.values())
            print(f"| {columns} x {rows} | {region} | {bare:.3g} ms | {filled:.3g} ms | {filled / bare - 1:.0%} |")


def run(seed: int) -> None:
    errors(seed)
    times(seed)
