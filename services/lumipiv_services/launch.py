"""`lumipiv serve`, from its checks to its last process."""

import logging
import os
import signal
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from lumipiv.errors import LumipivError
from lumipiv.wire.connection import address
from lumipiv_services.cluster import on_stop_signals, ray_session, wait_while_ray_runs
from lumipiv_services.config import Config
from lumipiv_services.prometheus import write_scrape_config
from lumipiv_services.storage import Storage

log = logging.getLogger("lumipiv.serve")


def run_server(config: Config, announce: Callable[[dict[str, str]], None]) -> None:
    """Returns after Ctrl-C or SIGTERM, once it has drained. `announce` is told where everything is."""
    on_stop_signals(signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        reserved = stack.enter_context(ExitStack())
        port = reserved.enter_context(_reserve(config.host, config.port, "--port"))
        page_port = (config.port and config.port + 1) if config.page_port is None else config.page_port
        page_port = reserved.enter_context(_reserve(config.host, page_port, "--page-port"))
        config = config.model_copy(update={"port": port, "page_port": page_port})
        places = _places(config)
        if "jobs" in config.services:
            storage = Storage(config.storage)
            stack.enter_context(storage.claimed())
            places["storage"] = storage.shown
        folder = Path(stack.enter_context(_private_folder()))
        log.info("starting. The first time, compiling takes a minute or two more")
        stack.enter_context(ray_session(config.ray, folder))
        on_stop_signals(signal.default_int_handler)  # Ray has put its own handler in
        reserved.close()
        stack.enter_context(_serving(config))
        announce(places | {"prometheus": str(write_scrape_config(config, folder))})
        wait_while_ray_runs()


def _private_folder() -> tempfile.TemporaryDirectory[str]:
    """Ray's sockets go in it, and their paths may be only about 100 bytes, so a long $TMPDIR will not do."""
    parent = os.environ.get("RAY_TMPDIR", "/tmp")
    return tempfile.TemporaryDirectory(prefix="lumipiv", dir=parent, ignore_cleanup_errors=True)


@contextmanager
def _reserve(host: str, port: int, flag: str) -> Iterator[int]:
    """Meets a port that is taken before Ray starts, and keeps Ray from taking it."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise LumipivError(f"cannot listen on {address(host, port)}: {cause}. See --host and {flag}") from None
    with listener:
        yield listener.getsockname()[1]


def _places(config: Config) -> dict[str, str]:
    host = config.public_host
    page = f"{'https' if config.cert else 'http'}://{address(host, config.page_port or 0)}/"
    services = ", ".join(config.services)
    return {"server": address(host, config.port), "page": page, "metrics": f"{page}metrics", "services": services}


@contextmanager
def _serving(config: Config) -> Iterator[None]:
    from ray import serve

    from lumipiv_services.application import build
    from lumipiv_services.dispatch.handles import APPLICATION

    application = build(config)
    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    serve.start(proxy_location="Disabled", logging_config={"log_level": "ERROR", "enable_access_log": False})
    if APPLICATION in serve.status().applications:
        raise LumipivError(
            "this cluster already runs lumipiv. Stop that server or, if it was killed, remove what it left with: "
            f"python -c \"import ray.serve; ray.init('auto'); ray.serve.delete('{APPLICATION}')\""
        )
    try:
        try:
            gateway = serve.run(application, name=APPLICATION, route_prefix=None)
        except RuntimeError as error:
            raise LumipivError(f"the services did not start: {error}") from None
        gateway.refresh.remote().result()
        with suppress(KeyboardInterrupt):
            yield
        log.info("stopping, once the pairs in hand are answered. Ctrl-C again stops at once")
        with suppress(TimeoutError):
            gateway.drain.remote().result(timeout_s=30)
    finally:
        if config.ray is not None:
            on_stop_signals(signal.SIG_IGN)
            serve.delete(APPLICATION)
