"""ModelService, as the gateway serves it. It reads the store itself, and the keeper adds to it."""

import asyncio
from typing import Any

from ray.serve.handle import DeploymentHandle

from lumipiv.v1 import models_pb2 as pb
from lumipiv.wire.models import checked_name
from lumipiv.wire.status import Code, Refusal
from lumipiv.wire.uploads import PIECE_BYTES
from lumipiv_services.dispatch.handles import call
from lumipiv_services.dispatch.models import hand_over
from lumipiv_services.dispatch.pool import Pool
from lumipiv_services.jobs.models import ModelStore


class ModelServicer:
    def __init__(self, store: ModelStore, keeper: DeploymentHandle | None, inference: Pool | None) -> None:
        self._store, self._keeper, self._inference = store, keeper, inference

    async def GetModel(self, request: pb.GetModelRequest, context: Any) -> pb.GetModelResponse:
        return pb.GetModelResponse(model=await asyncio.to_thread(self._store.describe, request.model))

    async def ListModels(self, request: pb.ListModelsRequest, context: Any) -> pb.ListModelsResponse:
        return pb.ListModelsResponse(models=await asyncio.to_thread(self._store.all))

    async def PushModel(self, request: pb.PushModelRequest, context: Any) -> pb.PushModelResponse:
        if self._keeper is None:
            raise Refusal("the store needs the service jobs, which this server does not run", Code.FAILED_PRECONDITION)
        name, model = checked_name(request.name), await asyncio.to_thread(self._store.load, request.model)
        if self._inference:  # so that the newest version is never one that no replica can use
            await self._inference.call(lambda replica: hand_over(replica, model))
        return pb.PushModelResponse(model=await call(self._keeper, "publish", name, model.name, ""))

    async def FetchModel(self, request: pb.FetchModelRequest, context: Any) -> None:
        content = await asyncio.to_thread(lambda: self._store.load(request.model).to_bytes())
        for start in range(0, len(content), PIECE_BYTES):
            await context.write(pb.FetchModelResponse(content=content[start : start + PIECE_BYTES]))
