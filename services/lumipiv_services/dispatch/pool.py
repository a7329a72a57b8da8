"""A service's replicas, as a caller sees them."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from ray import serve
from ray.exceptions import ActorDiedError, ActorUnavailableError, ObjectLostError, OutOfMemoryError, RayTaskError
from ray.serve.exceptions import DeploymentUnavailableError
from ray.serve.handle import DeploymentHandle

from lumipiv.errors import LumipivError
from lumipiv.wire.status import Code, Refusal

log = logging.getLogger("ray.serve")

APPLICATION = "lumipiv"
CALLS_A_REPLICA = 2  # one being measured, and one on its way
MOST_DEATHS = 3
LOOK_EVERY = 2.0  # seconds


async def deployments() -> dict[str, Any]:
    """Ray Serve's overview of each, by name."""
    application = (await asyncio.to_thread(serve.status)).applications.get(APPLICATION)
    return application.deployments if application else {}


class Pool:
    """Callers wait their turn here, in order. Serve's own queue would poll, and cannot batch or skip what waits."""

    def __init__(self, handle: DeploymentHandle, on_retry: Callable[[], None] = lambda: None) -> None:
        self.name, self._handle, self._on_retry = handle.deployment_name, handle, on_retry
        self.replicas = 1  # never less, since it is a waiting call that wakes a service with none
        self._turns = asyncio.Semaphore(CALLS_A_REPLICA)
        self._surplus = 0  # turns of replicas that have gone

    def follow(self, overview: dict[str, Any]) -> None:
        running = overview[self.name].replica_states.get("RUNNING", 0) if self.name in overview else 0
        change, self.replicas = max(running, 1) - self.replicas, max(running, 1)
        self._surplus += CALLS_A_REPLICA * max(-change, 0)
        for _ in range(CALLS_A_REPLICA * change):
            self.end_turn()

    async def take_turn(self) -> None:
        await self._turns.acquire()

    def end_turn(self) -> None:
        if self._surplus:
            self._surplus -= 1
        else:
            self._turns.release()

    async def call(self, method: str, *arguments: Any) -> Any:
        """Serve does not repeat a call whose replica died, so every method must be safe to repeat."""
        deaths = 0
        while True:
            response = getattr(self._handle, method).remote(*arguments)
            try:
                return await response
            except asyncio.CancelledError:
                response.cancel()
                raise
            except RayTaskError as error:
                if isinstance(error.cause, LumipivError):
                    raise error.cause from None
                if isinstance(error.cause, MemoryError):
                    raise Refusal(f"{self.name} ran out of memory", Code.RESOURCE_EXHAUSTED) from None
                raise
            except (ActorDiedError, OutOfMemoryError, ObjectLostError) as error:
                deaths += 1
                if deaths > MOST_DEATHS:
                    message = f"{deaths} replicas of {self.name} died on this call, perhaps for want of memory"
                    raise Refusal(message, Code.INTERNAL) from error
            except ActorUnavailableError:
                await asyncio.sleep(0.2)
            except DeploymentUnavailableError as error:
                raise Refusal(f"{self.name} cannot start. See the server's log", Code.UNAVAILABLE) from error
            self._on_retry()
