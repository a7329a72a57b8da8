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
from numba.extending import register_jitable

from lumipiv.kernels.memory import forward, on_stack
from lumipiv.kernels.source import fingerprint, rebound
from lumipiv.kernels.team import FASTMATH, Array, inline, tiling

# Placeholders that each kernel's copy of the functions below binds to its own.
body: Any = None
run_tile: Any = None
TILE = SCRATCH_SIZE = 0
SCRATCH = (0, 0)

# numba's fallback thread pool aborts the process if two threads launch at once.
_launching = threading.Lock()


def _run_tile(item: int, rows: int, columns: int, arguments: tuple[Any, ...]) -> Any:
    scratch = numba.carray(on_stack(SCRATCH_SIZE), SCRATCH)
    tiles, width = tiling(columns, TILE)
    plane, row, left = item // (rows * tiles), item // tiles % rows, item % tiles * width
    share = body(plane, row, left, min(width, columns - left), *forward((scratch, *arguments)))
    return np.float32(0) if share is None else share


def _run_grid(planes: int, rows: int, columns: int, totals: Array, slot: int, *arguments: Any) -> None:
    items = rows * tiling(columns, TILE)[0]
    shares = np.empty(planes * items, np.float32)
    for item in numba.prange(planes * items):
        shares[item] = run_tile(np.int64(item), rows, columns, arguments)
    if totals is not None:
        for item in range(planes * items):
            totals[item // items, slot] += shares[item]


@cache
def _say_compiling() -> None:
    logging.getLogger(__name__).warning("Compiling kernels for this machine. It takes about a minute, and only once.")


class _CompileNotice(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__code__ is _run_grid.__code__:
            _say_compiling()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def launcher(function: Any, tile: int, scratch: tuple[int, int]) -> Callable[..., None]:
    one = rebound(_run_tile, body=inline(function), TILE=tile, SCRATCH=scratch, SCRATCH_SIZE=math.prod(scratch))
    every = rebound(_run_grid, run_tile=register_jitable(forceinline=True, error_model="numpy")(one), TILE=tile)
    # numba names its cache files after the function, and would not notice that the body has changed.
    every.__qualname__ = f"{function.__name__}_{fingerprint(every)}"
    compiled = numba.njit(every, parallel=True, nogil=True, cache=True, fastmath=FASTMATH, error_model="numpy")

    def launch(*arguments: Any) -> None:
        with _launching:
            compiled(*arguments)

    return launch
