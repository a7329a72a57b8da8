import hashlib
import json
import os

import grpc
import numpy as np
import pytest
import xarray as xr
from grpc import StatusCode as Code
from PIL import Image
from recordings import SHAPE, ab_names, bursts, drift, names_in, write, write_long_recording
from servers import until

import lumipiv
from lumipiv import LumipivError
from lumipiv.v1 import jobs_pb2 as pb
from lumipiv.v1.jobs_pb2_grpc import JobServiceStub


@pytest.fixture
def stub(client):
    return JobServiceStub(client.channel)


def code_of(call):
    with pytest.raises((grpc.RpcError, LumipivError)) as error:
        call()
    return error.value.code() if isinstance(error.value, grpc.RpcError) else error.value.code


def test_uploaded_work_gives_the_local_file_and_is_safe_to_repeat(command, server, client, stub, tmp_path):
    write(tmp_path / "run [1]", [*ab_names(4), "p9_a.png"], bursts(5)[:9])
    (tmp_path / "run [1]" / "p2_b.png").write_bytes(b"damaged")
    Image.fromarray(np.broadcast_to(np.arange(SHAPE[1]) < 20, SHAPE)).save(tmp_path / "wall.png")
    words = "run [1]", "--mask", "wall.png", "--dt", "100us", "--rate", "10Hz", "--json"
    at = "--server", server.address
    here = json.loads(command("measure", *words, "-o", "here.nc").out)
    there = json.loads(command("jobs", "submit", *words, *at, "-o", "there.nc").out)
    xr.testing.assert_identical(xr.load_dataset("there.nc"), xr.load_dataset("here.nc"))
    assert there["failed"] == here["failed"] != []
    assert "left out, for want of a partner: p9_a.png" in there["notices"]

    again = json.loads(command("jobs", "submit", *words, *at).out)
    assert (again["id"], again["state"], again["done"], again["notices"]) == (there["id"], "succeeded", 4, [])
    assert f"{there['id']}" in command("jobs", *at).out
    assert "succeeded" in command("jobs", "watch", there["id"][:6].upper(), *at).out
    assert "already exists" in command("jobs", "fetch", there["id"], "-o", "here.nc", *at).err
    assert client.jobs.cancel(there["id"]).state == "succeeded"
    content = (tmp_path / "there.nc").read_bytes()
    rest = stub.FetchResult(pb.FetchResultRequest(id=there["id"], offset=100))
    assert b"".join(piece.content for piece in rest) == content[100:]
    beyond = pb.FetchResultRequest(id=there["id"], offset=len(content) + 1)
    assert code_of(lambda: list(stub.FetchResult(beyond))) == Code.OUT_OF_RANGE

    other = client.jobs.wait(client.jobs.submit("run [1]", name="a\x1b[2J\nb"))
    assert r"a\x1b[2J\nb" in command("jobs", "list", *at).out
    first = stub.ListJobs(pb.ListJobsRequest(page_size=1))
    second = stub.ListJobs(pb.ListJobsRequest(page_size=1, page_token=first.next_page_token))
    assert [job.id for job in (*first.jobs, *second.jobs)] == [other.id, there["id"]]

    def is_stored(name):
        return (server.storage / "uploads" / hashlib.sha256((tmp_path / name).read_bytes()).hexdigest()).exists()

    assert command("jobs", "delete", there["id"], *at).code == 0
    assert code_of(lambda: client.jobs.get(there["id"])) == Code.NOT_FOUND
    assert (is_stored("wall.png"), is_stored("run [1]/p0_a.png")) == (False, True)


def test_changed_files_in_a_root_are_a_new_job(client, server, tmp_path):
    ids = set()
    for right in 1, 3:
        write(server.root / "changing", ["a.png", "b.png"], drift(right=right))
        job = client.jobs.submit("server:changing/*.png")
        ids.add(job.id)
        result = xr.load_dataset(client.jobs.fetch(job, tmp_path / "run.nc", overwrite=True))
        assert result.u.median() == pytest.approx(right, abs=0.05)
    assert (len(ids), job.name) == (2, "changing")


