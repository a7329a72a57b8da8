"""Fills what could not be measured in a field, at any size, speed and direction."""

import logging
import math
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from lumipiv.learning.fill_check import Predict, widening
from lumipiv.learning.fill_network import (
    DEEPEST,
    KNOWN,
    MEAN,
    MULTIPLE,
    PLANES,
    SOLID,
    STD,
    SWAY,
    VELOCITY,
    FillNetwork,
    turned,
)
from lumipiv.learning.model import GENERAL, Model, read_model
from lumipiv.learning.tensors import quickest_type, torch_device, with_weights
from lumipiv.planar.field import Fields, Status

CONTEXT = 28  # vectors around a hole that the network is shown, at least
STRANGEST = 1.8  # rms departure from a rig's mean flow over its usual one, past which the flow is another
FEWEST = 64  # measured vectors that anything is inferred from


class Prior(NamedTuple):
    """What a rig's model knows of the place of each vector."""

    planes: np.ndarray  # (3, h, w): the mean flow and its rms fluctuation, for a stream of 1
    solid: np.ndarray  # (h, w)
    pooling: int  # vectors along a side of what the model takes as one


def fill(fields: Fields, index: int, model: Model, prior: Prior | None, device: str) -> None:
    """Infers, in place, each hidden or failed vector of one of the fields."""
    status = fields.status[index]
    known = status == int(Status.MEASURED)
    if prior is not None:
        status[prior.solid & ~known] = Status.MASKED
    solid = status == int(Status.MASKED)
    holes = ~(known | solid)
    if not holes.any() or np.count_nonzero(known) < FEWEST:
        return
    given = np.zeros((PLANES, *status.shape), np.float32)
    np.copyto(given[VELOCITY], fields.displacement[index], where=known)
    np.copyto(given[STD], (fields.std[index, 0] + fields.std[index, 1]) / 2, where=known)
    given[KNOWN], given[SOLID] = known, solid
    if prior is not None and not _add_prior(given, prior):
        _say_once("A flow is unlike those that the model learned for its rig, so the general model fills it.")
        model, prior = read_model(GENERAL), None
    right, down = given[VELOCITY].sum((1, 2))
    quarters = round(math.atan2(down, right) / (math.pi / 2))  # that turn the flow to the right
    given = turned(given, quarters, VELOCITY, MEAN)
    groups = _by_depth(np.rot90(holes, quarters), prior.pooling if prior else 1)
    found = turned(_infer(given, groups, partial(_predict, model, torch_device(device))), -quarters, VELOCITY)
    inferred = np.isfinite(found[0])
    std = found[[3, 2] if quarters % 2 else [2, 3]] * np.float32(model.card.get("widening", 1))
    np.copyto(fields.displacement[index], found[:2], where=inferred)
    np.copyto(fields.std[index], std, where=inferred)
    status[inferred] = Status.INFERRED


def _infer(given: np.ndarray, groups: list[tuple[int, np.ndarray]], predict: Predict) -> np.ndarray:
    """The velocity and its deviation, (4, h, w), in the holes, and NaN elsewhere."""
    whole = np.full((4, *given.shape[1:]), np.nan, np.float32)
    for pooling, group in groups:
        box = _around(group, pooling)
        reduced = _reduced(given[:, *box], pooling)
        if np.count_nonzero(reduced[KNOWN]) >= FEWEST:  # or a mask cuts it off, or little is lit at this scale
            (found,) = predict(reduced[None])
            found[2:] *= widening(reduced, predict)
            np.copyto(whole[:, *box], _enlarged(found, pooling, group[box].shape), where=group[box])
    return whole


@torch.inference_mode()
def _predict(model: Model, device: torch.device, given: np.ndarray) -> np.ndarray:
    rows, columns = given.shape[2:]
    padded = functional.pad(torch.from_numpy(given).to(device), (0, -columns % MULTIPLE, 0, -rows % MULTIPLE))
    return torch.cat(_network(model, device)(padded)[:2], 1)[..., :rows, :columns].cpu().numpy()


@lru_cache(maxsize=8)
def _network(model: Model, device: torch.device) -> FillNetwork:
    with torch.random.fork_rng(devices=[]):  # the caller's random numbers are not ours to draw
        network = with_weights(FillNetwork(), model.part("network"))
    return network.to(device, quickest_type(device), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


@cache
def _say_once(text: str) -> None:
    logging.getLogger(__name__).warning(text)


def _add_prior(given: np.ndarray, prior: Prior) -> bool:
    """Scales the rig's mean flow to what was measured, unless that is some other flow."""
    known, mean, sway = given[KNOWN], prior.planes[:2], prior.planes[2:]
    weights = known / (sway**2 + 0.03**2)  # the steady parts tell the speed best
    speed = (weights * mean * given[VELOCITY]).sum() / max((weights * mean**2).sum(), 1e-9)
    departure = (weights * (given[VELOCITY] - speed * mean) ** 2).sum() / 2
    if speed <= 0 or departure > STRANGEST**2 * (speed**2 * known.sum() + (weights * given[STD] ** 2).sum()):
        return False
    given[MEAN], given[SWAY] = speed * mean, speed * sway
    return True


def _by_depth(holes: np.ndarray, least: int) -> list[tuple[int, np.ndarray]]:
    """The holes, grouped by how far the field must be reduced before the network can see across each."""
    stride, reach = 4 * least, DEEPEST // 4 + 1  # a coarse look is enough
    depth = ndimage.distance_transform_cdt(holes[::stride, ::stride], "chessboard")
    if depth.max() <= reach:
        return [(least, holes)]
    labels, count = ndimage.label(holes)
    deepest = np.full(count + 1, reach)
    np.maximum.at(deepest, labels[::stride, ::stride], depth)
    poolings = least * 2 ** np.ceil(np.log2(deepest / reach)).astype(int)
    return [(int(pooling), (poolings == pooling)[labels] & holes) for pooling in np.unique(poolings[1:])]


def _around(region: np.ndarray, pooling: int) -> tuple[slice, ...]:
    """The box about a region, with as much context as the network will take without more padding."""
    box, unit = [], MULTIPLE * pooling
    for axis, side in enumerate(region.shape):
        first, last = np.flatnonzero(region.any(1 - axis))[[0, -1]]
        first, stop = max(first - CONTEXT * pooling, 0), min(last + 1 + CONTEXT * pooling, side)
        size = min(math.ceil((stop - first) / unit) * unit, side)
        start = min(max((first + stop - size) // 2, 0), side - size)
        box.append(slice(start, start + size))
    return tuple(box)


def _reduced(given: np.ndarray, pooling: int) -> np.ndarray:
    if pooling == 1:
        return given
    means = functional.avg_pool2d(torch.from_numpy(given), pooling, ceil_mode=True).numpy()
    known = means[KNOWN] > 0.5
    means[: KNOWN.stop] = np.where(known, means[: KNOWN.stop] / np.maximum(means[KNOWN], 0.5), 0)
    means[SOLID] = (means[SOLID] > 0.5) & ~known
    return means


def _enlarged(found: np.ndarray, pooling: int, shape: tuple[int, ...]) -> np.ndarray:
    if pooling > 1:
        found = functional.interpolate(torch.from_numpy(found)[None], scale_factor=pooling, mode="bilinear")[0].numpy()
    return found[:, : shape[0], : shape[1]]
