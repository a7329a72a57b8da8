"""Fills what could not be measured in a field, and tests itself on what could."""

import logging
import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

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
    spread,
    turned,
)
from lumipiv.learning.model import GENERAL, Model, read_model
from lumipiv.learning.tensors import torch_device, with_weights
from lumipiv.planar.field import Fields, Status

CONTEXT = 36  # vectors around a hole that the network is shown
COLLAR = 5  # vectors around a hole that are hidden as well, to test the network
FORGIVEN = 1.3  # rms of the collar's errors over their stated deviations, which chance alone often reaches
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
    np.copyto(given[STD], fields.std[index].mean(0), where=known)
    given[KNOWN], given[SOLID] = known, solid
    if prior is not None and not _add_prior(given, prior):
        _say_once("A flow is unlike those that the model learned for its rig, so the general model fills it.")
        model, prior = read_model(GENERAL), None
    right, down = given[VELOCITY].sum((1, 2))
    quarters = round(math.atan2(down, right) / (math.pi / 2))  # that turn the flow to the right
    for pooling, group in _by_depth(holes, prior.pooling if prior else 1):
        box = _around(group, CONTEXT * pooling)
        if not known[box].any():  # cut off from all that was measured, by a mask
            continue
        place = torch_device(device)
        found = _infer(_network(model, place), torch.from_numpy(given[:, *box]).to(place), pooling, quarters)
        velocity, std = np.split(found.cpu().numpy(), 2)
        np.copyto(fields.displacement[index][:, *box], velocity, where=group[box])
        np.copyto(fields.std[index][:, *box], std * np.float32(model.card.get("widening", 1)), where=group[box])
        status[group] = Status.INFERRED


@lru_cache(maxsize=8)
def _network(model: Model, device: torch.device) -> FillNetwork:
    with torch.random.fork_rng(devices=[]):  # the caller's random numbers are not ours to draw
        network = with_weights(FillNetwork(), model.part("network"))
    return network.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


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
    depth = ndimage.distance_transform_cdt(holes, "taxicab")
    if depth.max() <= (DEEPEST + 4) * least:
        return [(least, holes)]
    labels, count = ndimage.label(holes)
    deepest = ndimage.maximum(depth, labels, np.arange(count + 1))
    poolings = least * 2 ** np.ceil(np.log2(np.maximum(deepest / ((DEEPEST + 4) * least), 1))).astype(int)
    return [(int(pooling), (poolings == pooling)[labels] & holes) for pooling in np.unique(poolings[1:])]


def _around(region: np.ndarray, margin: int) -> tuple[slice, slice]:
    rows, columns = (np.flatnonzero(region.any(axis)) for axis in (1, 0))
    return np.s_[
        max(rows[0] - margin, 0) : rows[-1] + margin + 1, max(columns[0] - margin, 0) : columns[-1] + margin + 1
    ]


@torch.inference_mode()
def _infer(network: FillNetwork, given: torch.Tensor, pooling: int, quarters: int) -> torch.Tensor:
    """The velocity and its deviation, (4, h, w), at every vector."""
    shape = given.shape[1:]
    given = turned(_reduced(given, pooling), quarters, (VELOCITY, MEAN))
    rows, columns = given.shape[1:]
    collar = _collar(given)
    tested = given.clone()
    tested[: KNOWN.stop] *= 1 - collar
    both = functional.pad(torch.stack([given, tested]), (0, -columns % MULTIPLE, 0, -rows % MULTIPLE))
    velocity, std = (part[..., :rows, :columns] for part in network(both)[:2])
    surprise = (velocity[1] - given[VELOCITY]).square() / (std[1].square() + given[STD].square())
    found = torch.cat([velocity[0], std[0] * _widening(surprise.mean(0, keepdim=True), collar)])
    found = turned(found, -quarters, (VELOCITY,))
    if quarters % 2:
        found = found[[0, 1, 3, 2]]
    if pooling > 1:
        found = functional.interpolate(found[None], scale_factor=pooling, mode="bilinear")[0]
    return found[:, : shape[0], : shape[1]]


def _reduced(given: torch.Tensor, pooling: int) -> torch.Tensor:
    if pooling == 1:
        return given
    means = functional.avg_pool2d(given, pooling, ceil_mode=True)
    share, known = means[KNOWN].clamp(min=1e-6), means[KNOWN] > 0.5
    means[: KNOWN.stop] *= known / share
    means[SOLID] = (means[SOLID] > 0.5) & ~known
    return means


def _collar(given: torch.Tensor) -> torch.Tensor:
    """The measured vectors beside holes, but not beside specks, whose collars could leave nothing to see."""
    holes, side = 1 - given[KNOWN] - given[SOLID], 2 * COLLAR + 1
    near = _box_sum(_box_sum(holes, 5).gt(24.5).float(), side + 4) > 0.5
    collar = given[KNOWN] * near
    return collar * (collar.sum() < 0.6 * given[KNOWN].sum())


def _box_sum(plane: torch.Tensor, side: int) -> torch.Tensor:
    sums = functional.pad(plane, (side // 2 + 1, side // 2) * 2).cumsum(-1)
    sums = (sums[..., side:] - sums[..., :-side]).cumsum(-2)
    return sums[..., side:, :] - sums[..., :-side, :]


def _widening(surprise: torch.Tensor, collar: torch.Tensor) -> torch.Tensor:
    """By how much the network was too sure of the collar, in the neighbourhood of each vector."""
    sums = functional.avg_pool2d(torch.cat([surprise * collar, collar])[None], MULTIPLE, ceil_mode=True)
    sums = functional.avg_pool2d(sums, 3, stride=1, padding=1)
    nearby = 1 + spread(sums[:, :1] / sums[:, 1:].clamp(min=1e-9) - 1, (sums[:, 1:] * 40).clamp(max=1), levels=2)
    factor = (nearby.clamp(min=0).sqrt() / FORGIVEN).clamp(min=1)
    return functional.interpolate(factor, collar.shape[1:], mode="bilinear")[0]
