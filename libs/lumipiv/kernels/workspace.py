"""Working arrays that are kept from call to call, since fresh memory costs more than most kernels do."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from lumipiv.kernels.devices import using
from lumipiv.kernels.team import Array

MOST_KEPT = 2**30  # bytes of main memory that stay claimed between calls


class Workspace:
    """Named arrays on one device. Each holds `fill` when first asked for, and afterwards as it was left."""

    def __init__(self, device: str) -> None:
        self.device = device
        self._arrays: dict[tuple[Any, ...], Array] = {}
        self._constants: dict[int, tuple[np.ndarray, Array]] = {}

    def array(self, name: str, *shape: int, fill: float = 0, dtype: Any = np.float32) -> Array:
        key = name, shape
        if key not in self._arrays:
            self._arrays[key] = self.upload(np.full(shape, fill, dtype))
        return self._arrays[key]

    def release(self, *arrays: Array) -> None:
        """Says that these are done with until the next call. Those large enough to matter give their memory back."""
        large = [id(array) for array in arrays if self.device == "cpu" and array.nbytes > MOST_KEPT // 16]
        if large:
            self._arrays = {key: array for key, array in self._arrays.items() if id(array) not in large}

    def constant(self, values: np.ndarray) -> Array:
        """An array that never changes and is given again and again, copied to a GPU only the first time."""
        if self.device == "cpu":
            return values
        if id(values) not in self._constants:
            self._constants[id(values)] = values, self.upload(values)  # holding it keeps its id its own
        return self._constants[id(values)][1]

    def upload(self, values: np.ndarray) -> Array:
        if self.device == "cpu":
            return values
        from lumipiv.kernels import cuda

        return cuda.upload(values)

    def download(self, array: Array) -> np.ndarray:
        """A copy that belongs to the caller."""
        return array.copy() if self.device == "cpu" else array.copy_to_host()

    def view(self, tensor: Any) -> Array:
        """The memory of a torch tensor on this device, as kernels take it."""
        if self.device == "cpu":
            return tensor.numpy()
        from lumipiv.kernels import cuda

        return cuda.view(tensor)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._arrays.values())


_idle: list[tuple[Hashable, Workspace]] = []  # at most one; list operations are atomic, so threads need no lock


@contextmanager
def borrow(device: str, job: Hashable) -> Iterator[Workspace]:
    """The workspace that the last such `job` left, or a new one."""
    work = Workspace(device)
    with suppress(IndexError):
        last_job, last = _idle.pop()
        work = last if last_job == (device, job) else work
        del last
    with using(device):
        yield work
    if device != "cpu" or work.nbytes <= MOST_KEPT:
        _idle[:] = [((device, job), work)]
