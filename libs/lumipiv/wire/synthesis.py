"""The client's side of synthesis."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc
import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.io.netcdf import save
from lumipiv.io.sources import absolute, is_path
from lumipiv.rig import read_rig
from lumipiv.synthesis_options import EXACT_FLOWS, SynthesisOptions
from lumipiv.v1.synthesis_pb2 import SynthesisSetup, SynthesizeRequest
from lumipiv.v1.synthesis_pb2_grpc import SynthesisServiceStub
from lumipiv.wire import arrow
from lumipiv.wire.connection import Connection
from lumipiv.wire.inference import set_options
from lumipiv.wire.jobs import JobRecord
from lumipiv.wire.rigs import like_message
from lumipiv.wire.uploads import uploaded

COLUMNS = "index", "frames", "u", "v", "w", "hidden", "snapshot", "plane", "moments_before", "moments"


def filming_setup(options: SynthesisOptions, rig: Any, like: Any) -> SynthesisSetup:
    """All but the flow."""
    rig_json = None if rig is None else json.dumps(read_rig(rig).record())
    return SynthesisSetup(options=set_options(options), rig_json=rig_json, like=like_message(like))


def setup_for(connection: Connection, options: SynthesisOptions, flow: Any, rig: Any, like: Any) -> SynthesisSetup:
    """Uploads a local flow."""
    setup = filming_setup(options, rig, like)
    if isinstance(flow, JobRecord):
        setup.job_id = flow.id
    elif isinstance(flow, str) and flow.strip().lower() in EXACT_FLOWS:
        setup.exact = flow.strip().lower()
    elif is_path(flow) and absolute(flow).is_file():
        setup.upload_sha256 = uploaded(connection, flow)
    elif hasattr(flow, "data_vars"):
        with tempfile.TemporaryDirectory() as folder:
            save(flow, Path(folder, "flow.nc"))
            setup.upload_sha256 = uploaded(connection, Path(folder, "flow.nc"))
    else:
        raise LumipivError(f"a server films a job, a NetCDF file or one of {', '.join(EXACT_FLOWS)}; not {flow!r:.80}")
    return setup


def batches(
    connection: Connection, setup: SynthesisSetup, start: int, count: int | None, batch: int | None
) -> Iterator[dict[str, np.ndarray]]:
    """After a break, it asks again from the next index."""
    try:
        request = SynthesizeRequest(setup=setup, start=start, count=count, batch=batch)
    except (TypeError, ValueError):
        raise LumipivError("start, count and batch must be whole numbers, and not negative") from None
    while True:
        call = SynthesisServiceStub(connection.channel).Synthesize(request, metadata=connection.metadata)
        try:
            for response in call:
                connection.answered()
                samples = arrow.decode(response.samples.arrow_ipc, COLUMNS)
                yield samples
                request.start += len(samples["index"])
                if count is not None:
                    request.count -= len(samples["index"])
            return
        except grpc.RpcError as error:
            if count is not None and not request.count:
                return
            connection.wait_out(error)
        finally:
            call.cancel()
