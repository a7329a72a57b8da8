"""A server's settings, from a TOML file and the command line."""

import os
import socket
import ssl
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from lumipiv.errors import LumipivError
from lumipiv.options import first_fault
from lumipiv.wire.connection import DEFAULT_PORT, is_loopback, read_token
from lumipiv.wording import suggestion

ServiceName = Literal["inference", "flow", "synthesis", "training", "jobs"]
_PATHS = "storage", "token_file", "cert", "key"


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_names(cls, given: Any) -> Any:
        for name in given if isinstance(given, Mapping) else ():
            if name not in cls.model_fields:
                raise LumipivError(f"unknown setting {name!r}. {suggestion(name, cls.model_fields)}")
        return given


class Replicas(_Table):
    """What each replica of a service is given, and how many there may be. None suits the machines at hand."""

    cpus: float | None = Field(default=None, gt=0)
    threads: int | None = Field(default=None, ge=1, le=1024)  # while no other replica is at work
    gpus: float | None = Field(default=None, ge=0, le=1)
    min_replicas: int | None = Field(default=None, ge=0)
    max_replicas: int | None = Field(default=None, ge=1)
    downscale_delay: float = Field(default=300, ge=0)  # seconds of idleness

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if (self.min_replicas or 0) > (self.max_replicas or float("inf")):
            raise LumipivError("min_replicas is more than max_replicas")
        return self


class Workers(_Table):
    """What each of a training's workers is given, and how many there may be."""

    cpus: float | None = Field(default=None, gt=0)
    gpus: int | None = Field(default=None, ge=0, le=1)
    max_workers: int | None = Field(default=None, ge=1)
    running: int = Field(default=1, ge=1)  # trainings at once


class JobLimits(_Table):
    running: int | None = Field(default=None, ge=1)


class Config(_Table):
    host: str = "127.0.0.1"
    port: int = Field(DEFAULT_PORT, ge=0, le=65534)
    page_port: int | None = Field(default=None, ge=0, le=65535)
    services: tuple[ServiceName, ...] = Field(get_args(ServiceName), min_length=1)
    ray: str | None = None
    storage: str = Field(default_factory=lambda: str(_data_home() / "lumipiv"))
    roots: tuple[Path, ...] = ()
    token_file: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    inference: Replicas = Replicas()
    flow: Replicas = Replicas()
    synthesis: Replicas = Replicas()
    training: Workers = Workers()
    jobs: JobLimits = JobLimits()

    @field_validator("services", mode="before")
    @classmethod
    def _names(cls, given: Any) -> Any:
        words = given.replace(",", " ").replace(";", " ").split() if isinstance(given, str) else given
        names = [str(word).strip().lower() for word in words] if isinstance(words, list | tuple) else [words]
        for name in names:
            if name not in get_args(ServiceName):
                raise LumipivError(f"there is no service {name!r}. {suggestion(str(name), get_args(ServiceName))}")
        names += ["flow", "synthesis"] * ("training" in names)
        return tuple(dict.fromkeys([*names, *["jobs"] * ("flow" in names)]))  # a simulation is a job

    @field_validator("roots")
    @classmethod
    def _folders(cls, roots: tuple[Path, ...]) -> tuple[Path, ...]:
        for root in roots:
            if not root.is_dir():
                raise LumipivError(f"{root} is not a folder")
        return tuple(root.resolve() for root in roots)

    @model_validator(mode="after")
    def _safe(self) -> Self:
        if not is_loopback(self.host) and not (self.token_file and self.cert):
            raise LumipivError(
                f"others can reach {self.host or 'every address'}, so it needs a token and TLS: "
                "give --token-file, --cert and --key"
            )
        if (self.cert is None) != (self.key is None):
            raise LumipivError("TLS needs both --cert and --key")
        self.token()
        if self.cert:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.cert, self.key, password="")
            except OSError as error:
                raise LumipivError(
                    f"{self.cert} and {self.key} must be a PEM certificate and its key, with no password ({error})"
                ) from None
        return self

    @property
    def public_host(self) -> str:
        return socket.gethostname() if self.host in ("0.0.0.0", "::") else self.host

    def token(self) -> str | None:
        return read_token(self.token_file) if self.token_file else None


def _data_home() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")


def load_config(file: str | None, flags: Mapping[str, Any]) -> Config:
    """Flags that are not None take the place of the file's settings."""
    given = _placed({name: value for name, value in flags.items() if value is not None}, Path.cwd())
    if file is not None:
        path = Path(file).expanduser().absolute()
        try:
            given = _placed(_plain_names(tomllib.loads(path.read_text("utf-8-sig"))), path.parent) | given
        except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise LumipivError(f"{file} is not TOML in UTF-8: {error}") from None
    try:
        return Config(**given)
    except ValidationError as refusal:
        raise first_fault(refusal) from None


def _plain_names(table: Mapping[str, Any]) -> dict[str, Any]:
    """Page-Port is page_port."""
    return {
        name.lower().replace("-", "_"): _plain_names(value) if isinstance(value, dict) else value
        for name, value in table.items()
    }


def _placed(given: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Paths made absolute, since Ray's processes start elsewhere."""

    def place(name: Any) -> Any:
        return str(folder / Path(name).expanduser()) if isinstance(name, str) and "://" not in name else name

    placed = {name: place(given[name]) for name in _PATHS if name in given}
    if "roots" in given:
        placed["roots"] = [*map(place, given["roots"] if isinstance(given["roots"], list) else [given["roots"]])]
    return given | placed
