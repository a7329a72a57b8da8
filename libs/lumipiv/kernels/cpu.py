"""Compiles a kernel body into a threaded, vectorised loop that is cached on disk."""

import logging
import math
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.core import event

from lumipiv.kernels.memory import forward, on_stack
from lumipiv.kernels.source import fingerprint, rebound
from lumipiv.kernels.team import Array, inline, tiling
from lumipiv.kernels.threads import in_parallel, thread_pool

# Placeholders that each kernel's copy of the functions below binds to its own.
body: Any = None
run_chunk: Any = None
TILE = SCRATCH_SIZE = WEIGHT = 0
SCRATCH = (0, 0)

SMALLEST_CHUNK = 3000  # less work than this is done before another thread could be told of it
MOST_CHUNKS = 256

# numba's fallback thread pool aborts the process if two threads launch at once.
_launching = threading.Lock()


def _run_chunk(chunk: int, task: tuple[Any, ...]) -> None:
    chunks, rows, columns, shares, arguments = task
    arrays = forward((numba.carray(on_stack(SCRATCH_SIZE), SCRATCH), *arguments))
    first, last = len(shares) * chunk // chunks, len(shares) * (chunk + 1) // chunks
    tiles, width = tiling(columns, TILE)
    plane, row, left = first // (rows * tiles), first // tiles % rows, first % tiles * width
    for item in range(first, last):
        share = body(plane, row, left, min(width, columns - left), *arrays)
        shares[item] = 0 if share is None else share
        left += width
        if left >= columns:
            plane, row, left = (plane, row + 1, 0) if row + 1 < rows else (plane + 1, 0, 0)


def _run_grid(pool: int, planes: int, rows: int, columns: int, totals: Array, slot: int, *arguments: Any) -> None:
    items = rows * tiling(columns, TILE)[0]
    shares = np.empty(planes * items, np.float32)
    chunks = max(1, min(len(shares), planes * rows * columns * WEIGHT // SMALLEST_CHUNK, MOST_CHUNKS))
    in_parallel(pool, run_chunk, chunks, (chunks, rows, columns, shares, arguments))
    if totals is not None:
        for plane in range(planes):
            total = 0.0
            for item in range(plane * items, (plane + 1) * items):
                total += shares[item]
            totals[plane, slot] += total


@cache
def _say_compiling() -> None:
    logging.getLogger(__name__).warning("Compiling kernels for this machine. It takes a minute or two, and only once.")


class _CompileNotice(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__code__ is _run_grid.__code__:
            _say_compiling()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def launcher(function: Any, tile: int, scratch: tuple[int, int], weight: int) -> Callable[..., None]:
    one = rebound(_run_chunk, body=inline(function), TILE=tile, SCRATCH=scratch, SCRATCH_SIZE=math.prod(scratch))
    every = rebound(_run_grid, run_chunk=one, TILE=tile, WEIGHT=weight)
    # numba names its cache files after the function, and would not notice that the body has changed.
    name = f"{function.__name__}_{fingerprint(every)}"
    one.__qualname__ = f"{name}_chunk"
    options = {"error_model": "numpy", "no_cfunc_wrapper": True}
    every = rebound(every, run_chunk=numba.njit(one, no_cpython_wrapper=True, **options))
    every.__qualname__ = name
    compiled, pool = numba.njit(every, nogil=True, cache=True, **options), thread_pool().address

    def launch(*arguments: Any) -> None:
        with _launching:
            compiled(pool, *arguments)

    return launch
