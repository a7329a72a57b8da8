"""What each of our processes does as it starts in Ray, and when its work fails."""

import logging
import math
import os
from typing import Any

import grpc
import ray
from ray.serve._private import replica

from lumipiv.errors import LumipivError
from lumipiv.wire.status import Code
from lumipiv.wording import printable

MOST_DEATHS = 3  # of workers on the same work, before it is taken to be the cause
LONGEST_DETAILS = 600  # characters: clients refuse 8 KB of trailers


def settle_in(cpus: float = 1, threads: int = 1, *, gpus_unreserved: bool = False) -> None:
    """Call before numba or torch is imported. It sees no GPU that Ray did not give it, unless `gpus_unreserved`."""
    # Each replica would bind every interface, for a transport that we do not use and that unpickles what it gets.
    replica.add_port_to_grpc_server = lambda server, address: 0
    os.environ.update(NUMBA_NUM_THREADS=str(threads), OMP_NUM_THREADS=str(math.ceil(cpus)))  # numba ignores Ray's
    if not (ray.get_gpu_ids() or gpus_unreserved):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def status_of(error: Exception) -> tuple[grpc.StatusCode, str]:
    """What a client is told. A fault of ours goes to the log instead."""
    if isinstance(error, LumipivError):
        return getattr(error, "code", Code.INVALID_ARGUMENT), printable(error)[:LONGEST_DETAILS]
    if isinstance(error, MemoryError):
        return Code.RESOURCE_EXHAUSTED, "the server ran out of memory"
    logging.getLogger("ray.serve").error("a call failed", exc_info=error)
    return Code.INTERNAL, "the server failed. Its log says why"


class Answering:
    """A deployment that `handles.call` can call."""

    async def ask(self, method: str, *arguments: Any) -> Any:
        """A refusal is returned, since Serve would log a traceback for it."""
        try:
            return await getattr(self, method)(*arguments)
        except LumipivError as refusal:
            return refusal
