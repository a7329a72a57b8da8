"""The model store, and models in the inference service."""

import hashlib
import json
import queue
from dataclasses import replace

import grpc
import numpy as np
import pytest
import xarray as xr
from grpc import StatusCode as Code
from PIL import Image
from recordings import SHAPE, ab_names, bursts, drift, write

import lumipiv
from lumipiv import LumipivError, Shot
from lumipiv.learning.model import LARGEST_FILE, read_model
from lumipiv.v1.inference_pb2 import MeasureRequest
from lumipiv.v1.inference_pb2_grpc import InferenceServiceStub
from lumipiv.v1.jobs_pb2 import SubmitJobRequest
from lumipiv.v1.jobs_pb2_grpc import JobServiceStub
from lumipiv.wire.inference import encode_shots
from lumipiv_services.jobs.models import ModelStore
from lumipiv_services.storage import Storage

PAIR = drift()
HIDDEN = np.zeros(SHAPE, bool)
HIDDEN[32:64, 48:80] = True


def wary(widening):
    """The general model, with its deviations that many times as wide."""
    general = read_model("general")
    return replace(general, card=general.card | {"widening": widening}, name=f"wary{widening}")


def doubt(field):
    return np.median(np.asarray(field["u_std"])[np.asarray(field["status"]) == 2])


def assert_alike(there, here):
    """But for rounding, which depends on torch's threads."""
    xr.testing.assert_allclose(there, here, atol=1e-4)
    assert there.attrs == here.attrs and (there.status == 2).any()


@pytest.mark.parametrize("model", ["general", "own.model"])
def test_a_model_from_here_gives_the_local_result(command, server, tmp_path, model):
    write(tmp_path / "run", ab_names(2), bursts(2))
    Image.fromarray(HIDDEN).save(tmp_path / "dark.png")
    (tmp_path / "own.model").write_bytes(wary(3).to_bytes())
    words, at = ("run", "--hidden", "dark.png", "--model", model), ("--server", server.address)
    for how in ("measure", *words), ("measure", *words, *at), ("jobs", "submit", *words, *at):
        assert command(*how, "-o", f"{len(how)}.nc").code == 0
    here, *there = map(xr.load_dataset, ["6.nc", "8.nc", "9.nc"])
    for one in there:
        assert_alike(one, here)
    assert command("stream", *words, *at, "--no-watch", "-o", "streamed.nc").code == 0
    streamed = xr.load_dataset("streamed.nc")
    np.testing.assert_allclose(streamed.u_std, here.u_std, atol=1e-4)
    assert json.loads(streamed.attrs["settings"])["model_sha256"] == read_model(model).sha256


def test_streams_and_jobs_keep_their_version_while_others_are_published(command, server, client, tmp_path):
    at, pairs = ("--server", server.address), queue.Queue()
    (tmp_path / "Pinned.model").write_bytes(wary(1).to_bytes())
    assert "pinned@1" in command("models", "push", "Pinned.model", *at).out
    answers = client.stream((PAIR for _ in iter(pairs.get, False)), model="pinned", hidden=HIDDEN)
    pairs.put(True)
    first = next(answers)
    folder = write(tmp_path / "run", ab_names(1), PAIR)
    request = SubmitJobRequest(measure={"inputs": ["server:pinned"], "options": {"model": "pinned"}})
    folder.rename(server.root / "pinned")
    job = JobServiceStub(client.channel).SubmitJob(request).job

    assert [str(client.models.push(wary(4), "pinned")) for _ in range(2)] == ["pinned@2"] * 2
    newer = client.measure(PAIR, model="pinned", hidden=HIDDEN)
    pairs.put(True)
    pairs.put(False)
    (second,) = answers
    assert doubt(second.values) == doubt(first.values) == pytest.approx(doubt(newer) / 4)
    fetched = xr.load_dataset(client.jobs.fetch(job.id, "job.nc"))
    for attrs, version, widening in (second.attrs, 1, 1), (fetched.attrs, 1, 1), (newer.attrs, 2, 4):
        settings = json.loads(attrs["settings"])
        assert (settings["model"], settings["model_sha256"]) == (f"pinned@{version}", wary(widening).sha256)
    assert JobServiceStub(client.channel).SubmitJob(request).job.id != job.id
    response = measure_plainly(client, "PINNED")
    assert (response.model, response.model_sha256) == ("pinned@2", wary(4).sha256)

    assert "pinned@3" in command("models", "push", "pinned@1", *at).out
    listed = [one for one in json.loads(command("models", *at, "--json").out)["models"] if one["name"] == "pinned"]
    assert [one["sha256"] for one in listed] == [wary(widening).sha256 for widening in (1, 4, 1)]
    assert command("models", "fetch", "pinned@2", *at).code == 0
    assert (tmp_path / "pinned@2.model").read_bytes() == wary(4).to_bytes()
    assert "already exists" in command("models", "fetch", "pinned@2", *at).err
    (tmp_path / "pinned").write_bytes(wary(2).to_bytes())
    assert [client.models.resolved(name).card["widening"] for name in ("pinned", "server:pinned")] == [2, 1]


