import numpy as np
import pytest
import torch
from perceptron import Perceptron, inputs_of
from safetensors.numpy import load_file
from scenes import random_scene
from train_planar import measure, train

from lumipiv.kernels.workspace import Workspace
from lumipiv.planar import network
from lumipiv.planar.features import CHANNELS, WINDOWS


def test_the_kernel_computes_what_was_trained():
    torch.manual_seed(0)
    model = Perceptron("twin", 3, [-3, -2, 0, 1])
    torch.nn.init.normal_(model.stages)
    features = np.exp(np.random.default_rng(0).normal(-3, 3, (WINDOWS, 1, CHANNELS, 9, 31))).astype(np.float32)
    found = network.perceive(Workspace("cpu"), model.weights(), "twin", 2, features)
    np.testing.assert_allclose(found.reshape(4, -1).T, model(inputs_of(features), 2).detach(), atol=1e-3)


@pytest.mark.parametrize("turn", range(4))
def test_a_turned_scene_keeps_its_truth(turn):
    scene = random_scene(11).turned(np.random.default_rng(turn))
    found = measure(scene, 0, "balanced", network.shipped(), lambda fit: None).displacement[0]
    assert np.nanmedian(abs(found - scene.truth)) < 0.1 * np.median(abs(scene.truth))


def test_training_lowers_the_error(tmp_path):
    scene = random_scene(11)

    def error_after(steps):
        train([scene], [], steps, tmp_path / "weights")
        found = measure(scene, 0, "balanced", load_file(tmp_path / "weights"), lambda fit: None).displacement[0]
        return np.nanmedian(abs(found - scene.truth))

    assert error_after(25) < 0.9 * error_after(1)
