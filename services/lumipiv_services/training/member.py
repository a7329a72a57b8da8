"""What each Ray Train worker does. It needs no storage: its checkpoints go to the job's runner."""

import logging
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import psutil
import ray
import ray.train
from ray.exceptions import RayTaskError
from ray.serve.handle import DeploymentHandle
from ray.train.collective import broadcast_from_rank_zero

from lumipiv.rig import Rig
from lumipiv.training_options import TrainingOptions
from lumipiv_services.training.ahead import Ahead
from lumipiv_services.training.crew import Crew
from lumipiv_services.training.supply import StreamedFlows
from lumipiv_services.worker import settle_in

if TYPE_CHECKING:
    from lumipiv.learning.loop import Checkpoint


class Orders(NamedTuple):
    rig: Rig
    options: TrainingOptions
    like: np.ndarray | None
    flows: Sequence[tuple[str, Rig]]
    synthesis: DeploymentHandle
    runner: Any  # the job's actor, which is told each checkpoint
    crew: Crew


def work(orders: Orders, checkpoint: bytes | None, meeting: str) -> bytes | None:
    """Returns the model's file from the first worker. `meeting` is a new file's path, on the runner's machine."""
    context, crew = ray.train.get_context(), orders.crew
    rank, workers = context.get_world_rank(), context.get_world_size()
    threads = crew.threads(workers)
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # its threads would spin on the cores that make its samples
    settle_in(threads, threads, gpus_unreserved=crew.is_ours and bool(crew.gpus))
    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    import torch

    from lumipiv.courses.course import course_for
    from lumipiv.learning.loop import Checkpoint
    from lumipiv.learning.tensors import torch_device

    def checked(state: "Checkpoint") -> None:
        try:
            if rank == 0:
                ray.get(orders.runner.tell.remote(state.to_bytes()))
        except RayTaskError as error:  # such as a full storage
            raise error.cause from None

    torch.set_num_threads(threads)
    device = f"cuda:{rank if crew.is_ours else 0}" if crew.gpus else "cpu"
    if on_gpu := torch_device(device).type == "cuda":
        torch.cuda.set_device(device)
    course = course_for(orders.rig, orders.options, orders.like, StreamedFlows(orders.synthesis, orders.flows))
    course.examples = ahead = Ahead(course.examples, course.schedule.steps)  # type: ignore[method-assign]
    with closing(ahead), _together(rank, workers, "nccl" if on_gpu else "gloo", meeting if crew.is_ours else None):
        state = course.train(device, Checkpoint.from_bytes(checkpoint) if checkpoint else None, checked)
    return None if rank else course.finish(state, device).to_bytes()


@contextmanager
def _together(rank: int, workers: int, backend: str, meeting: str | None) -> Iterator[None]:
    """In place of Ray Train's TorchConfig, whose store listens on every interface."""
    from torch import distributed

    if workers == 1:
        yield
        return
    host = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if host in (one.address for one in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
    store = distributed.FileStore(meeting, workers) if meeting else _store_at(host, rank, workers)
    distributed.init_process_group(backend, store=store, rank=rank, world_size=workers)
    yield
    distributed.destroy_process_group()  # not after a fault: the others would then report their own first


def _store_at(host: str, rank: int, workers: int) -> Any:
    """On the first worker's node, at that node's address alone."""
    from torch.distributed import TCPStore

    if rank:
        host, port = broadcast_from_rank_zero(None)
        return TCPStore(host, port, workers)
    listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    _, port = broadcast_from_rank_zero((host, listener.getsockname()[1]))
    return TCPStore(host, port, workers, is_master=True, master_listen_fd=listener.detach())
