import json
import shutil
import socket
import subprocess
import urllib.parse
import urllib.request

import numpy as np
import pytest
from recordings import drift, write
from servers import until

QUERIES = [
    'count(up{job="lumipiv"} == 1)',
    'rate(lumipiv_pairs_total{outcome="measured"}[1m]) > 0',
    'lumipiv_pairs_total{outcome="failed"} > 0',
    'lumipiv_pairs_total{outcome="skipped"} > 0',
    "histogram_quantile(0.99, rate(lumipiv_latency_seconds_bucket[1m])) > 0",
    "lumipiv_measured_share_sum / lumipiv_measured_share_count > 0.5",
    "lumipiv_queued_pairs",
    'lumipiv_calls_total{method="SubmitJob", code="OK"} > 0',
    'count(lumipiv_replicas{state="running"} > 0) >= 3',
    'lumipiv_jobs{state="succeeded"} > 0',
    'count(ray_lumipiv_replica_pairs_total{deployment="inference", outcome="measured"} > 0) >= 2',  # spread out
    "ray_lumipiv_replica_busy_seconds_total > 0",
    "ray_lumipiv_replica_measured_share_total > 0",
    'ray_lumipiv_jobs_ended_total{deployment="jobs", state="succeeded"} > 0',
]


@pytest.mark.skipif(not shutil.which("prometheus"), reason="needs prometheus: make tools")
def test_prometheus_scrapes_every_service_with_the_configuration_that_the_server_wrote(server, client, tmp_path):
    def ask(query):
        try:
            with urllib.request.urlopen(f"http://{place}/api/v1/query?query={urllib.parse.quote(query)}") as answer:
                return json.load(answer)["data"]["result"]
        except OSError:
            return []

    with socket.create_server(("127.0.0.1", 0)) as free:
        place = f"127.0.0.1:{free.getsockname()[1]}"
    flags = {"config.file": server.places["prometheus"], "storage.tsdb.path": tmp_path, "web.listen-address": place}
    prometheus = subprocess.Popen(["prometheus", *(f"--{name}={value}" for name, value in flags.items())])
    try:
        pair = np.tile(drift(), (1, 4, 4))
        client.jobs.wait(client.jobs.submit(write(tmp_path / "run", ["a.png", "b.png"], pair)))
        until(lambda: ask("lumipiv_streams"))
        list(client.stream([pair * 0, *[pair] * 50], name='a "name"} of a user'))
        list(client.stream([pair] * 50, live=True))
        for query in QUERIES:
            until(lambda: ask(query) or print(query), 40)  # noqa: B023
        assert "of a user" not in json.dumps(ask('{__name__=~".*lumipiv.*"}'))
    finally:
        prometheus.kill()
        prometheus.wait()
