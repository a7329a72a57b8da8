"""The planar engine's one entry: a batch of pairs in, their fields out."""

import logging
from functools import cache
from typing import Any

import numpy as np

from lumipiv.kernels.workspace import borrow
from lumipiv.planar import network
from lumipiv.planar.dense import PLANS, estimate_dense
from lumipiv.planar.field import Fields, Settings, Status


def estimate(
    frames: np.ndarray,
    settings: Settings,
    *,
    mask: np.ndarray | None = None,
    hidden: np.ndarray | None = None,
    background: np.ndarray | None = None,
    device: str = "cpu",
) -> Fields:
    """Measures each pair of `frames`, (N, 2, H, W) of uint8, uint16 or float32.

    `mask` and `hidden` are boolean, (N or 1, 2 or 1, H, W), and true where pixels must not be used. `background` is
    (2, H, W), and is taken off each pulse. A pair that cannot be matched has no measured vectors; it raises nothing.
    """
    excluded = mask if hidden is None else hidden if mask is None else mask | hidden
    with borrow(device, frames.shape) as work:
        arguments = work, _plain(frames), _plain(background, np.float32), _plain(excluded, bool)
        if settings.method == "dense":
            fields = estimate_dense(*arguments, PLANS[settings.preset], network.shipped())
        else:
            from lumipiv.planar.correlation import estimate_by_correlation

            fields = estimate_by_correlation(*arguments, settings)
    for region, status in (hidden, Status.HIDDEN), (mask, Status.MASKED):
        if region is not None:
            withdraw(fields, settings.touched_by(region), status)
    return fields


def usable_device(device: str, settings: Settings) -> str:
    """`device`, unless this method cannot run on it."""
    return "cpu" if settings.method == "correlation" and device != "cpu" and not _torch_sees_a_gpu() else device


@cache
def _torch_sees_a_gpu() -> bool:
    import torch

    if not torch.cuda.is_available():
        logging.getLogger(__name__).warning("This build of torch has no CUDA, so correlation runs on the CPU.")
    return torch.cuda.is_available()


def _plain(array: np.ndarray | None, dtype: Any = None) -> Any:
    """Each other memory layout, and a read-only array, would compile the kernels again."""
    return array if array is None else np.require(array, dtype, ["C", "W", "E"])


def withdraw(fields: Fields, where: np.ndarray, status: Status) -> None:
    np.copyto(fields.status, np.uint8(status), where=where)
    for values in fields.displacement, fields.std, fields.noise, fields.resolution[:, None]:
        np.copyto(values, np.nan, where=where[:, None])
