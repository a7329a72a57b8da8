"""Between arrays and torch: devices, precision and a network's weights."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import TypeVar

import numpy as np
import torch
from torch import nn

from lumipiv.errors import LumipivError
from lumipiv.learning.model import Arrays

Tensors = dict[str, torch.Tensor]
Network = TypeVar("Network", bound=nn.Module)


@cache
def torch_device(device: str) -> torch.device:
    """For a device from `choose_device`."""
    if device != "cpu" and not torch.cuda.is_available():
        logging.getLogger(__name__).warning("This build of torch has no CUDA, so it works on the CPU.")
        return torch.device("cpu")
    return torch.device(device)


def quickest_type(device: torch.device) -> torch.dtype:
    """bfloat16, where the hardware has it. It has float32's range, so a loss needs no scaling."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if is_native else torch.float32


def mixed_precision(device: torch.device, wanted: bool = True) -> AbstractContextManager[object]:
    is_mixed = wanted and quickest_type(device) == torch.bfloat16
    return torch.autocast(device.type, torch.bfloat16) if is_mixed else nullcontext()


@cache
def lone_threads(process: int) -> ThreadPoolExecutor:
    """Two threads, in each of which torch starts no more. A small network gains nothing from those, and beside a busy
    process they wait for each other. `process` is the caller's id, since threads do not outlive a fork."""
    usual, started = torch.get_num_threads(), threading.Barrier(2)

    def keep_alone(_: int) -> None:
        torch.get_num_threads()  # or torch's first use here would undo the next line
        torch.set_num_threads(1)
        started.wait()

    threads = ThreadPoolExecutor(2, "lumipiv-network")
    list(threads.map(keep_alone, range(2)))
    torch.set_num_threads(usual)  # the setting is each thread's own, but new threads take the latest
    return threads


def on_device(arrays: Arrays, device: torch.device) -> Tensors:
    return {name: torch.from_numpy(np.require(one, requirements=["C", "W"])).to(device) for name, one in arrays.items()}


def weights_of(network: nn.Module) -> Arrays:
    return {name: values.detach().cpu().numpy().copy() for name, values in network.state_dict().items()}


def with_weights(network: Network, weights: Arrays) -> Network:
    try:
        network.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    except RuntimeError:
        raise LumipivError("model: its weights do not fit its kind of network, so the file is damaged") from None
    return network
