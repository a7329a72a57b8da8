"""Calls through Ray Serve, for what is small or rare."""

import asyncio
import math
import time
from typing import Any

from ray import serve
from ray.exceptions import ActorDiedError, ActorUnavailableError, OutOfMemoryError
from ray.serve.exceptions import DeploymentUnavailableError
from ray.serve.handle import DeploymentHandle

from lumipiv.errors import LumipivError
from lumipiv.wire.status import Code, Refusal
from lumipiv_services.worker import MOST_DEATHS

APPLICATION = "lumipiv"
OVERVIEW_KEPT = 60  # seconds


class Lookout:
    """Serve's overview of each deployment. Making one stalls a stream for 50 ms, so it is kept until a change."""

    def __init__(self) -> None:
        self._overview: dict[str, Any] = {}
        self._running: set[str] = set()
        self._seen_at = -math.inf

    async def deployments(self) -> dict[str, Any]:
        controller = serve.context._get_global_client()._controller  # type: ignore[union-attr]
        everywhere = await controller._all_running_replicas.remote()
        running = {replica.replica_id.unique_id for replicas in everywhere.values() for replica in replicas}
        is_settled = all(one.status.value == "HEALTHY" for one in self._overview.values())
        if running != self._running or not is_settled or time.monotonic() > self._seen_at + OVERVIEW_KEPT:
            application = (await asyncio.to_thread(serve.status)).applications.get(APPLICATION)
            self._overview = application.deployments if application else {}
            self._running, self._seen_at = running, time.monotonic()
        return self._overview


def died_too_often(service: str) -> Refusal:
    return Refusal(f"{MOST_DEATHS + 1} replicas of {service} died on this call, perhaps out of memory", Code.INTERNAL)


async def call(handle: DeploymentHandle, method: str, *arguments: Any) -> Any:
    """Waits for a replica, and repeats the call if that dies. The method runs to its end though the caller leaves."""
    deaths = 0
    while deaths <= MOST_DEATHS:
        try:
            result = await asyncio.shield(handle.ask.remote(method, *arguments))
            if isinstance(result, LumipivError):
                raise result
            return result
        except (ActorDiedError, OutOfMemoryError):
            deaths += 1
        except ActorUnavailableError:
            await asyncio.sleep(0.2)
        except DeploymentUnavailableError as error:
            raise Refusal(f"{handle.deployment_name} cannot start. See the server's log", Code.INTERNAL) from error
    raise died_too_often(handle.deployment_name)
