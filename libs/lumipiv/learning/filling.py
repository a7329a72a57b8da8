"""Fills what could not be measured in a field, at any size, speed and direction."""

import math
import os
import warnings
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from lumipiv.learning.fill_check import Predict, widening
from lumipiv.learning.fill_holes import by_depth, holes_in
from lumipiv.learning.fill_network import (
    FEWEST,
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
from lumipiv.learning.tensors import lone_threads, quickest_type, torch_device, with_weights
from lumipiv.planar.estimator import withdraw
from lumipiv.planar.field import Fields, Status

CONTEXT = 28  # vectors around a hole that the network is shown, at least
STRANGEST = 1.8  # rms departure from a rig's mean flow over its usual one, past which the flow is another
SMALL = 100_000  # vectors, below which one thread fills them as quickly as many


class Prior(NamedTuple):
    """What a rig's model knows of the place of each vector."""

    planes: np.ndarray  # (3, h, w): the mean flow and its rms fluctuation, for a stream of 1
    solid: np.ndarray  # (h, w)
    pooling: int  # vectors along a side of what the model takes as one


def fill(
    fields: Fields, index: int, model: Model, prior: Prior | None, drawn: np.ndarray | None, spacing: int, device: str
) -> bool:
    """Infers, in place, the hidden vectors of one of the fields. `drawn` and `spacing` are as for `holes_in`.

    Returns False if the flow is not the one that `prior` describes, so that the general model had to stand in.
    """
    status = fields.status[index]
    if prior is not None:
        withdraw(Fields(*(part[index, None] for part in vars(fields).values())), prior.solid[None], Status.MASKED)
    wanted, known, walled = holes_in(status, drawn, spacing)
    if not wanted.any() or np.count_nonzero(known) < FEWEST:
        return True
    solid = status == int(Status.MASKED)
    given = np.zeros((PLANES, *status.shape), np.float32)
    np.copyto(given[VELOCITY], fields.displacement[index], where=known)
    np.copyto(given[STD], (fields.std[index, 0] + fields.std[index, 1]) / 2, where=known)
    given[KNOWN], given[SOLID] = known, solid
    if not (is_familiar := prior is None or _add_prior(given, prior)):
        model, prior = read_model(GENERAL), None
    right, down = given[VELOCITY].sum((1, 2))
    quarters = round(math.atan2(down, right) / (math.pi / 2))  # that turn the flow to the right
    predict = partial(_predict, network_of(model, torch_device(device)), torch_device(device))
    upright = turned(given, quarters, VELOCITY, MEAN)
    doubted = (status == int(Status.MEASURED)) & ~known
    found = _infer(upright, np.rot90(wanted | doubted, quarters), prior.pooling if prior else 1, predict)
    found = turned(found, -quarters, VELOCITY)
    inferred = np.isfinite(found[0])
    std = found[[3, 2] if quarters % 2 else [2, 3]] * np.float32(model.card.get("widening", 1))
    if prior is None and walled.any():  # such as a cavity, whose fluid may do anything from resting to keeping pace
        speed = np.sqrt(np.square(given[VELOCITY]).sum() / known.sum())
        std = np.maximum(std, 0.6 * speed * walled * _ramp(known, 4))
    if doubted.any():  # the surer of the two is kept
        inferred &= ~doubted | (np.square(std).sum(0) < np.square(fields.std[index]).sum(0))
        fields.noise[index][:, inferred] = fields.resolution[index][inferred] = np.nan
    np.copyto(fields.displacement[index], found[:2], where=inferred)
    np.copyto(fields.std[index], std, where=inferred)
    status[inferred] = Status.INFERRED
    return is_familiar


def _infer(given: np.ndarray, wanted: np.ndarray, least: int, predict: Predict) -> np.ndarray:
    """The velocity and its deviation, (4, h, w), where they are wanted, and NaN elsewhere."""
    whole = np.full((4, *given.shape[1:]), np.nan, np.float32)
    for pooling, group in by_depth(wanted, (given[KNOWN] + given[SOLID])[0] == 0, least):
        box = _around(group, pooling)
        part = given[:, *box]
        reduced = _reduced(part, pooling)
        if np.count_nonzero(reduced[KNOWN]) < FEWEST:
            continue
        threads = lone_threads(os.getpid())
        if reduced[0].size < SMALL:
            coming, wider = threads.submit(predict, reduced[None]), threads.submit(widening, reduced, predict)
            (found,) = coming.result()
        else:
            wider = threads.submit(widening, reduced, predict)
            (found,) = predict(reduced[None])
        found[2:] *= wider.result()
        if pooling > least:
            small = _enlarged(_small_eddies(part, 4 * pooling), 4, found.shape[1:])
            found[2:] = np.hypot(found[2:], small * _ramp(reduced[KNOWN][0] > 0, 4))
        np.copyto(whole[:, *box], _enlarged(found, pooling, part.shape[1:]), where=group[box])
    return whole


def _small_eddies(given: np.ndarray, side: int) -> np.ndarray:
    """The rms within squares of that side, carried into the holes. The network hardly sees it in a reduced field."""
    planes = np.concatenate([given[VELOCITY], given[VELOCITY] ** 2, given[KNOWN]], dtype=float)
    means = functional.avg_pool2d(torch.from_numpy(planes)[None], side, ceil_mode=True)
    first, second = (means[:, :4] / means[:, 4:].clamp(min=1e-6)).split(2, 1)
    variance, known = (second - first**2).clamp(min=0), (means[:, 4:] > 0.5).double()
    usual = (variance * known).sum((2, 3), keepdim=True) / known.sum().clamp(min=1)
    return (usual + spread(variance - usual, known, levels=2)).clamp(min=0).sqrt()[0].float().numpy()


def _ramp(known: np.ndarray, length: int) -> np.ndarray:
    """Rises from 0 at what is known to 1 at that distance from it."""
    return np.minimum(ndimage.distance_transform_cdt(~known) / np.float32(length), 1, dtype=np.float32)


@torch.inference_mode()
def _predict(network: Any, device: torch.device, given: np.ndarray) -> np.ndarray:
    rows, columns = given.shape[2:]
    if rows % MULTIPLE or columns % MULTIPLE:
        given = np.pad(given, ((0, 0), (0, 0), (0, -rows % MULTIPLE), (0, -columns % MULTIPLE)), "edge")
        given[:, : MEAN.start, rows:] = given[:, : MEAN.start, :, columns:] = 0  # only the mean flow goes on
    with torch.jit.optimized_execution(False):  # or it would stop to compile for each shape
        velocity, std, _ = network(torch.from_numpy(given).to(device))
    return torch.cat([velocity, std], 1)[..., :rows, :columns].cpu().numpy()


@lru_cache(maxsize=8)
def network_of(model: Model, device: torch.device) -> Any:
    """Traced, so that a whole pass is free of Python's lock, and the check can run beside it."""
    with torch.random.fork_rng(devices=[]):  # the caller's random numbers are not ours to draw
        network = with_weights(FillNetwork(), model.part("network"))
    network.to(device, quickest_type(device), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    # What torch offers in its place needs a C++ compiler, or keeps the lock.
    with torch.no_grad(), warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        traced = torch.jit.trace(network, torch.ones(1, PLANES, 64, 64, device=device), check_trace=False)
        return torch.jit.freeze(traced)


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
