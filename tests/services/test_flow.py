import json
import tomllib
from pathlib import Path

import grpc
import pytest
import xarray as xr
from servers import until

import lumipiv
from lumipiv.simulation_options import SimulationOptions
from lumipiv.v1 import common_pb2
from lumipiv.v1.flow_pb2 import SimulateRequest
from lumipiv.v1.flow_pb2_grpc import FlowServiceStub

TEXT = (Path(__file__).parents[2] / "examples" / "circle-100.toml").read_text()
RIG = tomllib.loads(TEXT)


def test_the_contract_names_every_option_as_python_does():
    assert {*common_pb2.SimulationOptions.DESCRIPTOR.fields_by_name, "device"} == set(SimulationOptions.model_fields)


def test_a_sweep_gives_the_local_files_though_a_replica_dies(command, client, server, tmp_path):
    for reynolds in 60, 80:
        (tmp_path / f"re{reynolds}.toml").write_text(TEXT.replace("reynolds = 100", f"reynolds = {reynolds}"))
    jobs = client.jobs.simulate(["re60.toml", "re80.toml"], settle=10, snapshots=3)
    until(lambda: server.replicas("flow"))[0].kill()
    ran = command(
        "simulate", "re60.toml", "re80.toml", "--settle", 10, "--snapshots", 3, "--server", server.address, "--json"
    )
    assert [(run["id"], run["reynolds"]) for run in json.loads(ran.out)["runs"]] == [(jobs[0].id, 60), (jobs[1].id, 80)]
    local = lumipiv.simulate("re80.toml", settle=10, snapshots=3)
    xr.testing.assert_identical(xr.load_dataset("re80.nc"), local)
    xr.testing.assert_identical(lumipiv.simulate("re80.toml", settle=10, snapshots=3, server=client), local)
    assert "3 snapshots, too short" in command("jobs", "fetch", jobs[0].id, "--server", server.address).out


@pytest.mark.parametrize(
    ("rig", "cause"),
    [
        (json.dumps(RIG | {"stream": {"reynolds": 1e6}}), "would fit with a Reynolds number"),
        (json.dumps(RIG | {"shadow": [{" Mask": __file__}]}), "names no files"),
        (json.dumps(__file__), "must be a JSON object"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=["reynolds", "mask", "path", "nesting"],
)
def test_one_bad_rig_refuses_the_whole_sweep(client, rig, cause):
    before = len(client.jobs.list())
    runs = [{"simulate": {"rig_json": one}} for one in (json.dumps(RIG), rig)]
    with pytest.raises(grpc.RpcError, match=f"run 2: .*{cause}") as refusal:
        FlowServiceStub(client.channel).Simulate(SimulateRequest(runs=runs))
    assert (refusal.value.code(), len(client.jobs.list())) == (grpc.StatusCode.INVALID_ARGUMENT, before)
