"""The Ray Serve application: each chosen service with its resources, behind the gateway."""

import math
from typing import Any

import ray
from ray import serve

from lumipiv.errors import LumipivError
from lumipiv.kernels.devices import gpu_count
from lumipiv_services.config import Config, Replicas
from lumipiv_services.gateway.server import DRAIN_SECONDS, Gateway
from lumipiv_services.inference import Inference
from lumipiv_services.jobs.keeper import Keeper

MOST_REPLICAS_A_NODE = 4  # by default. Each holds about 400 MB, so larger machines get more threads
_USUAL: dict[str, Any] = {
    "health_check_period_s": 2,
    "graceful_shutdown_wait_loop_s": 0.1,
    "logging_config": {"enable_access_log": False, "log_level": "WARNING"},
    "max_ongoing_requests": 1000,  # callers keep their own count
}


def build(config: Config) -> serve.Application:
    """The gateway and the jobs stay on this node, which has the address, the roots and any local storage."""
    here = {"num_cpus": 0, "label_selector": {"ray.io/node-id": ray.get_runtime_context().get_node_id()}}
    services: dict[str, serve.Application] = {}
    limits = {"gateway": (1, 1), "jobs": (1, 1)}
    if "inference" in config.services:
        cpus, gpus, fewest, most = _sized(config.inference, may_grow=config.ray is not None)
        limits["inference"] = fewest, most
        services["inference"] = serve.deployment(
            Inference,
            name="inference",
            ray_actor_options={"num_cpus": cpus, "num_gpus": gpus},
            autoscaling_config={
                "min_replicas": fewest,
                "max_replicas": most,
                "policy": {"policy_function": "lumipiv_services.replica:replicas_wanted"},
                "metrics_interval_s": 2,
                "look_back_period_s": 4,
                "upscale_delay_s": 2,
                "downscale_delay_s": config.inference.downscale_delay,
            },
            **_USUAL,
        ).bind(cpus, config.inference.threads or _threads(cpus, config))
    if "jobs" in config.services:
        keeper = serve.deployment(Keeper, name="jobs", ray_actor_options=here, **_USUAL)
        services["jobs"] = keeper.bind(config, dict(services), here)
    gateway = serve.deployment(
        Gateway, name="gateway", ray_actor_options=here, graceful_shutdown_timeout_s=DRAIN_SECONDS + 5, **_USUAL
    )
    return gateway.bind(config, services, limits)


def _threads(cpus: float, config: Config) -> int:
    """On a machine of our own, a lone pair is measured on the cores of the replicas that rest."""
    ours = math.ceil(cpus)
    return ours if config.ray else min(MOST_REPLICAS_A_NODE * ours, int(ray.cluster_resources()["CPU"]))


def _sized(given: Replicas, *, may_grow: bool) -> tuple[float, float, int, int]:
    """CPUs and GPUs for each replica, and the fewest and most replicas."""
    cluster = ray.cluster_resources()
    smallest_node = min((cpus for node in ray.nodes() if (cpus := node["Resources"].get("CPU"))), default=1)
    has_gpu = cluster.get("GPU") and (may_grow or gpu_count())  # here, we can tell whether the cuda extra is there
    gpus = (0.5 if has_gpu else 0) if given.gpus is None else given.gpus
    cpus = given.cpus or (1 if gpus else math.ceil(smallest_node / MOST_REPLICAS_A_NODE))
    room = int(min(cluster.get("CPU", 0) / cpus, cluster.get("GPU", 0) / gpus if gpus else math.inf) + 1e-9)
    most = given.max_replicas or max(room, given.min_replicas or 1, 1)
    fewest = min(2, most, max(room, 1)) if given.min_replicas is None else given.min_replicas
    if room < max(fewest, 1) and not may_grow:
        raise LumipivError(
            f"inference: {max(fewest, 1)} replicas of {cpus:g} CPUs and {gpus:g} GPUs do not fit on this machine, "
            f"which has {cluster.get('CPU', 0):g} and {cluster.get('GPU', 0):g}"
        )
    return cpus, gpus, fewest, most
