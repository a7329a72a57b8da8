"""The Ray Serve application: each chosen service with its resources, behind the gateway."""

import math
from typing import Any, NamedTuple

import ray
from ray import serve

from lumipiv.errors import LumipivError
from lumipiv.kernels.devices import gpu_count
from lumipiv_services.config import Config, Replicas
from lumipiv_services.flow import FlowReplica
from lumipiv_services.gateway.server import DRAIN_SECONDS, Gateway
from lumipiv_services.inference import Inference
from lumipiv_services.jobs.keeper import Keeper
from lumipiv_services.synthesis import Synthesis
from lumipiv_services.training.crew import Crew

MOST_REPLICAS_A_NODE = 4  # by default. Each holds about 400 MB, so larger machines get more threads
MANY = 1000  # calls at once, where they are quick
_USUAL: dict[str, Any] = {
    "health_check_period_s": 2,
    "graceful_shutdown_wait_loop_s": 0.1,
    "logging_config": {"enable_access_log": False, "log_level": "WARNING"},
}


class Service(NamedTuple):
    replica: type
    fewest: int  # replicas, by default
    scaling: dict[str, Any]
    calls: int  # that Serve gives a replica at once


_CALLED_DIRECTLY = {"policy": {"policy_function": "lumipiv_services.replica:replicas_wanted"}}
SERVICES = {
    "inference": Service(Inference, 2, _CALLED_DIRECTLY, MANY),
    "flow": Service(FlowReplica, 0, {"target_ongoing_requests": 1}, 1),
    "synthesis": Service(Synthesis, 0, _CALLED_DIRECTLY, MANY),
}


class Size(NamedTuple):
    cpus: float
    gpus: float
    threads: int
    fewest: int
    most: int


def build(config: Config) -> serve.Application:
    """The gateway and the jobs stay on this node, which has the address, the roots and any local storage."""
    here = {"num_cpus": 0, "label_selector": {"ray.io/node-id": ray.get_runtime_context().get_node_id()}}
    sizes: dict[str, Size] = {name: _sized(name, config) for name in SERVICES if name in config.services}
    # On a machine of our own the services take turns with it, so Ray must have room for all at once.
    share = 1 if config.ray else 1 / max(len(sizes), 1)
    services = {name: _deployment(name, config, size, share) for name, size in sizes.items()}
    limits = {"gateway": (1, 1), "jobs": (1, 1)} | {name: (size.fewest, size.most) for name, size in sizes.items()}
    if "jobs" in config.services:
        keeper = serve.deployment(Keeper, name="jobs", ray_actor_options=here, max_ongoing_requests=MANY, **_USUAL)
        running = config.jobs.running or max(2, sizes["flow"].most if "flow" in sizes else 0)
        services["jobs"] = keeper.bind(config, dict(services), here, running, _crew(config, sizes))
    gateway = serve.deployment(
        Gateway, name="gateway", ray_actor_options=here, graceful_shutdown_timeout_s=DRAIN_SECONDS + 5, **_USUAL
    )
    return gateway.bind(config, services, limits)


def _deployment(name: str, config: Config, size: Size, share: float) -> serve.Application:
    service = SERVICES[name]
    return serve.deployment(
        service.replica,
        name=name,
        ray_actor_options={"num_cpus": _rounded_down(size.cpus * share), "num_gpus": _rounded_down(size.gpus * share)},
        max_ongoing_requests=service.calls,
        autoscaling_config={
            "min_replicas": size.fewest,
            "max_replicas": size.most,
            "metrics_interval_s": 2,
            "look_back_period_s": 4,
            "upscale_delay_s": 2,
            "downscale_delay_s": getattr(config, name).downscale_delay,
            **service.scaling,
        },
        **_USUAL,
    ).bind(size.cpus, size.threads, config.storage)


def _rounded_down(amount: float) -> float:
    return math.floor(amount * 1000 + 1e-6) / 1000


def _smallest_node() -> float:
    return min((cpus for node in ray.nodes() if (cpus := node["Resources"].get("CPU"))), default=1)


def _has_gpu(config: Config) -> bool:
    """On a machine of our own, we can tell whether the cuda extra is there."""
    return bool(ray.cluster_resources().get("GPU") and (config.ray or gpu_count()))


def _crew(config: Config, sizes: dict[str, Size]) -> Crew:
    given, is_ours = config.training, config.ray is None
    gpus = int(_has_gpu(config)) if given.gpus is None else given.gpus
    cpus = given.cpus or (1 if gpus or is_ours else math.ceil(_smallest_node() / MOST_REPLICAS_A_NODE))
    running = {name: max(size.fewest, name == "synthesis") for name, size in sizes.items()}
    beside = [(size.cpus, size.gpus) for name, size in sizes.items() for _ in range(running[name])]
    return Crew(cpus, gpus, given.max_workers, is_ours, [] if is_ours else beside)


def _sized(name: str, config: Config) -> Size:
    given: Replicas = getattr(config, name)
    cluster, is_ours, smallest_node = ray.cluster_resources(), config.ray is None, _smallest_node()
    gpus = (0.5 if _has_gpu(config) else 0) if given.gpus is None else given.gpus
    cpus = given.cpus or (1 if gpus else math.ceil(smallest_node / MOST_REPLICAS_A_NODE))
    room = int(min(cluster.get("CPU", 0) / cpus, cluster.get("GPU", 0) / gpus if gpus else math.inf) + 1e-9)
    most = given.max_replicas or max(room, given.min_replicas or 1, 1)
    fewest = min(SERVICES[name].fewest, most, max(room, 1)) if given.min_replicas is None else given.min_replicas
    if room < max(fewest, 1) and is_ours:
        raise LumipivError(
            f"{name}: {max(fewest, 1)} replicas of {cpus:g} CPUs and {gpus:g} GPUs do not fit on this machine, "
            f"which has {cluster.get('CPU', 0):g} and {cluster.get('GPU', 0):g}"
        )
    # On a machine of our own, lone work is done on the cores of the replicas that rest.
    return Size(cpus, gpus, given.threads or math.ceil(smallest_node if is_ours else cpus), fewest, most)