def measure_plainly(client, model):
    request = MeasureRequest(setup={"options": {"model": model}}, frames={"arrow_ipc": encode_shots([Shot(PAIR, 0)])})
    return InferenceServiceStub(client.channel).Measure(request)


def test_a_model_that_is_a_path_absent_damaged_oversized_or_ill_fitting_is_refused(client, server, tmp_path):
    def stored(content, size=None):
        digest = hashlib.sha256(content).hexdigest()
        (server.storage / "uploads").mkdir(exist_ok=True)
        with (server.storage / "uploads" / digest).open("wb") as file:
            file.write(content)
            file.truncate(size)
        return f"sha256:{digest}"

    (tmp_path / "real.model").write_bytes(wary(5).to_bytes())
    misfit = replace(wary(5), arrays={"network/stem.weight": np.zeros(3, np.float32)})
    for model, code, cause in [
        (str(tmp_path / "real.model"), Code.INVALID_ARGUMENT, "opens no path"),
        ("../lumipiv.txt", Code.INVALID_ARGUMENT, "opens no path"),
        ("sha256:../lumipiv.txt", Code.INVALID_ARGUMENT, "hexadecimal"),
        ("", Code.INVALID_ARGUMENT, "give general"),
        ("absent", Code.NOT_FOUND, "no model 'absent'"),
        ("sha256:" + "0" * 64, Code.NOT_FOUND, "not uploaded"),
        (stored(wary(5).to_bytes()[:-1]), Code.INVALID_ARGUMENT, "damaged"),
        (stored(b"large", LARGEST_FILE + 1), Code.RESOURCE_EXHAUSTED, "limit of 128 MB"),
    ]:
        work = SubmitJobRequest(measure={"inputs": ["run"], "options": {"model": model}})
        for ask in lambda: measure_plainly(client, model), lambda: JobServiceStub(client.channel).SubmitJob(work):  # noqa: B023
            with pytest.raises(grpc.RpcError) as refusal:
                ask()
            assert refusal.value.code() == code and cause in refusal.value.details(), model
    for model, cause in (misfit, "do not fit"), (replace(misfit, card={"kind": "single"}), "damaged"):
        with pytest.raises(LumipivError, match=cause):
            client.measure(PAIR, model=model)
        with pytest.raises(LumipivError, match=cause):
            client.models.push(model, "misfit")
    with pytest.raises(LumipivError, match="no file 'misfit' here, and the server's store has no model 'misfit'"):
        lumipiv.measure(PAIR, model="misfit", server=client)


def test_a_version_that_is_damaged_in_the_storage_is_named_and_never_replaced(tmp_path):
    store = ModelStore(Storage(str(tmp_path)))
    store.add("wake", "general", "")
    content = bytearray((tmp_path / "models/wake/1.model").read_bytes())
    content[-4] ^= 1
    (tmp_path / "models/wake/1.model").write_bytes(content)
    (tmp_path / "models/wake/2.model").write_bytes(b"cut short before its record was written")
    with pytest.raises(LumipivError, match="wake@1: its file in the storage is damaged"):
        store.load("wake")
    assert store.add("wake", "general", "").version == 2
    assert (store.load("wake").name, (tmp_path / "models/wake/1.model").read_bytes()) == ("wake@2", content)
    with pytest.raises(LumipivError, match="no version 3 of wake"):
        store.load("wake@3")
