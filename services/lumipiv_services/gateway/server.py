"""The gateway deployment. It has its own gRPC server: Serve's proxy has no TLS, and ties a stream to a replica."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import grpc
import uvicorn
from grpc_health.v1 import health, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckResponse
from grpc_reflection.v1alpha import reflection
from ray.serve.handle import DeploymentHandle

from lumipiv.v1.flow_pb2_grpc import add_FlowServiceServicer_to_server
from lumipiv.v1.inference_pb2_grpc import add_InferenceServiceServicer_to_server
from lumipiv.v1.jobs_pb2_grpc import add_JobServiceServicer_to_server
from lumipiv.v1.models_pb2_grpc import add_ModelServiceServicer_to_server
from lumipiv.v1.synthesis_pb2_grpc import add_SynthesisServiceServicer_to_server
from lumipiv.wire.connection import address
from lumipiv.wire.inference import MOST_MESSAGE_BYTES
from lumipiv.wire.jobs import JobRecord
from lumipiv_services.config import Config
from lumipiv_services.dispatch.handles import Lookout, call
from lumipiv_services.dispatch.pool import pools
from lumipiv_services.gateway.board import Board
from lumipiv_services.gateway.calls import Interceptor
from lumipiv_services.gateway.flow import FlowServicer
from lumipiv_services.gateway.inference import InferenceServicer
from lumipiv_services.gateway.jobs import JobServicer
from lumipiv_services.gateway.metrics import Metrics
from lumipiv_services.gateway.models import ModelServicer
from lumipiv_services.gateway.page import page_app
from lumipiv_services.gateway.synthesis import SynthesisServicer
from lumipiv_services.jobs.models import ModelStore
from lumipiv_services.storage import Storage
from lumipiv_services.worker import settle_in

log = logging.getLogger("ray.serve")

DRAIN_SECONDS = 20
LOOK_IN_MOTION, LOOK_AT_REST = 1, 3  # seconds between looks
MOST_CALLS = 1000
GRPC_NAMES = {
    "inference": "lumipiv.v1.InferenceService",
    "flow": "lumipiv.v1.FlowService",
    "synthesis": "lumipiv.v1.SynthesisService",
    "jobs": "lumipiv.v1.JobService",
}
MODELS = "lumipiv.v1.ModelService"
GRPC_SETTINGS = {
    "grpc.max_receive_message_length": MOST_MESSAGE_BYTES,
    "grpc.compression_enabled_algorithms_bitset": 1,  # none: a small message must not grow
    "grpc.so_reuseport": 0,  # or a second server would silently share the port
    "grpc.keepalive_time_ms": 20_000,  # frees the stream of a client that is cut off
    "grpc.http2.max_pings_without_data": 0,
    "grpc.http2.min_ping_interval_without_data_ms": 5000,
    "grpc.keepalive_permit_without_calls": 1,
}


class _PageServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are Ray's


class Gateway:
    async def __init__(  # type: ignore[misc]
        self, config: Config, handles: dict[str, DeploymentHandle], limits: dict[str, tuple[int, int]]
    ) -> None:
        """`limits` has each deployment's fewest and most replicas."""
        settle_in()
        self._limits, self._lookout = limits, Lookout()
        self._board = Board()
        metrics = Metrics(self._board)
        self._draining = asyncio.Event()
        self._handles = handles
        self._pools = pools(handles, lambda name: metrics.retries.labels(name).inc())
        self._health = health.aio.HealthServicer()
        self._grpc = self._grpc_server(config, metrics)
        await self._health.set(MODELS, HealthCheckResponse.SERVING)
        await self._look_at_services()
        await self._grpc.start()
        page = uvicorn.Config(
            page_app(self._board, metrics.text, config.token()),
            host=config.host,
            port=config.page_port or 0,
            ssl_certfile=config.cert,
            ssl_keyfile=config.key,
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            limit_concurrency=MOST_CALLS,
        )
        self._page = _PageServer(page)
        looks = [self._look_at_services, *([self._look_at_jobs] if "jobs" in handles else [])]
        self._tasks = [asyncio.create_task(work) for work in (self._page.serve(), *map(_again_and_again, looks))]
        while not self._page.started:
            await asyncio.sleep(0.01)

    def _grpc_server(self, config: Config, metrics: Metrics) -> grpc.aio.Server:
        server = grpc.aio.server(
            interceptors=[Interceptor(config.token(), metrics)],
            options=list(GRPC_SETTINGS.items()),
            maximum_concurrent_rpcs=MOST_CALLS,
        )
        keeper, pool = self._handles.get("jobs"), self._pools.get("inference")
        models = ModelStore(Storage(config.storage) if keeper else None)
        add_ModelServiceServicer_to_server(ModelServicer(models, keeper, pool), server)
        if pool:
            add_InferenceServiceServicer_to_server(
                InferenceServicer(pool, self._board, metrics, self._draining, models), server
            )
        if keeper:
            add_JobServiceServicer_to_server(JobServicer(keeper, Storage(config.storage), self._draining), server)
        if "flow" in self._handles:
            add_FlowServiceServicer_to_server(FlowServicer(self._handles["jobs"]), server)
        if pool := self._pools.get("synthesis"):
            servicer = SynthesisServicer(pool, keeper, self._draining)
            add_SynthesisServiceServicer_to_server(servicer, server)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        names = [*(GRPC_NAMES[name] for name in self._handles), MODELS, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, server)
        where = address(config.host, config.port)
        if config.cert and config.key:
            server.add_secure_port(
                where, grpc.ssl_server_credentials([(config.key.read_bytes(), config.cert.read_bytes())])
            )
        else:
            server.add_insecure_port(where)
        return server

    async def _look_at_services(self) -> bool:
        """Each look returns whether all is at rest."""
        overview = await self._lookout.deployments()
        self._board.services = [_service(name, overview[name], *self._limits[name]) for name in sorted(overview)]
        for service in self._board.services:
            if service["name"] in self._handles:
                ready = service["replicas"] or not service["min_replicas"]  # one that may rest wakes when called
                status = HealthCheckResponse.SERVING if ready else HealthCheckResponse.NOT_SERVING
                await self._health.set(GRPC_NAMES[service["name"]], status)
        for pool in self._pools.values():
            await pool.follow(overview)
        return all(service["status"] == "HEALTHY" for service in self._board.services)

    async def _look_at_jobs(self) -> bool:
        jobs, self._board.job_counts = await call(self._handles["jobs"], "overview")
        self._board.jobs = [asdict(JobRecord.read(job)) for job in jobs]
        return not self._board.job_counts.get("running")

    async def refresh(self) -> None:
        """Makes the health that is reported current."""
        await self._look_at_services()

    async def drain(self) -> None:
        """Takes no more calls, and answers the pairs that it has."""
        await self._health.enter_graceful_shutdown()
        self._draining.set()
        await self._grpc.stop(DRAIN_SECONDS)
        self._page.should_exit = self._page.force_exit = True

    async def __del__(self) -> None:  # Serve awaits it before it stops a replica
        if hasattr(self, "_page"):
            await self.drain()


def _service(name: str, overview: Any, fewest: int, most: int) -> dict[str, Any]:
    running, starting = (overview.replica_states.get(state, 0) for state in ("RUNNING", "STARTING"))
    counts = {"replicas": running, "starting": starting, "min_replicas": fewest, "max_replicas": most}
    return {"name": name, "status": overview.status.value, **counts}


async def _again_and_again(look: Callable[[], Awaitable[bool]]) -> None:
    while True:
        at_rest = False
        try:
            at_rest = await look()
        except Exception as error:  # streams go on while Serve's controller or the keeper restarts
            log.warning("cannot see the state of the services: %s", error)
        await asyncio.sleep(LOOK_AT_REST if at_rest else LOOK_IN_MOTION)
