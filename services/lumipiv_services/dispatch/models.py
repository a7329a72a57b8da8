"""Gives the inference replicas a model. It travels with the calls, so they need no storage."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import grpc

from lumipiv.learning.model import Model
from lumipiv.v1.replica_pb2 import LoadModelRequest
from lumipiv.wire.status import Code

T = TypeVar("T")


async def hand_over(replica: Any, model: Model) -> None:
    """Returns once the replica has it ready. The file goes only if it is asked for."""
    try:
        await replica.LoadModel(LoadModelRequest(sha256=model.sha256))
    except grpc.aio.AioRpcError as error:
        if error.code() != Code.NOT_FOUND:
            raise
        await replica.LoadModel(LoadModelRequest(sha256=model.sha256, content=await asyncio.to_thread(model.to_bytes)))


async def with_model(replica: Any, model: Model | None, ask: Callable[[], Awaitable[T]]) -> T:
    """Asks again of a replica that is new, or has let the model go."""
    while True:
        try:
            return await ask()
        except grpc.aio.AioRpcError as error:
            if model is None or error.code() != Code.NOT_FOUND:
                raise
        await hand_over(replica, model)
