"""A trained model, and its file: safetensors, with a card of JSON in its header."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from lumipiv._version import __version__
from lumipiv.errors import LumipivError

FORMAT_VERSION = 1
KINDS = "fill", "single", "paper"
GENERAL = "general"
GENERAL_FILE = Path(__file__).with_name("general.safetensors")
LARGEST_FILE = 2**27

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Model:
    """`card` is plain values: always `kind`, and `rig` unless the model is general. Make one with `read_model`."""

    card: dict[str, Any]
    arrays: Arrays = field(repr=False)  # named like "network/stem.weight"
    name: str = ""  # as the user gave it

    def __str__(self) -> str:
        return self.name

    @property
    def kind(self) -> str:
        return self.card["kind"]

    def part(self, prefix: str) -> Arrays:
        return unprefixed(prefix, self.arrays)

    def to_bytes(self) -> bytes:
        return pack({"format_version": FORMAT_VERSION, "lumipiv_version": __version__} | self.card, self.arrays)

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": values for name, values in arrays.items()}


def unprefixed(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(f"{prefix}/"): one for name, one in arrays.items() if name.startswith(f"{prefix}/")}


def pack(card: dict[str, Any], arrays: Arrays) -> bytes:
    plain = {name: np.require(values, requirements="C") for name, values in arrays.items()}
    return safetensors.save(plain, {"lumipiv": json.dumps(card, allow_nan=False)})


def unpack(data: bytes) -> tuple[dict[str, Any], Arrays]:
    try:
        arrays = safetensors.load(data)
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        return dict(json.loads(header["__metadata__"]["lumipiv"])), arrays
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError):
        raise LumipivError("it is not a file from lumipiv train, or it is damaged") from None


def model_from(data: bytes, name: str) -> Model:
    card, arrays = unpack(data)
    if card.get("format_version") != FORMAT_VERSION or card.get("kind") not in KINDS:
        raise LumipivError("it is not a model that this version of lumipiv can read. A later one may have made it")
    if not all(np.isfinite(values).all() for values in unprefixed("network", arrays).values()):
        raise LumipivError("it is damaged: some of its weights are not numbers")
    return Model(card, arrays, name)


def read_model(source: "str | Path | Model") -> Model:
    """`"general"`, or a file's path. A file is read again only once it has changed."""
    if isinstance(source, Model):
        return source
    name = str(source)
    is_general = isinstance(source, str) and name.strip().lower() == GENERAL
    try:
        path = GENERAL_FILE if is_general else Path(source).expanduser().absolute()
        state = path.stat()
        if not path.is_file() or state.st_size > LARGEST_FILE:
            raise LumipivError(f"a model is one file, of at most {LARGEST_FILE >> 20} MB")
        return _read(path, GENERAL if is_general else name, (state.st_mtime_ns, state.st_size, state.st_ino))
    except FileNotFoundError:
        raise LumipivError(f"model: there is no file {name!r}. Give one from lumipiv train, or {GENERAL}") from None
    except (OSError, ValueError, LumipivError) as error:
        raise LumipivError(f"model {name!r}: {getattr(error, 'strerror', None) or error}") from None


@lru_cache(maxsize=8)
def _read(path: Path, name: str, version: tuple[int, ...]) -> Model:
    return model_from(path.read_bytes(), name)
