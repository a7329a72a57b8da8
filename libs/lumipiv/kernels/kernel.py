"""Turns a body, written once, into something that is launched on whichever device holds its arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lumipiv.kernels.team import Array

Grid = tuple[int, int, int]  # planes, rows, columns


@dataclass(frozen=True)
class Kernel:
    """A body `(plane, row, left, width, scratch, *arguments)` that handles `width` columns from `left`."""

    body: Any
    tile: int  # the most columns that a team is given
    scratch: tuple[int, int]  # shape of the team's float32 working space
    weight: int  # the work for one column, where a small filter on a plane or two is 1

    def __call__(self, grid: Grid, *arguments: Any) -> None:
        """Runs the body over the grid. The first argument is an array, and decides the device."""
        self._launcher(arguments[0])(*grid, None, 0, *arguments)

    def sum(self, totals: Array, slot: int, grid: Grid, *arguments: Any) -> None:
        """Also adds what the body's threads return to `totals[plane, slot]`, always in the same order."""
        self._launcher(totals)(*grid, totals, slot, *arguments)

    def _launcher(self, array: Array) -> Callable[..., None]:
        return self._on_cpu if isinstance(array, np.ndarray) else self._on_cuda

    @cached_property
    def _on_cpu(self) -> Callable[..., None]:
        from lumipiv.kernels import cpu

        return cpu.launcher(self.body, self.tile, self.scratch, self.weight)

    @cached_property
    def _on_cuda(self) -> Callable[..., None]:
        from lumipiv.kernels import cuda

        return cuda.launcher(self.body, self.tile, self.scratch)


def kernel(
    *, tile: int = 1024, scratch: tuple[int, int] = (1, 1), weight: int = 1
) -> Callable[[Callable[..., Any]], Kernel]:
    return lambda body: Kernel(body, tile, scratch, weight)
