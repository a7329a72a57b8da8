"""The vocabulary of kernel bodies.

A body is run by a team for one tile of one row. On a GPU the team is a block of threads. On the CPU it is one thread,
whose loops over `lanes` are vectorised. These are the CPU's meanings; `cuda.py` swaps in its own.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba.extending import register_jitable

Array = Any  # numpy's on the CPU, numba's on a GPU
Real = Any  # float32
Function = TypeVar("Function", bound=Callable[..., Any])

# A bare 0.5 would promote a whole expression to float64.
f32 = np.float32
ZERO, HALF, ONE, TWO, NAN = f32(0), f32(0.5), f32(1), f32(2), f32(np.nan)

# Kernels may reorder arithmetic, but must still see and write NaN.
FASTMATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


def inline(function: Function) -> Function:
    """Marks a helper that kernel bodies call. It remains a plain Python function too."""
    return register_jitable(forceinline=True, fastmath=FASTMATH, error_model="numpy", _nrt=False)(function)


@inline
def lanes(count: int) -> range:
    """This thread's share of `range(count)`. A thread gets the same indices in every such loop."""
    return range(count)


@inline
def sync() -> None:
    """Waits for the team: needed before a thread reads what another lane wrote, or overwrites what it read."""


@inline
def clamp(value: Any, low: Any, high: Any) -> Any:
    value = value if value > low else low  # NaN becomes `low`
    return value if value < high else high


@inline
def larger(first: Any, second: Any) -> Any:
    """`max`, in the form that vectorises."""
    return first if first > second else second


@inline
def smaller(first: Any, second: Any) -> Any:
    return first if first < second else second


@inline
def sum_of_four(scratch: Array, row: int, group: int) -> Real:
    at = 4 * group
    return scratch[row, at] + scratch[row, at + 1] + scratch[row, at + 2] + scratch[row, at + 3]


@inline
def rough_log2(value: Real) -> Real:
    """Exact at powers of two and straight between them: a float's own bits, so it vectorises."""
    return f32(f32(value).view(np.int32)) * f32(2.0**-23) - f32(127)


@inline
def rough_exp2(power: Real) -> Real:
    """The inverse of `rough_log2`."""
    return np.int32((power + f32(127)) * f32(2.0**23)).view(np.float32)


@inline
def tiling(columns: int, most: int) -> tuple[int, int]:
    """How many tiles cover a row, and their width: about equal, in whole vectors."""
    tiles = (columns + most - 1) // most
    width = min(most, ((columns + tiles - 1) // tiles + 15) // 16 * 16)
    return (columns + width - 1) // width, width


def mix_rows(
    target: Array, to: tuple[int, int], source: Array, at: tuple[int, Any], stride: int, weights: tuple[Real, ...]
) -> None:
    """Writes four neighbouring values, each a weighted sum of four that lie `stride` apart.

    The CPU does this in vector registers (`memory.py`), which is four times quicker than gathering the sixteen.
    """
    for j in range(4):
        total = ZERO
        for k in range(4):
            total += weights[k] * source[at[0], at[1] + k * stride + j]
        target[to[0], to[1] + j] = total
