"""Servers of their own: killed in part, stopped, started again, opened to others, and joined to a cluster."""

import itertools
import json
import os
import signal
import socket
import ssl
import subprocess
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
import trustme
import xarray as xr
from grpc import StatusCode as Code
from recordings import drift, write_long_recording
from served_rig import OPTIONS, RIG, held_at_a_checkpoint
from servers import Server, until

import lumipiv
from lumipiv import Client, LumipivError
from lumipiv.learning.model import read_model
from lumipiv_services.cluster import ON_LOOPBACK, QUIET

PAIRS = [drift(right=right) for right in (1, 2, 3)]
IS_ISOLATED = sys.platform == "linux" and [name for name, one in psutil.net_if_stats().items() if one.isup] == ["lo"]
isolated = pytest.mark.skipif(not IS_ISOLATED, reason="needs a network of its own: run it through tests/isolated")


def attempts_to_leave():
    """Where loopback is the only network, the kernel counts each packet or connection that is meant for another."""
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    sixes = Path("/proc/net/snmp6")
    counts = dict(line.split() for line in sixes.read_text().splitlines()) if sixes.exists() else {}
    return int(values[names.index("OutNoRoutes")]) + int(counts.get("Ip6OutNoRoutes", 0))


def listeners(processes):
    sockets = [one for process in processes for one in process.net_connections("inet")]
    return {one.laddr for one in sockets if one.status == psutil.CONN_LISTEN or one.type == socket.SOCK_DGRAM}


def are_alive(processes):
    return [one for one in processes if one.is_running() and one.status() != psutil.STATUS_ZOMBIE]


class Listener:
    """An endless stream, whose every answer is checked."""

    def __init__(self, client, **options):
        self.heard, self.goes_on = 0, True
        pairs = itertools.takewhile(lambda _: self.goes_on, itertools.cycle(PAIRS))
        self._work = ThreadPoolExecutor(1).submit(self._listen, client.stream(pairs, preset="fast", **options))

    def _listen(self, answers):
        for answer in answers:
            assert (answer.sequence, round(np.nanmedian(answer.values["u"]))) == (self.heard, 1 + self.heard % 3)
            self.heard += 1

    def hear(self, more):
        wanted = self.heard + more
        until(lambda: self.heard >= wanted or self._work.done(), pause=0.01)
        assert not self._work.done(), self._work.exception()

    def end(self):
        self.goes_on = False
        self._work.result(90)


def assert_listens_on_loopback_alone(server):
    heard = listeners([psutil.Process(server.process.pid), *server.processes()])
    assert {place.ip.removeprefix("::ffff:") for place in heard} == {"127.0.0.1"}


def assert_a_stop_drains(server):
    def camera():
        yield from [np.tile(PAIRS[0], (1, 10, 10))] * 3
        until(
            lambda: server.metric("lumipiv_pairs_total") + server.metric("lumipiv_queued_pairs") == had + 3, pause=0.01
        )
        os.killpg(server.process.pid, signal.SIGTERM)  # as `timeout` sends it
        server.process.wait()

    answered, had = [], server.metric("lumipiv_pairs_total")
    with Client(server.address, patience=0) as client, pytest.raises(LumipivError, match="went away"):
        answered.extend(answer.sequence for answer in client.stream(camera(), preset="best"))
    assert (answered, server.process.wait(60)) == ([0, 1, 2], 0)


def assert_trained_as_here(file):
    """By one worker that was never interrupted."""
    there, here = read_model(file), read_model(lumipiv.train(RIG, output=file.with_stem("here"), **OPTIONS)["output"])
    losses = [[(line["loss"], line["held_out"]) for line in model.card["history"]] for model in (there, here)]
    np.testing.assert_allclose(*losses, rtol=1e-3)
    first, ours, theirs = (
        np.concatenate([values.ravel() for _, values in sorted(model.part("network").items())])
        for model in (read_model("general"), here, there)
    )
    assert np.linalg.norm(theirs - ours) < 1e-3 * np.linalg.norm(ours - first)


