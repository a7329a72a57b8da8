"""What each of our processes does as it starts in Ray."""

import math
import os

import ray
from ray.serve._private import replica


def settle_in(cpus: float = 1, threads: int = 1) -> None:
    """Call before numba or torch is imported."""
    # Each replica would bind every interface, for a transport that we do not use and that unpickles what it gets.
    replica.add_port_to_grpc_server = lambda server, address: 0
    os.environ.update(NUMBA_NUM_THREADS=str(threads), OMP_NUM_THREADS=str(math.ceil(cpus)))  # numba ignores Ray's
    if not ray.get_gpu_ids():
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
