"""A channel to a gateway: its address, TLS, token, and what to do when it is away."""

import ipaddress
import logging
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from lumipiv.errors import LumipivError
from lumipiv.wire.status import Code, Refusal

log = logging.getLogger(__name__)

DEFAULT_PORT = 7450
PATIENCE = 120.0  # seconds: enough for a whole server to restart
PAUSE = 0.2  # seconds between attempts
T = TypeVar("T")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def read_token(path: str | os.PathLike[str]) -> str:
    return checked_token(Path(path).expanduser().read_text("utf-8-sig", "replace"))


def checked_token(token: str) -> str:
    if not re.fullmatch(r"[!-~]{16,1024}", token.strip()):
        raise LumipivError("a token is 16 to 1,024 ASCII characters with no spaces. Make one: openssl rand -hex 24")
    return token.strip()


def _host_and_port(server: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{server.strip()}")
        if parts.hostname and not (parts.path or parts.query or parts.username):
            return parts.hostname, parts.port or DEFAULT_PORT
    except ValueError:
        pass
    raise LumipivError(f"server: write it as HOST:PORT, like 127.0.0.1:{DEFAULT_PORT}, not {server!r}")


class Connection:
    def __init__(
        self,
        server: str | None,
        token: str | None = None,
        ca: str | os.PathLike[str] | None = None,
        patience: float = PATIENCE,
    ) -> None:
        """What is None is taken from the environment."""
        host, port = _host_and_port(os.environ.get("LUMIPIV_SERVER") or "127.0.0.1" if server is None else server)
        token, ca = token or os.environ.get("LUMIPIV_TOKEN"), ca or os.environ.get("LUMIPIV_CA")
        self.address, self._patience = address(host, port), patience
        self.metadata = (("authorization", f"Bearer {checked_token(token)}"),) if token else ()
        self._has_answered = self._is_closed = False
        self._lost_at: float | None = None
        settings = {
            "grpc.max_receive_message_length": -1,
            "grpc.enable_http_proxy": int(not is_loopback(host)),  # or local frames would go out through $http_proxy
            "grpc.enable_retries": 0,  # it would keep a second copy of what is sent
            "grpc.initial_reconnect_backoff_ms": 200,
            "grpc.max_reconnect_backoff_ms": 1000,
            "grpc.keepalive_time_ms": 10_000,  # a server that is cut off says nothing
            "grpc.http2.max_pings_without_data": 0,
            "grpc.use_local_subchannel_pool": 1,
        }
        if not ca and is_loopback(host):
            self.channel = grpc.insecure_channel(self.address, list(settings.items()))
        else:
            pem = Path(ca).expanduser().read_bytes() if ca else None
            if pem is not None and b"-----BEGIN CERTIFICATE-----" not in pem:
                raise LumipivError(f"ca: {ca} holds no certificate in PEM")
            trusted = grpc.ssl_channel_credentials(pem)
            self.channel = grpc.secure_channel(self.address, trusted, list(settings.items()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._is_closed = True
        self.channel.close()

    def answered(self) -> None:
        if self._lost_at is not None:
            log.info("%s is back", self.address)
        self._has_answered, self._lost_at = True, None

    def wait_out(self, error: Any) -> None:
        """Returns, after a pause, if the call that met this `grpc.RpcError` is worth making again."""
        code, details = error.code(), error.details()
        if self._is_closed or code not in (Code.UNAVAILABLE, Code.CANCELLED):
            raise Refusal(details, code) from None
        if not self._has_answered:
            cause = details.rpartition("last error: ")[2]
            advice = (
                f"no server answers at {self.address}. Start one with `lumipiv serve`"
                if re.search("refused|resol|unreachable|timed out", cause, re.IGNORECASE)
                else f"cannot talk to {self.address}. With TLS, --ca must be a certificate that vouches for that name"
            )
            raise Refusal(f"{advice} ({cause})", code) from None
        if self._lost_at is None:
            self._lost_at = time.monotonic()
            log.warning("lost %s (%s). Trying again for up to %g s", self.address, details, self._patience)
        if time.monotonic() - self._lost_at > self._patience:
            raise Refusal(f"{self.address} went away, and was not back in {self._patience:g} s", code) from None
        time.sleep(PAUSE)

    def persist(self, attempt: Callable[[], T]) -> T:
        """Repeats calls that are safe to repeat, until the server answers."""
        while True:
            try:
                result = attempt()
            except grpc.RpcError as error:
                self.wait_out(error)
            else:
                self.answered()
                return result

    def check(self) -> None:
        """Meets a wrong address now, and not after minutes of local work."""
        self.call(HealthStub(self.channel).Check, HealthCheckRequest())

    def call(self, method: Callable[..., Any], request: Any) -> Any:
        return self.persist(lambda: method(request, metadata=self.metadata))
