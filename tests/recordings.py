"""Generated recordings for tests, and ways to save and judge them."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from lumipiv.imaging import camera, flows
from lumipiv.planar.field import Status

SHAPE = (96, 128)
LABORATORY = Path(__file__).parents[2] / "shared" / "data" / "planar"
needs_laboratory = pytest.mark.skipif(not LABORATORY.is_dir(), reason=f"the laboratory images are not at {LABORATORY}")
STEADY_SHEET = camera.Camera(crossing=0.0)


def drift(count=2, right=2.0, down=0.0, shape=SHAPE, seed=0):
    """Evenly spaced frames of a uniform flow."""
    return camera.photograph(flows.uniform(shape, right, down), STEADY_SHEET, frames=count, seed=seed)


def at_times(times, right=1.5, shape=SHAPE, seed=0):
    """Frames of one uniform flow at these whole times."""
    return drift(max(times) + 1, right, shape=shape, seed=seed)[list(times)]


def bursts(pairs, right=2.0, shape=SHAPE):
    """Double pulses so far apart that no particle is seen in two pairs."""
    return np.concatenate([drift(2, right, shape=shape, seed=seed) for seed in range(pairs)])


def write(folder, names, frames):
    for name, frame in zip(names, frames, strict=True):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() in (".tif", ".tiff"):
            tifffile.imwrite(path, frame)
        else:
            Image.fromarray(frame).save(path)
    return folder


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def ab_names(pairs, suffix=".png"):
    return [f"p{index}_{pulse}{suffix}" for index in range(pairs) for pulse in "ab"]


def indices(recording):
    return [(pair.first, pair.second) for pair in recording.pairs]


def assert_moves(result, u, v, within=0.05):
    """Every field is mostly measured, and has this median velocity."""
    assert ((result.status == Status.MEASURED).mean(["y", "x"]) > 0.7).all()
    np.testing.assert_allclose(result.u.median(["y", "x"]), u, atol=within)
    np.testing.assert_allclose(result.v.median(["y", "x"]), v, atol=within)


def write_long_recording(folder, pairs=240):
    """Several seconds of work on `best`. Pair n moves 1 + n % 3 px."""
    three = [np.tile(drift(right=right), (1, 5, 5)) for right in (1, 2, 3)]
    return write(folder, ab_names(pairs, ".tif"), [frame for number in range(pairs) for frame in three[number % 3]])
