"""Calls through Ray Serve, for what is small or rare."""

import asyncio
from typing import Any

from ray import serve
from ray.exceptions import ActorDiedError, ActorUnavailableError, OutOfMemoryError
from ray.serve.exceptions import DeploymentUnavailableError
from ray.serve.handle import DeploymentHandle

from lumipiv.errors import LumipivError
from lumipiv.wire.status import Code, Refusal
from lumipiv_services.worker import MOST_DEATHS

APPLICATION = "lumipiv"


async def deployments() -> dict[str, Any]:
    """Serve's overview of each, by name."""
    application = (await asyncio.to_thread(serve.status)).applications.get(APPLICATION)
    return application.deployments if application else {}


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
