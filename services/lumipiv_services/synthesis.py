"""The synthesis service: stateless replicas that film any samples of a flow."""

from typing import TYPE_CHECKING, Any

import numpy as np
from ray.serve import metrics

from lumipiv.errors import LumipivError
from lumipiv.io.netcdf import open_untrusted
from lumipiv.options import check_as
from lumipiv.synthesis_options import EXACT_FLOWS, SynthesisOptions
from lumipiv.v1.replica_pb2 import StudioSetup, SynthesizeBatchRequest, SynthesizeBatchResponse
from lumipiv.v1.replica_pb2_grpc import add_SynthesisReplicaServiceServicer_to_server
from lumipiv.wire import arrow
from lumipiv.wire.inference import MOST_MESSAGE_BYTES, given_options, grid_message
from lumipiv.wire.rigs import like_in, rig_from_json
from lumipiv.wire.status import Code, Refusal
from lumipiv.wording import suggestion
from lumipiv_services.replica import Replica
from lumipiv_services.storage import Storage

if TYPE_CHECKING:
    from lumipiv.synthesis import Studio

STUDIO_BYTES = 2**30  # of those remembered. A training has one for each of its cameras


class Synthesis(Replica):
    async def __init__(self, cpus: float, threads: int, storage: str) -> None:  # type: ignore[misc]
        super().__init__(cpus, threads, STUDIO_BYTES, _studio_bytes)
        self._storage = storage
        self._samples = metrics.Counter("lumipiv_synthesis_samples", "Samples made.")
        await self.listen(add_SynthesisReplicaServiceServicer_to_server)

    async def SynthesizeBatch(self, request: SynthesizeBatchRequest, context: Any) -> SynthesizeBatchResponse:
        response = await self.answer(request, context, self._studio, _film)
        self._samples.inc(request.count)
        return response

    def _studio(self, told: StudioSetup) -> "Studio":
        from lumipiv.synthesis import Studio  # only now, since numba reads its settings as it is imported

        setup = told.setup
        options = check_as(SynthesisOptions, given_options(setup.options))
        rig = rig_from_json(setup.rig_json) if setup.rig_json else None
        like = like_in(setup)
        if not told.stored:
            if setup.exact not in EXACT_FLOWS:  # anything else would be taken for a path
                raise LumipivError(f"there is no exact flow {setup.exact[:40]!r}. {suggestion('', EXACT_FLOWS)}")
            return Studio(setup.exact, options, rig=rig, like=like)
        if (file := Storage(self._storage).open(told.stored)) is None:
            raise Refusal("the flow is not in the storage, as this replica's machine sees it", Code.NOT_FOUND)
        flow = open_untrusted(file)
        if "rig" in flow.attrs:
            rig_from_json(str(flow.attrs["rig"]))  # it too may name no file
        return Studio(flow, options, rig=rig, like=like)


def _studio_bytes(studio: "Studio") -> int:
    """Roughly: its open file, its lighting, and any frame that it matches."""
    return min(2**23 + 16 * studio.mask.size, STUDIO_BYTES)


def _film(studio: "Studio", request: SynthesizeBatchRequest) -> SynthesizeBatchResponse:
    if request.count * studio.sample_bytes > MOST_MESSAGE_BYTES:
        raise Refusal("the samples would be larger than a message. Lower batch, or their size", Code.RESOURCE_EXHAUSTED)
    indices = np.arange(request.start, request.start + request.count, dtype=np.uint64)
    response = SynthesizeBatchResponse(sample_bytes=studio.sample_bytes)
    response.batch.grid.CopyFrom(grid_message(studio.grid))
    response.batch.samples.arrow_ipc = arrow.encode({"index": indices} | studio.samples(request.start, request.count))
    return response
