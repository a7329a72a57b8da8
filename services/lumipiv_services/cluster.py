"""Starts or joins Ray so that it tells no one, and listens no wider than it must."""

import logging
import os
import secrets
import signal
import site
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

import psutil

from lumipiv.errors import LumipivError

# Ray reads these as it is imported.
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",  # it reports once even when opted out
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",  # or a call after its end would start another Ray, with its own defaults
    "RAY_COLOR_PREFIX": "0",
}
ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
IN_WORKERS = {
    "PYTHONWARNINGS": "ignore",  # Ray warns of its own deprecated calls
    "RAY_SERVE_QUEUE_LENGTH_RESPONSE_DEADLINE_S": "1",  # or a busy machine is reported as a slow network
    "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "2000",
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.25",  # each turn takes a core from a pair for some milliseconds
    # glibc would give each message's memory back, and fault it in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
}
STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
RAY_TOKEN = "ray-token"


@contextmanager
def ray_session(address: str | None, folder: Path) -> Iterator[None]:
    """With no address, Ray is started here with its files in the private `folder`, and ends with the block."""
    os.environ.update(QUIET)
    try:
        if address is None:
            _start(folder)
        else:
            _join(address)
        yield
    finally:
        on_stop_signals(signal.SIG_IGN)  # what is left is quick, and must not be left undone
        descendants = psutil.Process().children(recursive=True)  # first, as they are orphaned one by one
        if ray := sys.modules.get("ray"):
            ray.shutdown()
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(descendants, timeout=3)


def on_stop_signals(handler: Any) -> None:
    for number in STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup still holds
            signal.signal(number, handler)


def wait_while_ray_runs() -> NoReturn:
    """A Ray that was started here ends with either of its two main processes."""
    vital = [child for child in psutil.Process().children() if child.name() in ("raylet", "gcs_server")]
    while all(child.status() != psutil.STATUS_ZOMBIE for child in vital):
        time.sleep(0.2)
    raise LumipivError("Ray has stopped, perhaps for want of memory. Start the server again, and its jobs resume")


def _start(folder: Path) -> None:
    # The token keeps other users of this machine, and pages in a browser, from running code through Ray's ports.
    (folder / RAY_TOKEN).write_text(secrets.token_hex(32))
    os.environ.pop("RAY_AUTH_TOKEN", None)
    os.environ.update(ON_LOOPBACK, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN_PATH=str(folder / RAY_TOKEN))
    import ray

    # Unless it finds this file at home, Ray asks the cloud metadata addresses where it is.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    home = str(Path.home())
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())  # or pip's --user packages would be lost
    os.environ["HOME"] = str(folder)
    # Its processes inherit this, and so stay for the drain when a signal goes to our whole process group.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        ray.init(
            "local",
            include_dashboard=False,
            logging_level=logging.ERROR,
            runtime_env={"env_vars": IN_WORKERS | {"HOME": home}},  # for our own code's caches and credentials
            _temp_dir=str(folder / "ray"),  # Ray opens this one to everybody
        )
    finally:
        os.environ["HOME"] = home
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)


def _join(address: str) -> None:
    import ray

    if "://" in address:
        raise LumipivError("ray: give the head's HOST:PORT, or auto, and run this on a machine of the cluster")
    try:
        ray.init(address, logging_level=logging.ERROR, runtime_env={"env_vars": IN_WORKERS})
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise LumipivError(f"cannot join Ray at {address}, from a machine that must be part of it: {error}") from None
