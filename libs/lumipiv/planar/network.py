"""A small perceptron that is run at every tile. Two of them ship: one chooses the prior, one states the error."""

from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from lumipiv.kernels.kernel import kernel
from lumipiv.kernels.team import ZERO, Array, clamp, f32, inline, lanes, larger, rough_log2
from lumipiv.kernels.workspace import Workspace
from lumipiv.planar.features import FEATURES

WEIGHTS = Path(__file__).with_name("weights.safetensors")
HIDDEN = 32
# Each layer is (outputs, inputs + 1), with the bias last. The first layer's bias is a row of "stages" instead.
PARTS = "stages", "first", "second", "last"
LEAST = f32(2.0**-22)  # added to each feature before its logarithm
LOWEST, HIGHEST = f32(-26), f32(9)
TILE = 64

Weights = dict[str, np.ndarray]


@cache
def shipped() -> Weights:
    return load_file(WEIGHTS)


@inline
def _layer(scratch: Array, source: int, inputs: int, target: int, outputs: int, weights: Array, width: int) -> None:
    """Adds to rows of `scratch` from others, in blocks that fit in the registers."""
    for first in range(0, inputs, 8):
        for out in range(0, outputs, 2):
            for i in lanes(width):
                one, two = scratch[target + out, i], scratch[target + out + 1, i]
                for k in range(8):
                    one += weights[out, first + k] * scratch[source + first + k, i]
                    two += weights[out + 1, first + k] * scratch[source + first + k, i]
                scratch[target + out, i], scratch[target + out + 1, i] = one, two


@kernel(tile=TILE, scratch=(FEATURES + 2 * HIDDEN, TILE))
def _perceive(
    n: int, row: int, left: int, width: int, scratch: Array,
    features: Array, stages: Array, first: Array, second: Array, last: Array, stage: int, result: Array,
) -> None:  # fmt: skip
    lower, upper, outputs = FEATURES, FEATURES + HIDDEN, result.shape[1]
    windows, channels = features.shape[0], features.shape[2]
    for window in range(windows):
        for c in range(channels):
            for i in lanes(width):
                scratch[window * channels + c, i] = rough_log2(features[window, n, c, left + i] + LEAST)
    for out in range(HIDDEN):
        for i in lanes(width):
            scratch[lower + out, i], scratch[upper + out, i] = stages[stage, out], second[out, HIDDEN]
    _layer(scratch, 0, FEATURES, lower, HIDDEN, first, width)
    for out in range(HIDDEN):
        for i in lanes(width):
            scratch[lower + out, i] = larger(scratch[lower + out, i], ZERO)
    _layer(scratch, lower, HIDDEN, upper, HIDDEN, second, width)
    for out in range(HIDDEN):
        for i in lanes(width):
            scratch[upper + out, i] = larger(scratch[upper + out, i], ZERO)
    for out in range(outputs):
        for i in lanes(width):
            scratch[out, i] = last[out, HIDDEN]
    _layer(scratch, upper, HIDDEN, 0, outputs, last, width)
    for out in range(outputs):
        for i in lanes(width):
            result[n, out, left + i] = clamp(scratch[out, i], LOWEST, HIGHEST)


def perceive(work: Workspace, weights: Weights, name: str, stage: int, features: Array) -> Array:
    """The outputs of the network `name`, (N, outputs, tile rows, tile columns). All are logarithms to base 2."""
    windows, pairs, channels, rows, columns = features.shape
    parts = [work.upload(weights[f"{name}.{part}"]) for part in PARTS]
    result = work.array(name, pairs, parts[-1].shape[0], rows, columns)
    flat = features.reshape(windows, pairs, channels, rows * columns)
    _perceive((pairs, 1, rows * columns), flat, *parts, stage, result.reshape(pairs, -1, rows * columns))
    return result
