"""A small perceptron that is run at every tile. Two of them ship: one chooses the prior, one states the error."""

from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from lumipiv.kernels.kernel import kernel
from lumipiv.kernels.team import ZERO, Array, clamp, f32, inline, lanes, larger, rough_log2
from lumipiv.kernels.workspace import Workspace
from lumipiv.planar.features import CHANNELS, FEATURES

WEIGHTS = Path(__file__).with_name("weights.safetensors")
HIDDEN = 48
# Each layer is (outputs, inputs + 1), with the bias last. The first layer's bias is a row of "stages" instead.
PARTS = "stages", "first", "second", "last"
LEAST = f32(2.0**-22)  # added to each feature before its logarithm
LOWEST, HIGHEST = f32(-26), f32(9)
TILE, GROUP = 112, 8
LOWER, UPPER = GROUP, GROUP + HIDDEN  # where the hidden layers start in the scratch space

Weights = dict[str, np.ndarray]


@cache
def shipped() -> Weights:
    return load_file(WEIGHTS)


@inline
def _add_inputs(scratch: Array, target: int, outputs: int, weights: Array, first: int, width: int) -> None:
    """Adds the GROUP inputs at the top of `scratch` to a layer's rows."""
    for out in range(outputs):
        for i in lanes(width):
            total = scratch[target + out, i]
            for k in range(GROUP):
                total += weights[out, first + k] * scratch[k, i]
            scratch[target + out, i] = total


@inline
def _next_layer(scratch: Array, source: int, target: int, weights: Array, width: int) -> None:
    for out in range(weights.shape[0]):
        for i in lanes(width):
            scratch[target + out, i] = weights[out, HIDDEN]
    for first in range(0, HIDDEN, GROUP):
        for k in range(GROUP):
            for i in lanes(width):
                scratch[k, i] = larger(scratch[source + first + k, i], ZERO)
        _add_inputs(scratch, target, weights.shape[0], weights, first, width)


@kernel(tile=TILE, scratch=(UPPER + HIDDEN, TILE), weight=100)
def _perceive(
    n: int, row: int, left: int, width: int, scratch: Array,
    features: Array, stages: Array, first: Array, second: Array, last: Array, stage: int, result: Array,
) -> None:  # fmt: skip
    for out in range(HIDDEN):
        for i in lanes(width):
            scratch[LOWER + out, i] = stages[stage, out]
    for start in range(0, FEATURES, GROUP):
        for k in range(GROUP):
            window, channel = divmod(start + k, CHANNELS)
            for i in lanes(width):
                scratch[k, i] = rough_log2(features[window, n, channel, left + i] + LEAST)
        _add_inputs(scratch, LOWER, first.shape[0], first, start, width)
    _next_layer(scratch, LOWER, UPPER, second, width)
    _next_layer(scratch, UPPER, LOWER, last, width)
    for out in range(last.shape[0]):
        for i in lanes(width):
            result[n, out, left + i] = clamp(scratch[LOWER + out, i], LOWEST, HIGHEST)


def perceive(work: Workspace, weights: Weights, name: str, stage: int, features: Array) -> Array:
    """The outputs of the network `name`, (N, outputs, tile rows, tile columns). All are logarithms to base 2."""
    windows, pairs, channels, rows, columns = features.shape
    parts = [work.constant(weights[f"{name}.{part}"]) for part in PARTS]
    result = work.array(name, pairs, parts[-1].shape[0], rows, columns)
    flat = features.reshape(windows, pairs, channels, rows * columns)
    _perceive((pairs, 1, rows * columns), flat, *parts, stage, result.reshape(pairs, -1, rows * columns))
    return result
