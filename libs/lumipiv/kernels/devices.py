"""Chooses where kernels run."""

import ctypes
import logging
import re
import sys
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib.util import find_spec

from lumipiv.errors import LumipivError

NEEDS_EXTRA = "using a GPU needs lumipiv's cuda extra: in its checkout, run pip install '.[cuda]'"


@cache
def gpu_count() -> int:
    try:  # far quicker than importing numba's CUDA support to ask it
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    if find_spec("numba_cuda") is None:
        logging.getLogger(__name__).warning("There is an NVIDIA driver, but %s.", NEEDS_EXTRA)
        return 0
    from lumipiv.kernels import cuda

    return cuda.device_count()


def choose_device(name: str | None = None) -> str:
    """`"cpu"` or `"cuda:N"`. With no name, or `"auto"`, it is the first GPU if there is one."""
    wanted = (name or "auto").strip().lower()
    if wanted in ("auto", "cpu"):
        return "cuda:0" if wanted == "auto" and gpu_count() else "cpu"
    match = re.fullmatch(r"(?:cuda|gpu)(?::([0-9]{1,3}))?", wanted)
    if match is None:
        raise LumipivError(f"device must be auto, cpu, cuda or cuda:N, not {name!r}")
    if find_spec("numba_cuda") is None:
        raise LumipivError(NEEDS_EXTRA)
    index = int(match[1] or 0)
    if index >= gpu_count():
        raise LumipivError(f"there is no device {name!r}: CUDA reports {gpu_count()} GPUs")
    return f"cuda:{index}"


def using(device: str) -> AbstractContextManager[object]:
    """Makes `device`, from `choose_device`, the one that this thread allocates and launches on."""
    if device == "cpu":
        return nullcontext()
    from lumipiv.kernels import cuda

    return cuda.using(int(device.removeprefix("cuda:")))