def test_all_work_outlasts_the_death_of_each_part_and_a_restart_and_stays_on_this_machine(tmp_path):
    """In one test, since each start of a server costs as much as the rest."""
    before = IS_ISOLATED and attempts_to_leave()
    folder = write_long_recording(tmp_path / "root" / "long")
    words = "--root", folder.parent
    with Server(tmp_path, *words) as first, Client(first.address) as client:
        streams = [Listener(client), Listener(client)]
        job = client.jobs.submit("server:long", preset="best")
        until(lambda: client.jobs.get(job).done)
        for service in "inference", "jobs", "gateway":
            first.replicas(service)[0].kill()
            if service == "inference":
                until(lambda: first.metric("lumipiv_retries_total", service="inference"))
        for stream in streams:
            stream.hear(300)
            stream.end()
        client.jobs.wait(job)

        training = client.jobs.train(RIG, name="wake", workers=2, **OPTIONS)
        lost, other = held_at_a_checkpoint(first, training, 2)
        assert_listens_on_loopback_alone(first)
        assert Path(first.places["prometheus"]).parent.stat().st_mode & 0o077 == 0  # Ray's token is in it
        lost.kill()
        other.resume()
        until(lambda: not are_alive([other]))
        held_at_a_checkpoint(first, training, 2)

        late = client.jobs.submit("server:long", preset="best", dt="1ms")
        until(lambda: list(first.storage.glob(f"jobs/{late.id}/parts/*/0")))
        general = read_model("general")
        client.models.push(general, "filler")
        stream, processes = Listener(client, model="filler"), first.processes()
        stream.hear(10)
        client.models.push(replace(general, card=general.card | {"widening": 2}), "filler")
        os.killpg(first.process.pid, signal.SIGINT)  # as a terminal sends Ctrl-C
        assert first.process.wait(60) == 0
        assert are_alive(processes) == []
        assert not Path(first.places["prometheus"]).parent.exists()

        (first.storage / "jobs" / ("0" * 16)).mkdir()
        (first.storage / "jobs" / ("0" * 16) / "job.json").write_text("damaged")
        port = first.address.rpartition(":")[2]
        again = "--port", port, "--page-port", 0, "--storage", first.storage.as_uri()
        with Server(tmp_path, *words, *again) as second:
            stream.hear(300)  # which the client would refuse from another version of its model
            stream.end()
            listed = [one.id for one in client.jobs.list() if one.kind != "simulate"]
            assert listed == [late.id, training.id, job.id]
            assert client.jobs.wait(late).summary["resumed"] > 0
            for one, frames_a_second in (job, 1), (late, 1000):
                u = xr.load_dataset(client.jobs.fetch(one, tmp_path / f"{one.id}.nc")).u.median(["y", "x"])
                np.testing.assert_allclose(u / frames_a_second, 1 + np.arange(240) % 3, atol=0.05)
            assert 10 <= client.jobs.wait(training).summary["resumed"] < OPTIONS["steps"]
            assert_trained_as_here(client.models.fetch("wake@1", tmp_path / "there.model"))
            assert_a_stop_drains(second)
    assert not IS_ISOLATED or attempts_to_leave() == before


