"""Training as a job. test_lifetime.py has two workers, their deaths, a restart, and the match with a local training."""

import json
import tomllib
from contextlib import suppress

import grpc
import numpy as np
import psutil
import pytest
from grpc import StatusCode as Code
from served_rig import OPTIONS, RIG, TEXT, held_at_a_checkpoint
from servers import until

import lumipiv
from lumipiv import LumipivError
from lumipiv.learning.model import read_model
from lumipiv.rig import read_rig
from lumipiv.training_options import TrainingOptions
from lumipiv.v1 import common_pb2
from lumipiv.v1.jobs_pb2 import SubmitJobRequest
from lumipiv.v1.jobs_pb2_grpc import JobServiceStub
from lumipiv.wire import arrow
from lumipiv_services.training.ahead import Ahead
from lumipiv_services.training.crew import Crew


def test_the_contract_names_every_option_as_python_does():
    assert {*common_pb2.TrainingOptions.DESCRIPTOR.fields_by_name, "device"} == set(TrainingOptions.model_fields)


def test_a_training_outlasts_its_client_and_a_cancellation_and_enters_the_store(command, server, client, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    (tmp_path / "My Wake.toml").write_text(TEXT)
    (simulated,) = client.jobs.simulate("My Wake.toml", dimensions=2, snapshots=12, settle=2)
    with pytest.raises(KeyboardInterrupt):
        lumipiv.train("My Wake.toml", output="wake.model", server=server.address, progress=interrupt, **OPTIONS)
    (job,) = (one for one in client.jobs.list() if one.name == "my-wake")
    (worker,) = held_at_a_checkpoint(server, job, 1)
    step, trained, held_out = until(lambda: client.jobs.get(job).losses)[-1]
    until(lambda: server.metric("lumipiv_training_steps", id=job.id) >= step)
    assert client.jobs.cancel(job).state == "cancelled"
    with suppress(psutil.NoSuchProcess):
        worker.resume()
    until(lambda: not server.processes("ray::Train") and not worker.is_running())

    simulations = {one.id: one.submitted for one in client.jobs.list() if one.kind == "simulate"}
    flags = [word for name, value in OPTIONS.items() for word in (f"--{name}", value)]
    ran = command("train", "My Wake.toml", "-o", "wake.model", *flags, "--server", server.address, "--json")
    summary, model = json.loads(ran.out), read_model(tmp_path / "wake.model")
    assert (summary["id"], summary["model"], summary["workers"]) == (job.id, "my-wake@1", 1)
    assert step <= summary["resumed"] < OPTIONS["steps"]
    assert {one.id: one.submitted for one in client.jobs.list() if one.kind == "simulate"} == simulations
    assert sorted(one.name[:5] for one in client.jobs.list() if one.name.endswith("for my-wake")) == ["Re 48", "Re 72"]
    assert "<html" in (tmp_path / "wake.model.html").read_text()
    stored = client.models.get("my-wake")
    assert (stored.sha256, stored.job) == (model.sha256, job.id)

    losses = [(line["step"], line["loss"], line["held_out"]) for line in model.card["history"]]
    assert client.jobs.get(job).losses == losses and (step, trained, held_out) in losses
    until(lambda: server.metric("lumipiv_training_loss", id=job.id, set="held_out") == losses[-1][2])
    assert "my-wake@1 in the server's store" in command("jobs", "fetch", job.id, "--server", server.address).out
    assert (tmp_path / f"{job.id}.model").read_bytes() == model.to_bytes()

    frames = lumipiv.synthesize(client.jobs.fetch(simulated, "flow.nc"), start=11).frames.values
    part = {"region": "column=16:,row=8:", "mask": read_rig(RIG).mask(), "hidden": read_rig(RIG).shadow()}
    here, there = lumipiv.measure(frames, model="wake.model", **part), client.measure(frames, model="my-wake", **part)
    assert (there.status == 2).sum() > 80
    np.testing.assert_allclose(there.u, here.u, atol=1e-4)
    with pytest.raises(LumipivError, match="is for another rig"):
        client.measure(frames[:, :64], model="my-wake")


def test_a_cancelled_training_stops_the_simulations_that_nobody_else_wants(client):
    rig, endless = tomllib.loads(TEXT.replace("60}", "70}")), {"dimensions": 2, "settle": 10_000}
    job = client.jobs.train(rig, name="endless", **endless)
    until(lambda: client.jobs.get(job).unit == "D/U", 300)
    (shared,) = client.jobs.simulate([rig], **endless)
    client.jobs.cancel(job)
    states = {one.id: one.state for one in client.jobs.list() if one.name.endswith("for endless")}
    assert (states.pop(shared.id), list(states.values())) == ("running", ["cancelled"] * 2)
    client.jobs.cancel(shared)


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        ({"workers": 100_000}, "can place"),
        ({"workers": 0}, "at least 1"),
        ({"model_name": "../jobs"}, "name: give"),
        ({"model_name": "General"}, "comes with lumipiv"),
        ({"options": {"kind": "fil"}}, "Did you mean 'fill'"),
        ({"rig_json": json.dumps(RIG | {"shadow": [{"mask": __file__}]})}, "names no files"),
        ({"like": {"arrow_ipc": arrow.encode({"pixels": [__file__]})}}, "fixed_shape_tensor"),
    ],
)
def test_bad_work_is_refused_at_once(client, work, cause):
    request = SubmitJobRequest(train={"rig_json": json.dumps(RIG), "model_name": "bad"} | work)
    with pytest.raises(grpc.RpcError, match=cause) as refusal:
        JobServiceStub(client.channel).SubmitJob(request)
    assert refusal.value.code() == Code.INVALID_ARGUMENT


@pytest.mark.parametrize(
    "words", [("--workers", 2), ("--name", "wake"), ("--server", "127.0.0.1:1", "--cache", "kept")]
)
def test_a_flag_that_would_do_nothing_is_refused(command, words):
    assert f"{words[-2][2:]} " in command("train", "rig.toml", "-o", "wake.model", *words).err


@pytest.mark.parametrize(
    ("each", "beside", "nodes", "room"),
    [
        ((1, 0), [], [(2, 0)], 2),
        ((4, 0), [(4, 0)] * 3, [(16, 0)], 1),
        ((4, 0), [], [(6, 0), (6, 0)], 2),
        ((1, 1), [(1, 0.5)] * 3, [(16, 0), (8, 4)], 2),
        ((1, 1), [(1, 0.5)] * 3, [(8, 1)], 0),
    ],
)
def test_workers_fit_only_beside_the_replicas_that_they_need(each, beside, nodes, room):
    assert Crew(*each, None, False, beside).room(nodes) == room


def test_examples_are_made_ahead_once_each_and_never_past_the_end():
    made = []
    ahead = Ahead(lambda step, slots: made.append(step) or {"step": np.full(len(slots), step)}, steps=9)
    assert ahead(5, range(2))["step"].tolist() == [5, 5]
    until(lambda: len(made) == 4)
    assert [ahead(step, range(2))["step"][0] for step in (6, 7, 8)] == [6, 7, 8]
    ahead.close()
    assert made == [5, 6, 7, 8]