def test_a_job_carries_on_after_its_worker_is_killed_and_after_it_is_cancelled(client, server, stub, tmp_path):
    folder = write_long_recording(server.root / "long")
    job = client.jobs.submit(f"server:{folder}", preset="best")
    assert code_of(lambda: list(stub.FetchResult(pb.FetchResultRequest(id=job.id)))) == Code.FAILED_PRECONDITION
    assert code_of(lambda: client.jobs.delete(job)) == Code.FAILED_PRECONDITION
    until(lambda: client.jobs.get(job).done)
    server.processes("ray::Runner")[0].kill()
    until(lambda: list(server.storage.glob(f"jobs/{job.id}/parts/*/0")))
    assert client.jobs.cancel(job).state == "cancelled"
    until(lambda: not server.processes("ray::Runner"))
    with pytest.raises(LumipivError, match="was cancelled"):
        client.jobs.fetch(job, tmp_path / "run.nc")

    seen = list(client.jobs.watch(client.jobs.submit(f"server:{folder}", preset="best")))
    assert [one.done for one in seen] == sorted(one.done for one in seen)
    assert (seen[-1].id, seen[-1].state, seen[-1].done) == (job.id, "succeeded", seen[-1].total)
    assert 0 < seen[-1].summary["resumed"] < seen[-1].total
    result = xr.load_dataset(client.jobs.fetch(job, tmp_path / "run.nc"))
    xr.testing.assert_equal(result.u[:3], lumipiv.measure(folder, preset="best", range="0:3").u)
    np.testing.assert_allclose(result.u.median(["y", "x"]), 1 + np.arange(len(result.t)) % 3, atol=0.05)
    assert names_in(server.storage / "jobs" / job.id) == ["job.json", "request.json", "result"]


def test_a_failed_job_names_the_cause_in_the_clients_own_paths(command, server, tmp_path):
    write(tmp_path / "two", ["left1.png", "left2.png", "right1.png", "right2.png"], drift(4))
    ran = command("jobs", "submit", "two", "-o", "run.nc", "--server", server.address)
    assert (ran.code, (tmp_path / "run.nc").exists()) == (1, False)
    assert f"such as '{tmp_path}/two/left*.png'" in ran.err


def test_files_outside_the_roots_cannot_be_named(client, server, stub, tmp_path):
    outside = write(tmp_path / "private", ["a.png", "b.png"], drift())
    inside = write(server.root / "linked", ["a.png"], drift()[:1])
    (inside / "b.png").symlink_to(outside / "b.png")
    (server.root / "door").symlink_to(outside)
    names = outside, tmp_path / "absent", os.path.relpath(outside, server.root), "linked", "door", "d*r/*.png", "d*"
    for name in names:
        assert code_of(lambda: client.jobs.submit(f"server:{name}")) == Code.PERMISSION_DENIED, name  # noqa: B023
    assert code_of(lambda: client.jobs.submit(outside, mask=f"server:{outside}/a.png")) == Code.PERMISSION_DENIED
    assert code_of(lambda: client.jobs.submit("server:absent")) == Code.NOT_FOUND

    never_uploaded = stub.SubmitJob(pb.SubmitJobRequest(measure={"inputs": [str(outside)]})).job
    with pytest.raises(LumipivError, match="does not exist"):
        client.jobs.wait(never_uploaded.id)


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        ({}, Code.INVALID_ARGUMENT),
        ({"measure": {}}, Code.INVALID_ARGUMENT),
        ({"measure": {"inputs": ["a\0"]}}, Code.INVALID_ARGUMENT),
        ({"measure": {"inputs": ["server:" + "a" * 300]}}, Code.NOT_FOUND),
        ({"measure": {"inputs": ["a"], "options": {"preset": "quick"}}}, Code.INVALID_ARGUMENT),
        ({"measure": {"inputs": ["../a"]}}, Code.PERMISSION_DENIED),
        ({"measure": {"inputs": ["a"]}, "files": [{"path": "../a", "sha256": "0" * 64}]}, Code.PERMISSION_DENIED),
        ({"measure": {"inputs": ["a"]}, "files": [{"path": "a", "sha256": "../lumipiv.txt"}]}, Code.INVALID_ARGUMENT),
        ({"measure": {"inputs": ["a"]}, "files": [{"path": "a", "sha256": "0" * 64}]}, Code.FAILED_PRECONDITION),
    ],
)
def test_bad_work_is_refused_at_once(stub, request_, code):
    assert code_of(lambda: stub.SubmitJob(pb.SubmitJobRequest(**request_))) == code


def test_an_upload_that_does_not_match_its_digest_is_not_kept(stub):
    digest = hashlib.sha256(b"whole").hexdigest()
    wanted = pb.FindMissingFilesRequest(sha256=[digest])
    pieces = [pb.UploadFileRequest(sha256=digest, content=b"who"), pb.UploadFileRequest(content=b"le")]
    assert code_of(lambda: stub.UploadFile(iter(pieces[:1]))) == Code.INVALID_ARGUMENT
    assert stub.FindMissingFiles(wanted).sha256 == [digest]
    stub.UploadFile(iter(pieces))
    assert stub.FindMissingFiles(wanted).sha256 == []


def test_refusals_leave_no_traceback_in_the_servers_log(client, server):
    before = len(server.log.read_text())
    assert code_of(lambda: client.jobs.get("none")) == Code.NOT_FOUND
    client.jobs.wait(client.jobs.submit(write(server.root / "quiet", ["a.png", "b.png"], drift())))  # logs lag
    assert "there is no job" not in server.log.read_text()[before:]
