"""The simulations that the general model learns from: the wakes of random bodies, alone and in groups.

None is a lone square or circle, so those stay a fair test of a body that the model has not seen.
"""

from pathlib import Path

import numpy as np

import lumipiv

PLANAR, SPATIAL = 44, 5  # runs in two dimensions, and in three
WIDTH = 80  # px across the first body, so that a cell is 4 px


def outline(rng: np.random.Generator, kind: int) -> np.ndarray:
    """Corners, (n, 2), of a body that is 1 across the stream."""
    if kind == 0:  # a rectangle, longer or shorter than a square
        corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * [rng.choice([0.55, 0.7, 1.4, 1.8]), 1]
    elif kind == 1:  # an ellipse
        corners = around(np.linspace(0, 2 * np.pi, 48, endpoint=False)) * [rng.choice([0.6, 0.75, 1.35, 1.7]), 1]
    elif kind == 2:  # half a disc, which may face either way
        corners = around(np.linspace(-0.55, 0.55, 24) * np.pi) * [rng.choice([-1.3, -1, 1, 1.3]), 1]
    else:
        sides = rng.choice([3, 4, 5, 6])
        corners = around((np.arange(sides) + rng.uniform(0, 1) + rng.uniform(-0.2, 0.2, sides)) * 2 * np.pi / sides)
    turn = rng.normal(0, 0.35) * (rng.random() < 0.5)
    corners = corners @ np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    return (corners - corners.mean(0)) / np.ptp(corners[:, 1])


def around(angles: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def random_rig(index: int) -> dict:
    rng, is_spatial = np.random.default_rng([5, index]), index < SPATIAL
    columns, rows, column = (9, 6.5, 1.75) if is_spatial else (13, 9, 3)
    bodies = [outline(rng, index % 4)]
    if not is_spatial and rng.random() < 0.3:
        angle = rng.uniform(-1.6, 1.6)
        bodies.append(outline(rng, rng.integers(4)) + rng.uniform(2.2, 3.2) * np.array([np.cos(angle), np.sin(angle)]))
    placed = [(body + np.array([column, rows / 2])) * WIDTH for body in bodies]
    reynolds = rng.uniform(240, 300) if is_spatial else np.exp(rng.uniform(np.log(65), np.log(300)))
    return {
        "camera": {"columns": int(columns * WIDTH), "rows": int(rows * WIDTH)},
        "stream": {"reynolds": round(reynolds)},
        "body": [{"column": body[:, 0].tolist(), "row": body[:, 1].tolist()} for body in placed],
    }


def simulate_all(folder: Path) -> list[Path]:
    """Those that are in the folder already are kept."""
    files = [folder / f"wake_{index:02}.nc" for index in range(SPATIAL + PLANAR)]
    for index, file in reversed(list(enumerate(files))):
        if not file.exists():
            plan = {"snapshots": 80, "interval": 0.7, "settle": 45} if index < SPATIAL else {"snapshots": 32}
            plan = {"interval": 0.9, "settle": 40, "dimensions": 3 if index < SPATIAL else 2} | plan
            lumipiv.simulate(random_rig(index), output=file, seed=index, **plan).close()
            print("simulated", file, flush=True)
    return files
