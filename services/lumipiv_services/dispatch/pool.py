"""A service's replicas, as a caller sees them: found through Serve, and called directly."""

import asyncio
import hashlib
import logging
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import grpc
from ray._private.grpc_utils import init_grpc_channel
from ray.serve.exceptions import DeploymentUnavailableError
from ray.serve.handle import DeploymentHandle

from lumipiv.v1.replica_pb2_grpc import ReplicaServiceStub, SynthesisReplicaServiceStub
from lumipiv.wire.status import Code, Refusal
from lumipiv_services.dispatch import handles
from lumipiv_services.replica import GRPC_SETTINGS
from lumipiv_services.worker import MOST_DEATHS

STUBS = {
    "inference": ReplicaServiceStub,
    "synthesis": SynthesisReplicaServiceStub,
}  # of the services that are called directly
CALLS_A_REPLICA = 2  # one being measured, and one on its way
REPLY_SECONDS = 3
LOOK_EVERY = 2  # seconds, for replicas that have come or gone
T = TypeVar("T")


@dataclass
class _Link:
    address: str
    channel: Any
    stub: Any
    calls: int = 0


class Remembered:
    """A setup that is the same for many calls. A large one goes only to a replica that does not remember it."""

    def __init__(self, setup: Any) -> None:
        content = setup.SerializeToString()
        self._setup, self._digest, self._is_large = setup, hashlib.sha256(content).digest(), len(content) > 2**14

    async def ask(self, method: Callable[[Any], Awaitable[T]], request: Any) -> T:
        request.setup_digest = self._digest
        if self._is_large:
            try:
                return await method(request)
            except grpc.aio.AioRpcError as error:
                if error.code() != Code.FAILED_PRECONDITION:
                    raise
        request.setup.CopyFrom(self._setup)
        return await method(request)


class Pool:
    """Callers wait their turn here, in order, where what waits can still be batched or skipped."""

    def __init__(self, handle: DeploymentHandle, on_retry: Callable[[str], None]) -> None:
        self.name, self._handle, self._on_retry = handle.deployment_name, handle, on_retry
        self.replicas = 1  # never less, since it is a waiting call that wakes a service with none
        self.busy = 0  # turns taken
        self._links: dict[str, _Link] = {}
        self._turns = asyncio.Semaphore(CALLS_A_REPLICA)
        self._surplus = 0  # turns of replicas that have gone
        self._finding = asyncio.Lock()

    async def follow(self, overview: dict[str, Any]) -> None:
        """Finds the replicas again if Serve counts them otherwise."""
        running = overview[self.name].replica_states.get("RUNNING", 0) if self.name in overview else 0
        if running == len(self._links):
            return
        with suppress(TimeoutError, DeploymentUnavailableError):
            addresses = await self._addresses() if running else set()
            for gone in self._links.keys() - addresses:
                self._forget(self._links[gone])
            await asyncio.gather(*map(self._meet, addresses - self._links.keys()))

    async def _addresses(self) -> set[str]:
        replies = await self._handle.broadcast("address").results_async(timeout_s=REPLY_SECONDS, return_exceptions=True)
        return {reply for reply in replies if isinstance(reply, str)}

    async def _meet(self, address: str) -> None:
        channel = init_grpc_channel(address, GRPC_SETTINGS, asynchronous=True)
        with suppress(TimeoutError):
            await asyncio.wait_for(channel.channel_ready(), REPLY_SECONDS)
            self._links.setdefault(address, _Link(address, channel, STUBS[self.name](channel)))
            self._resize()

    def _forget(self, link: _Link) -> None:
        """Its channel closes once the calls on it have ended."""
        if self._links.get(link.address) is link:
            del self._links[link.address]
            self._resize()

    def _resize(self) -> None:
        change, self.replicas = max(len(self._links), 1) - self.replicas, max(len(self._links), 1)
        self._surplus += CALLS_A_REPLICA * max(-change, 0)
        for _ in range(CALLS_A_REPLICA * change):
            self._offer_turn()

    async def take_turn(self) -> None:
        await self._turns.acquire()
        self.busy += 1

    def end_turn(self) -> None:
        self.busy -= 1
        self._offer_turn()

    def _offer_turn(self) -> None:
        if self._surplus:
            self._surplus -= 1
        else:
            self._turns.release()

    async def call(self, ask: Callable[[Any], Awaitable[T]]) -> T:
        """Gives `ask` the stub of the least busy replica, and of another if that one is lost."""
        deaths = 0
        while deaths <= MOST_DEATHS:
            link = await self._least_busy()
            was_there = link.channel.get_state() == grpc.ChannelConnectivity.READY
            link.calls += 1
            try:
                return await ask(link.stub)
            except grpc.aio.AioRpcError as error:
                _refuse_unless_lost(error)
                deaths += was_there
                self._forget(link)
                self._on_retry(self.name)
            finally:
                link.calls -= 1
        raise handles.died_too_often(self.name)

    async def call_each(self, ask: Callable[[Any], Awaitable[None]]) -> None:
        """Asks every replica, and takes no turn. One that is lost meanwhile is passed over."""
        await self._least_busy()
        for fault in await asyncio.gather(*(ask(link.stub) for link in self._links.values()), return_exceptions=True):
            if isinstance(fault, grpc.aio.AioRpcError):
                _refuse_unless_lost(fault)
            elif fault:
                raise fault

    async def _least_busy(self) -> _Link:
        while not self._links:
            async with self._finding:
                if not self._links:
                    await self._meet(await handles.call(self._handle, "address"))
        return min(self._links.values(), key=lambda link: link.calls)


def _refuse_unless_lost(error: grpc.aio.AioRpcError) -> None:
    if error.code() not in (Code.UNAVAILABLE, Code.CANCELLED):
        raise Refusal(str(error.details()), error.code()) from None


async def follow_for_ever(followed: Collection[Pool]) -> NoReturn:
    lookout = handles.Lookout()
    while True:
        try:
            overview = await lookout.deployments()
            for pool in followed:
                await pool.follow(overview)
        except Exception as error:  # the work goes on while Serve's controller restarts
            logging.getLogger("ray.serve").warning("cannot see the state of the services: %s", error)
        await asyncio.sleep(LOOK_EVERY)


def pools(
    services: Mapping[str, DeploymentHandle], on_retry: Callable[[str], None] = lambda _: None
) -> dict[str, Pool]:
    return {name: Pool(handle, on_retry) for name, handle in services.items() if name in STUBS}
