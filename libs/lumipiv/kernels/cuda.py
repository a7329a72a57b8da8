"""Compiles a kernel body for CUDA: a team is a block of threads, and its scratch space is shared memory."""

import threading
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numba import cuda

from lumipiv.kernels import team
from lumipiv.kernels.source import fingerprint, globals_used, is_ours, rebound
from lumipiv.kernels.team import Array, tiling

THREADS = 64

# Placeholders that each kernel's copy of `_run_tile` binds to its own.
body: Any = None
TILE = 0
SCRATCH = (0, 0)

# The coarse levels of a solve are small by design.
warnings.filterwarnings("ignore", "(?s).*Grid size .* will likely result in GPU under-utilization")


def device_count() -> int:
    return len(cuda.gpus) if cuda.is_available() else 0


def using(index: int) -> AbstractContextManager[object]:
    return cuda.gpus[index]


def upload(values: np.ndarray) -> Array:
    return cuda.to_device(values)


def view(tensor: Any) -> Array:
    return cuda.as_cuda_array(tensor)


def _lanes(count: int) -> range:
    return range(cuda.threadIdx.x, count, cuda.blockDim.x)


def _sync() -> None:
    cuda.syncthreads()


@cache
def _on_device(function: Any) -> Any:
    return cuda.jit(device=True)(_with_device_helpers({team.lanes: _lanes, team.sync: _sync}.get(function, function)))


def _with_device_helpers(function: Any) -> Any:
    return rebound(
        function, **{name: _on_device(used) for name, used in globals_used(function).items() if is_ours(used)}
    )


def _add_up(share: Any, shares: Array) -> Any:
    """The sum of a block's shares, in its first thread. Atomic additions would not give the same sum twice."""
    shares[cuda.threadIdx.x] = share
    cuda.syncthreads()
    total = np.float32(0)
    if cuda.threadIdx.x == 0:
        for thread in range(cuda.blockDim.x):
            total += shares[thread]
    return total


def _keep(share: Any, shares: Array, results: Array) -> None:
    if share is not None:  # settled when compiling, since it is an argument
        total = _add_up(share, shares)
        if cuda.threadIdx.x == 0:
            results[cuda.blockIdx.x] = total


def _run_tile(rows: int, columns: int, results: Array, arguments: tuple[Any, ...]) -> None:
    scratch = cuda.shared.array(SCRATCH, np.float32)
    shares = cuda.shared.array(THREADS, np.float32)
    tiles, width = tiling(columns, TILE)
    item = cuda.blockIdx.x
    left = item % tiles * width
    share = body(item // (rows * tiles), item // tiles % rows, left, min(width, columns - left), scratch, *arguments)
    _keep(share, shares, results)


def _add_results(results: Array, items: int, totals: Array, slot: int) -> None:
    shares = cuda.shared.array(THREADS, np.float32)
    plane, share = cuda.blockIdx.x, np.float32(0)
    for item in _lanes(items):
        share += results[plane * items + item]
    total = _add_up(share, shares)
    if cuda.threadIdx.x == 0:
        totals[plane, slot] += total


@cache
def adder() -> Any:
    return cuda.jit(_with_device_helpers(_add_results))


def compiled(function: Any, tile: int, scratch: tuple[int, int]) -> Any:
    plain = rebound(_run_tile, body=function, TILE=tile, SCRATCH=scratch)
    whole = _with_device_helpers(plain)
    whole.__qualname__ = f"{function.__name__}_{fingerprint(plain)}"  # as in `cpu.launcher`
    return cuda.jit(whole, cache=True)


@lru_cache(maxsize=256)
def _results(thread: int, context: int, bits: int) -> Array:
    """Room for each block's sum, kept because allocating waits for the GPU."""
    return cuda.device_array(2**bits, np.float32)


def launcher(function: Any, tile: int, scratch: tuple[int, int]) -> Callable[..., None]:
    run = compiled(function, tile, scratch)

    def launch(planes: int, rows: int, columns: int, totals: Array, slot: int, *arguments: Any) -> None:
        items = rows * tiling(columns, tile)[0]
        results = _results(threading.get_ident(), id(cuda.current_context()), (planes * items).bit_length())
        run[planes * items, THREADS](rows, columns, results, arguments)
        if totals is not None:
            adder()[planes, THREADS](results, items, totals, slot)

    return launch
