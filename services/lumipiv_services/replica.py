"""What a service's replica needs in order to be called directly over gRPC, and still be scaled by Serve.

A call through a Serve handle costs about 7 ms of CPU for a 640 x 480 pair, which is as much as measuring it.
"""

import asyncio
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import ray
from cachetools import LRUCache
from ray._common.tls_utils import add_port_to_grpc_server
from ray._private.grpc_utils import create_grpc_server_with_interceptors

from lumipiv.wire.connection import address
from lumipiv.wire.status import Code
from lumipiv_services.worker import Answering, settle_in, status_of

T = TypeVar("T")
LOAD = "calls_in_hand"
TARGET_LOAD = 0.7  # below 1, since a live stream never queues a second call
FINISH_SECONDS = 15
GRPC_SETTINGS = [
    ("grpc.max_receive_message_length", -1),  # the gateway has applied the limit
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.so_reuseport", 0),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 5000),
]


class Replica(Answering):
    """It listens where its Ray node does, with the cluster's own token and TLS."""

    def __init__(self, cpus: float, threads: int, room: int, size: Callable[[Any], int]) -> None:
        """It uses `threads` while the other replicas rest. Setups are remembered until their sizes fill `room`."""
        settle_in(cpus, threads)
        self._threads = {True: threads, False: min(math.ceil(cpus), threads)}
        self._setups: LRUCache[bytes, Any] = LRUCache(room, size)
        self.engine = ThreadPoolExecutor(1, "lumipiv-engine")

    async def answer(self, request: Any, context: Any, prepare: Callable[[Any], Any], work: Callable[..., T]) -> T:
        """`work` gets what `prepare` made of the setup, and the request. Both run in the engine's thread."""
        known = self._setups.get(request.setup_digest)
        if known is None and not request.HasField("setup"):
            await context.abort(Code.FAILED_PRECONDITION, "send the setup")

        def run() -> tuple[Any, T]:
            from lumipiv.kernels.threads import use_threads

            use_threads(self._threads[request.alone])
            setup = prepare(request.setup) if known is None else known
            return setup, work(setup, request)

        self._count_calls(+1)
        try:
            self._setups[request.setup_digest], response = await asyncio.wrap_future(self.engine.submit(run))
            return response
        except Exception as error:
            code, details = status_of(error)
        finally:
            self._count_calls(-1)
        return await context.abort(code, details)

    async def listen(self, add_servicer: Callable[[Any, Any], None]) -> None:
        self._calls, self._call_seconds = 0, 0.0
        self._changed_at = self._reported_at = time.monotonic()
        self._server = create_grpc_server_with_interceptors(asynchronous=True, options=GRPC_SETTINGS)
        add_servicer(self, self._server)
        host = ray.util.get_node_ip_address()
        self._address = address(host, add_port_to_grpc_server(self._server, address(host, 0)))
        await self._server.start()

    async def address(self) -> str:
        return self._address

    def _count_calls(self, change: int) -> None:
        now = time.monotonic()
        self._call_seconds += self._calls * (now - self._changed_at)
        self._calls, self._changed_at = self._calls + change, now

    async def record_autoscaling_stats(self) -> dict[str, float]:
        """The mean number of calls in hand since Serve last asked."""
        self._count_calls(0)
        load = self._call_seconds / max(self._changed_at - self._reported_at, 1e-3)
        self._call_seconds, self._reported_at = 0.0, self._changed_at
        return {LOAD: load}

    async def __del__(self) -> None:  # Serve awaits it before it stops a replica
        if hasattr(self, "_server"):
            await self._server.stop(FINISH_SECONDS)


def replicas_wanted(context: Any) -> tuple[float, dict[str, Any]]:
    """The autoscaling policy. Serve adds the bounds and the delays."""
    loads = (context.aggregated_metrics or {}).get(LOAD, {})
    wanted = sum(loads.values()) / TARGET_LOAD
    all_have_reported = len(loads) >= context.target_num_replicas
    return wanted if all_have_reported else max(wanted, context.target_num_replicas), {}
