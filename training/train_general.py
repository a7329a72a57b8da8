"""Trains the general model that ships with lumipiv. Simulations and checkpoints are kept in FOLDER, so it resumes.

python training/train_general.py FOLDER
"""

import argparse
import json
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import xarray as xr
from free_flows import between, free_flow, stirred
from wakes import SPATIAL, simulate_all

from lumipiv.io.output import drafting
from lumipiv.kernels.devices import choose_device
from lumipiv.learning.fill_exercises import FillLesson, Scene
from lumipiv.learning.fill_network import FillNetwork
from lumipiv.learning.loop import Checkpoint, Schedule, fit, record_of
from lumipiv.learning.model import GENERAL_FILE, Model, prefixed
from lumipiv.learning.tensors import torch_device
from lumipiv.rig import read_rig

ROUNDS = (24_000, 2e-3), (12_000, 1e-3)  # steps and rate. Each starts from the best weights of the last
SHARES = {"spatial": 0.4, "planar": 0.18, "stirred": 0.2, "free": 0.22}


class Flow(NamedTuple):
    velocity: np.ndarray
    solid: np.ndarray
    body: tuple[float, float] | None


def planes_of(file: Path) -> list[Flow]:
    """In order of time, and in image axes."""
    with xr.open_dataset(file, engine="h5netcdf") as data:
        rig = read_rig(json.loads(data.attrs["rig"]))
        velocity = np.stack([data.u.values, -data.v.values], axis=2)[..., ::-1, :].astype(np.float16)
        x, y = data.x.values, data.y.values[::-1]
    columns, rows = (np.rint(part).astype(int) for part in rig.to_image(*np.meshgrid(x, y)))
    solid = rig.mask()[rows.clip(0, rig.shape[0] - 1), columns.clip(0, rig.shape[1] - 1)]
    body = float(abs(x).argmin()), float(abs(y).argmin())
    return [Flow(plane, solid, body) for plane in velocity.reshape(-1, *velocity.shape[2:])]


def gather(files: list[Path]) -> tuple[dict[str, list[Flow]], dict[str, list[Flow]]]:
    """To train on, and to hold out: the last times of the 3D runs, and some whole 2D ones."""
    rng, runs = np.random.default_rng(0), list(map(planes_of, files))
    spatial, planar = runs[:SPATIAL], runs[SPATIAL:]
    pools = (
        {"spatial": [one for run in spatial for one in run[:-48]], "planar": [*chain(*planar[3:])]},
        {"spatial": [one for run in spatial for one in run[-24:]], "planar": [*chain(*planar[:3])]},
    )
    for pool, count in zip(pools, (3000, 100), strict=True):
        wakes = pool["spatial"] + pool["planar"]
        pool["stirred"] = [
            one._replace(velocity=(stirred(rng, one.velocity.astype(float)) * ~one.solid).astype(np.float16))
            for one in (wakes[index] for index in rng.integers(len(wakes), size=count))
        ]
        free = (free_flow(rng) for _ in range(count))
        pool["free"] = [Flow(velocity.astype(np.float32), solid, None) for velocity, solid in free]
    return pools


def draw(pool: dict[str, list[Flow]], rng: np.random.Generator) -> Scene:
    flows = pool[rng.choice(list(SHARES), p=list(SHARES.values()))]
    flow = flows[rng.integers(len(flows))]
    zoom = between(rng, 0.4, 4) if flow.body and rng.random() < 0.4 else between(rng, 0.75, 1.4)
    turn = rng.normal(0, 0.04) if rng.random() < 0.6 else rng.uniform(-0.85, 0.85)  # the filler turns by quarters
    return Scene(*flow, zoom, turn, noise=between(rng, 0.001, 0.04 if rng.random() < 0.3 else 0.012))


def keep(file: Path, state: Checkpoint) -> None:
    with drafting(file, overwrite=True) as draft:
        draft.write_bytes(state.to_bytes())
    print(state.history[-1], flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--output", type=Path, default=GENERAL_FILE)
    given = parser.parse_args()
    draws = [partial(draw, pool) for pool in gather(simulate_all(given.folder))]
    torch.manual_seed(0)
    network, rounds = FillNetwork(), []
    for seed, (steps, rate) in enumerate(ROUNDS):
        schedule = Schedule(steps, 12, rate, check_every=1000, weight_decay=0.03, clip=0.5, orthogonal=True)
        kept = given.folder / f"checkpoint-{steps}"
        resume = Checkpoint.from_bytes(kept.read_bytes()) if kept.exists() else None
        device = torch_device(choose_device())
        state = fit(network, FillLesson(seed, *draws), schedule, device, resume, partial(keep, kept))
        rounds.append(record_of(schedule, state))
    weights = {name: values.astype(np.float16) for name, values in state.best.items()}
    given.output.write_bytes(Model({"kind": "fill", "rounds": rounds}, prefixed("network", weights)).to_bytes())


if __name__ == "__main__":
    main()
