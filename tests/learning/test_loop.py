import dataclasses

import numpy as np
import pytest
import torch
from torch import nn

from lumipiv import LumipivError
from lumipiv.learning.loop import Checkpoint, Schedule, fit
from lumipiv.learning.tensors import weights_of

CPU = torch.device("cpu")
SCHEDULE = Schedule(steps=60, batch=4, rate=0.02, check_every=20, mixed=False)


class Doubling:
    """Learns y = 2x, and is checked against y = `held` x."""

    def __init__(self, held=2.0):
        self.held = held

    def examples(self, step, slots, gain=2.0):
        x = np.array([np.random.default_rng([step, slot]).normal(size=(2, 4, 4)) for slot in slots], np.float32)
        return {"x": x, "y": np.float32(gain) * x}

    def held_out(self):
        return [self.examples(10**6, range(8), self.held)]

    def loss(self, network, examples):
        return (network(examples["x"]) - examples["y"]).square().mean((1, 2, 3))


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(2, 6, 1), nn.Conv2d(6, 6, 3, padding=1), nn.Conv2d(6, 2, 1))


@pytest.mark.parametrize("orthogonal", [False, True])
def test_it_learns_and_a_resumed_run_ends_exactly_as_an_unbroken_one(orthogonal):
    schedule, kept = dataclasses.replace(SCHEDULE, orthogonal=orthogonal), []
    whole = fit(network(), Doubling(), schedule, CPU, checked=lambda state: kept.append(state.to_bytes()))
    assert [line["samples"] for line in whole.history] == [80, 160, 240]
    assert whole.history[-1]["held_out"] < 0.05
    resumed = fit(network(), Doubling(), schedule, CPU, Checkpoint.from_bytes(kept[0]))
    for name, values in whole.best.items():
        np.testing.assert_array_equal(resumed.best[name], values)


def test_it_stops_early_and_leaves_the_best_weights():
    schedule = dataclasses.replace(SCHEDULE, steps=1000, check_every=2, patience=3, anneal=False, rate=0.005)
    trained, states = network(), []
    state = fit(trained, Doubling(held=0.5), schedule, CPU, checked=states.append)
    best = np.argmin([line["held_out"] for line in state.history])
    assert state.is_final and 0 < best == len(state.history) - 4
    for name, values in weights_of(trained).items():
        np.testing.assert_array_equal(values, states[best].arrays[f"network/{name}"])


def test_a_loss_that_is_not_a_number_is_an_error_and_no_checkpoint():
    kept = []
    with pytest.raises(LumipivError, match="diverged"):
        fit(network(), Doubling(held=np.nan), SCHEDULE, CPU, checked=kept.append)
    assert not kept
