"""A real `lumipiv serve`, for tests and benchmarks."""

import json
import signal
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

PROGRAM = Path(sys.executable).with_name("lumipiv")


def until(look, seconds=90, pause=0.1):
    """The first true thing that `look` gives. The limit only keeps a fault from hanging the run."""
    end = time.monotonic() + seconds
    while not (seen := look()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(pause)
    return seen


class Server:
    def __init__(self, folder, *words, env=None):
        self.storage, self.log = folder / "storage", folder / "server.log"
        defaults = {"--port": 0, "--storage": self.storage}
        words = [*words, *(word for flag in defaults.items() if flag[0] not in words for word in flag)]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [PROGRAM, "serve", "--json", *map(str, words)],
                stdout=subprocess.PIPE,
                stderr=log,
                env=env,
                start_new_session=True,
            )
        self.places = json.loads(self.process.stdout.readline() or "{}")
        if "server" not in self.places:
            self.stop()
            raise AssertionError(f"{self.places}\n{self.log.read_text()}")
        self.address, self.page = self.places["server"], self.places["page"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.communicate(timeout=60)
        finally:
            self.process.kill()
        return self.process.returncode

    def processes(self, title=""):
        """Its own descendants whose command line holds this."""
        found = []
        for process in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                if title in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def replicas(self, service):
        return self.processes(f"ServeReplica:lumipiv:{service}")

    def metric(self, name, **labels):
        """The sum of the gateway's samples with these labels."""
        with urllib.request.urlopen(self.places["metrics"]) as answer:
            families = text_string_to_metric_families(answer.read().decode())
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())
