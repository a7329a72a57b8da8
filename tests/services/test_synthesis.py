import itertools
from pathlib import Path

import grpc
import h5py
import numpy as np
import pytest
import xarray as xr
from PIL import Image
from recordings import drift
from servers import until

import lumipiv
from lumipiv import LumipivError
from lumipiv.options import check_as
from lumipiv.synthesis import Studio
from lumipiv.synthesis_options import SynthesisOptions
from lumipiv.v1 import synthesis_pb2
from lumipiv.v1.synthesis_pb2_grpc import SynthesisServiceStub

RIG = Path(__file__).parents[2] / "examples" / "circle-100.toml"
SMALL = {"columns": 64, "rows": 48, "seed": 5}


def assert_as_here(batches, flow, start, count, like=None, **options):
    here = Studio(flow, check_as(SynthesisOptions, options), like=like).samples(start, count)
    for name, values in (here | {"index": np.arange(start, start + count, dtype=np.uint64)}).items():
        np.testing.assert_array_equal(np.concatenate([batch[name] for batch in batches]), values, strict=True)


def test_the_contract_names_every_option_as_python_does():
    assert {*synthesis_pb2.SynthesisOptions.DESCRIPTOR.fields_by_name, "device"} == set(SynthesisOptions.model_fields)


def test_batches_from_any_index_are_the_local_samples_though_a_replica_dies(client, server):
    like = np.random.default_rng(0).integers(0, 4096, (200, 200), np.uint16)
    stream = client.samples("eddies", start=2**40, batch=7, like=like, **SMALL)
    batches = [next(stream)]
    server.replicas("synthesis")[0].kill()
    until(lambda: batches.append(next(stream)) or server.metric("lumipiv_retries_total", service="synthesis"), pause=0)
    batches += itertools.islice(stream, 10)
    stream.close()
    assert_as_here(batches, "eddies", 2**40, 7 * len(batches), like, **SMALL)
    assert_as_here(list(client.samples("ring", start=3, count=500, **SMALL)), "ring", 3, 500, **SMALL)


def test_a_simulation_is_filmed_from_its_job_or_from_an_upload(client, tmp_path):
    (job,) = client.jobs.simulate(RIG, settle=1, snapshots=3)
    path = client.jobs.fetch(job, tmp_path / "flow.nc")
    for flow in job, path:
        assert_as_here(list(client.samples(flow, count=3, glare=1)), path, 0, 3, glare=1)


def test_the_command_and_the_function_give_the_same_with_a_server(command, server, tmp_path):
    words = "synthesize", "vortices", "-n", 5, "--start", 2, "--like", "like.png", "--columns", 64
    Image.fromarray(drift()[0]).save("like.png")
    assert command(*words, "-o", "here").code == command(*words, "-o", "there", "--server", server.address).code == 0
    xr.testing.assert_identical(xr.load_dataset("there/truth.nc"), xr.load_dataset("here/truth.nc"))
    assert len({tuple(path.read_bytes() for path in sorted(Path(one).glob("*.tif"))) for one in ("here", "there")}) == 1
    field = lumipiv.measure(drift())
    xr.testing.assert_identical(lumipiv.synthesize(field, server=server.address), lumipiv.synthesize(field))


def test_a_flow_cannot_lead_to_the_servers_files(client, tmp_path):
    lumipiv.simulate(RIG, settle=0, snapshots=2, output=tmp_path / "private.nc").close()
    with h5py.File(tmp_path / "linked.nc", "w") as file:
        file["u"] = h5py.ExternalLink(str(tmp_path / "private.nc"), "u")
    with h5py.File(tmp_path / "raw.nc", "w") as file:
        file.create_dataset("u", (8, 8), "f4", external=[(str(tmp_path / "private.nc"), 0, 256)])
    for name in "linked.nc", "raw.nc":
        with pytest.raises(LumipivError, match="not stored in the file itself"):
            next(client.samples(tmp_path / name))
    request = synthesis_pb2.SynthesizeRequest(setup={"exact": str(tmp_path / "private.nc")})
    with pytest.raises(grpc.RpcError, match="no exact flow"):
        next(SynthesisServiceStub(client.channel).Synthesize(request))


@pytest.mark.parametrize(
    ("given", "code"),
    [
        ({"batch": 5000}, grpc.StatusCode.RESOURCE_EXHAUSTED),
        ({"batch": 4000}, grpc.StatusCode.RESOURCE_EXHAUSTED),
        ({"glare": 1}, grpc.StatusCode.INVALID_ARGUMENT),
    ],
)
def test_refusals_have_their_codes(client, given, code):
    with pytest.raises(LumipivError) as refusal:
        next(client.samples("uniform", **given))
    assert refusal.value.code == code
