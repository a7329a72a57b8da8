import json
import logging

import numpy as np
import pytest
import torch

import lumipiv
from lumipiv.courses.likeness import camera_like
from lumipiv.learning.fill_exercises import FillLesson, Scene, exercises
from lumipiv.learning.fill_network import FillNetwork
from lumipiv.learning.model import read_model
from lumipiv.learning.tensors import on_device
from lumipiv.planar.field import Status
from lumipiv.rig import read_rig

# The stream runs up the image, so every turn between the frames is tried.
RIG = {
    "camera": {"columns": 192, "rows": 288},
    "stream": {"reynolds": 100, "direction": "up", "speed": "4 px/frame"},
    "body": [{"column": 95.5, "row": 230, "side": "48 px"}],
    "shadow": [{"column": [0, 130, 130, 0], "row": [195, 195, 265, 265]}],
}
QUICK = {"snapshots": 30, "settle": 25, "steps": 10, "batch": 4}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("train")
    summary = lumipiv.train(RIG, output=folder / "model", **QUICK)
    flow = max((folder / "lumipiv-cache").glob("flow-*.nc"), key=lambda file: file.stat().st_size)
    return folder, summary, lumipiv.synthesize(flow, rig=RIG, first=29)


def measure(frames, folder, **options):
    return lumipiv.measure(tuple(frames.reshape(2, *frames.shape[-2:])), model=folder / "model", **options)


def test_a_rigs_model_fills_its_shadow_and_masks_its_body(trained):
    folder, summary, truth = trained
    result = measure(truth.frames.values, folder, hidden=read_rig(RIG).shadow())
    assert (result.status.values[truth.hidden.values > 0] == Status.INFERRED).mean() > 0.95
    assert (result.status.values[np.isnan(truth.u.values)] == Status.MASKED).mean() > 0.95
    assert np.hypot(result.u - truth.u, result.v - truth.v).where(truth.hidden > 0).mean() < 0.1 * 4
    assert summary["errors"]["this model"]["hidden"] < 0.15
    assert "data:image/png" in (folder / "model.html").read_text()


def test_a_region_is_filled_as_that_part_of_the_whole(trained):
    folder, _, truth = trained
    result = measure(truth.frames.values, folder, region="row=96:288")
    miss = np.hypot(result.u - truth.u, result.v - truth.v)
    assert miss.where(result.status == Status.INFERRED).mean() < 0.1 * 4


def test_another_rig_is_refused(trained):
    folder, _, truth = trained
    with pytest.raises(
        lumipiv.LumipivError, match=r"another rig: its frames are 192 x 288 px, and these are 192 x 200"
    ):
        measure(truth.frames.values[..., :200, :], folder)
    circle = read_rig(RIG | {"body": [{"column": 95.5, "row": 230, "diameter": "44 px"}]}).mask()
    with pytest.raises(lumipiv.LumipivError, match="another rig: the mask covers only"):
        measure(truth.frames.values, folder, mask=circle)
    with pytest.raises(lumipiv.LumipivError, match="another rig: fluid is seen to move where that rig has a body"):
        measure(lumipiv.synthesize("uniform", columns=192, rows=288).frames.values, folder)


def test_another_flow_in_the_same_rig_is_left_to_the_general_model(trained):
    frames = lumipiv.synthesize("vortices", rig=RIG).frames.values.reshape(2, 288, 192)
    mask = read_rig(RIG).mask()
    assert measure(frames, trained[0], mask=mask).u.equals(lumipiv.measure(tuple(frames), mask=mask, model="general").u)


def test_each_step_is_cached_and_nothing_is_replaced_unasked(trained, command, tmp_path, caplog):
    folder = trained[0]
    tables = [(f"[{name}]", RIG[name]) for name in ("camera", "stream")]
    tables += [(f"[[{name}]]", RIG[name][0]) for name in ("body", "shadow")]
    lines = [line for head, table in tables for line in [head, *(f"{k} = {json.dumps(v)}" for k, v in table.items())]]
    (tmp_path / "rig.toml").write_text("\n".join(lines))
    words = "train", "rig.toml", "--cache", folder / "lumipiv-cache", *(f"--{k}={v}" for k, v in QUICK.items())
    for taken in folder / "model", "rig.toml":
        refused = command(*words, "-o", taken)
        assert refused.code == 1 and ("already exists" in refused.err or "never replaced" in refused.err)
    with caplog.at_level(logging.INFO):
        notices = json.loads(command(*words, "-o", "again", "--json").out)["notices"]
    assert sum("simulated already" in notice for notice in notices) == 3
    assert any("10 steps are trained already" in notice for notice in notices)
    assert read_model(tmp_path / "again").sha256 == read_model(folder / "model").sha256


@pytest.mark.parametrize(("diameter", "density"), [(2.2, 0.03), (4.5, 0.008)])
def test_the_camera_is_matched_to_a_frame(diameter, density):
    frame = lumipiv.synthesize("uniform", rig=RIG, diameter=diameter, density=density).frames.values.reshape(
        2, 288, 192
    )
    found = camera_like(frame[0], read_rig(RIG))
    assert found["diameter"] == pytest.approx(diameter, rel=0.25)
    assert found["density"] == pytest.approx(density, rel=0.5)


@pytest.mark.parametrize(
    ("rig", "options", "cause"),
    [
        (RIG, {"like": np.random.default_rng(0).normal(size=(99, 99))}, "no particles stand out"),
        (RIG, {"like": np.eye(3)}, "no particles stand out"),
        (RIG, {"recipe": "paper"}, "the kind is fill"),
        (RIG, {"stepz": 3}, "Did you mean 'steps'"),
        (RIG | {"shadow": [{"column": 95, "row": 140, "side": "280 px"}]}, {}, "cover over 90%"),
    ],
)
def test_bad_input_is_refused_before_any_work(tmp_path, rig, options, cause):
    with pytest.raises(lumipiv.LumipivError, match=cause):
        lumipiv.train(rig, output=tmp_path / "model", **options)
    assert not list(tmp_path.iterdir())


def test_an_exercise_with_nothing_measured_teaches_nothing():
    scene = Scene(
        np.ones((2, 30, 30)), np.zeros((30, 30), bool), None, 1, 0, 0.01, np.ones((3, 30, 30)), np.ones((30, 30))
    )
    examples = on_device(exercises(lambda rng: scene, [np.random.default_rng(0)]), torch.device("cpu"))
    network = FillNetwork()
    loss = FillLesson.loss(network, examples).sum()
    loss.backward()
    assert loss < 0.01 and not any(weights.grad.any() for weights in network.parameters())