def test_a_server_for_others_needs_its_token_and_tls_and_scales_from_nothing(tmp_path, command):
    authority, token = trustme.CA(), "a-token-of-enough-length"
    host = "0.0.0.0" if IS_ISOLATED else "127.0.0.1"
    issued = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    (tmp_path / "token").write_text(f"{token}\r\n")
    (tmp_path / "server.toml").write_text(
        f'host = "{host}"\nservices = ["inference"]\ntoken_file = "token"\ncert = "cert.pem"\nkey = "key.pem"\n'
        "[inference]\ncpus = 0.5\nmin_replicas = 0\nmax_replicas = 2\ndownscale_delay = 1\n"
    )
    trusting = ssl.create_default_context(cafile=tmp_path / "ca.pem")
    with Server(tmp_path, "--config", tmp_path / "server.toml") as server:
        address, page = (f"127.0.0.1:{place.strip('/').rpartition(':')[2]}" for place in (server.address, server.page))
        wide = {place.port for place in listeners(server.processes()) if "127.0.0.1" not in place.ip}
        assert wide <= {int(place.rpartition(":")[2]) for place in (address, page)}
        assert server.replicas("jobs") == server.replicas("inference") == []

        for given, code in ({}, Code.UNAVAILABLE), ({"ca": "ca.pem"}, Code.UNAUTHENTICATED):
            for wrong in None, token + "x":
                with Client(address, token=wrong, **given) as client, pytest.raises(LumipivError) as refusal:
                    client.measure(PAIRS[0])
                assert refusal.value.code == code
        ran = command("jobs", "--server", address, "--ca", "ca.pem", "--token-file", "token")
        assert "does not run /lumipiv.v1.JobService" in ran.err

        for path in "", "metrics":
            with pytest.raises(urllib.error.HTTPError, match="401") as refusal:
                urllib.request.urlopen(f"https://{page}/{path}", context=trusting)
            refusal.value.close()
            request = urllib.request.Request(f"https://{page}/{path}", headers={"Authorization": f"Bearer {token}"})
            with urllib.request.urlopen(request, context=trusting) as answer:
                assert b"lumipiv" in answer.read()
        with pytest.raises(OSError):
            urllib.request.urlopen(f"http://{page}/")

        with Client(address, token=token, ca="ca.pem") as client:
            stream = Listener(client)
            until(lambda: len(server.replicas("inference")) == 2)
            stream.hear(100)
            stream.end()
            with pytest.raises(LumipivError, match="needs the service jobs"):
                client.measure(PAIRS[0], model="wake")
        until(lambda: not server.replicas("inference"))
        processes = server.processes("ray::Serve")  # Ray's own two agents take a minute longer to notice
        server.process.kill()
        until(lambda: not are_alive(processes))
    assert token not in server.log.read_text()


@isolated
def test_it_joins_a_cluster_and_leaves_it_running(tmp_path, tmp_path_factory):
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    env = (
        os.environ | QUIET | ON_LOOPBACK | {"HOME": str(tmp_path), "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "t" * 32}
    )
    start = "import ray, sys; print(ray.init('local', include_dashboard=False).address_info['address'], flush=True)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", f"{start}; sys.stdin.read()"], env=env, **pipes) as head:
        cluster = psutil.Process(head.pid)

        def titles():
            return " ".join(one.info["name"] for one in psutil.process_iter(["name"]) if cluster in one.parents())

        with Server(tmp_path, "--ray", head.stdout.readline().strip(), env=env) as server:
            with Client(server.address) as client:
                assert client.measure(PAIRS[1]).u.median() == pytest.approx(2, abs=0.05)
            assert server.processes("raylet") == []
            assert "ServeRepli" in titles()
            assert len(json.loads(Path(server.places["prometheus"]).read_text())["scrape_configs"]) == 1
        until(lambda: "ServeRepli" not in titles())
        assert "raylet" in titles()


@isolated
def test_a_full_storage_is_cleared_of_stray_uploads_and_rays_death_ends_the_server(tmp_path):
    small, stray = tmp_path / "storage", "f" * 64
    small.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", small], check=True)
    (small / "uploads").mkdir()
    (small / "uploads" / stray).write_bytes(bytes(2**21))
    try:
        with Server(tmp_path, "--services", "jobs") as server, Client(server.address) as client:
            assert "No space left" in server.places["notices"][0]
            with pytest.raises(LumipivError, match="No space left"):
                client.jobs.submit(write_long_recording(tmp_path / "run", 1))
            assert not (small / "uploads" / stray).exists()
            with pytest.raises(LumipivError, match="needs inference"):
                client.jobs.submit(tmp_path / "run")
            processes = server.processes()
            server.processes("raylet/raylet")[0].kill()
            assert server.process.wait(60) == 1
            until(lambda: not are_alive(processes))
    finally:
        subprocess.run(["umount", "--lazy", small], check=True)
