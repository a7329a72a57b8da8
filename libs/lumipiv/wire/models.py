"""How a model is named to a server, and the client's side of its store."""

import os
import re
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from cachetools import LRUCache, cached

from lumipiv.errors import LumipivError
from lumipiv.io.output import check_output, drafting
from lumipiv.io.sources import absolute
from lumipiv.learning.model import GENERAL, Model, model_from, read_model
from lumipiv.v1 import models_pb2
from lumipiv.v1.models_pb2_grpc import ModelServiceStub
from lumipiv.wire.connection import Connection
from lumipiv.wire.status import Code, Refusal
from lumipiv.wire.uploads import ON_SERVER, uploaded
from lumipiv.wording import printable

BY_DIGEST = "sha256:"
NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,63}")
NAME_AND_VERSION = re.compile(rf"({NAME.pattern})(?:@([0-9]{{1,9}}))?")


class Stored(Model):
    """A model from a server's store. Its name is NAME@N."""


def reference_to(model: Any) -> str:
    """What a server is told. It is never a file's path."""
    return f"{BY_DIGEST}{model.sha256}" if type(model) is Model else printable(model)


def checked_name(name: str) -> str:
    plain = name.strip().lower()
    if plain == GENERAL:
        raise LumipivError(f"name: {GENERAL} is the model that comes with lumipiv. Choose another")
    if not NAME.fullmatch(plain):
        raise LumipivError(
            f"name: give up to 64 of a-z, 0-9, '.', '_' and '-', beginning with a letter or a digit, not {name[:80]!r}"
        )
    return plain


def name_after(path: Any) -> str:
    """A name for the store from a file's, as near as it can be."""
    name = re.sub(r"[^a-z0-9._-]+", "-", Path(os.fsdecode(path)).stem.lower()).strip("._-")[:64]
    return name if name not in ("", GENERAL) else "model"


@dataclass(frozen=True)
class ModelRecord:
    name: str
    version: int
    sha256: str
    kind: str
    size: int  # bytes
    created: float  # Unix time
    job: str  # that trained it. Empty if it was pushed

    def __str__(self) -> str:
        return f"{self.name}@{self.version}" if self.version else f"{BY_DIGEST}{self.sha256}"

    @classmethod
    def read(cls, model: models_pb2.ModelVersion) -> Self:
        created = model.created.ToMilliseconds() / 1000
        return cls(model.name, model.version, model.sha256, model.kind, model.size, created, model.job_id)


class Models:
    """`Client.models`. A stored model is named by its record, as NAME@N, or as NAME for the newest version."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._stub = connection, ModelServiceStub(connection.channel)

    def get(self, model: ModelRecord | str) -> ModelRecord:
        request = models_pb2.GetModelRequest(model=printable(model).removeprefix(ON_SERVER))
        return ModelRecord.read(self._connection.call(self._stub.GetModel, request).model)

    def push(self, model: Any, name: str | None = None) -> ModelRecord:
        """Makes a file, or a stored version, the next version of `name`: by default its own. It is safe to repeat."""
        found = self.resolved(model)
        name = checked_name(name_after(found.name.partition("@")[0]) if name is None else name)
        request = models_pb2.PushModelRequest(name=name, model=self.offer(found))
        return ModelRecord.read(self._connection.call(self._stub.PushModel, request).model)

    def fetch(self, model: ModelRecord | str, output: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Downloads it. The file appears whole or not at all."""
        path = check_output(output, [absolute(output).suffix.lower()], overwrite=overwrite)
        content = self._fetched(self.get(model)).to_bytes()
        with drafting(path, overwrite=overwrite) as draft:
            draft.write_bytes(content)
        return path

    def resolved(self, model: Any) -> Model:
        """The option `model`, read. A file here comes before a stored model of its name, unless it is server:NAME."""
        if not isinstance(model, str):
            return read_model(model)
        is_forced, word = model.startswith(ON_SERVER), model.strip().lower()
        if not is_forced and (word == GENERAL or not NAME_AND_VERSION.fullmatch(word) or Path(model).is_file()):
            return read_model(model)
        try:
            return self._fetched(self.get(model))
        except Refusal as refusal:
            if is_forced or refusal.code not in (Code.NOT_FOUND, Code.FAILED_PRECONDITION):
                raise
            raise Refusal(f"model: there is no file {model!r} here, and {refusal}", refusal.code) from None

    def offer(self, model: Model) -> str:
        """Uploads it, unless the server has it, and returns what the server calls it."""
        reference = reference_to(model)
        try:
            self.get(reference)
        except Refusal as refusal:
            if refusal.code != Code.NOT_FOUND or isinstance(model, Stored):
                raise
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "model").write_bytes(model.to_bytes())
                uploaded(self._connection, Path(folder, "model"))
        return reference

    @cached(LRUCache(4), key=lambda _, record: record, lock=threading.Lock())  # a live loop asks with each pair
    def _fetched(self, record: ModelRecord) -> Model:
        def download() -> bytes:
            request = models_pb2.FetchModelRequest(model=str(record))
            return b"".join(one.content for one in self._stub.FetchModel(request, metadata=self._connection.metadata))

        model = model_from(self._connection.persist(download), str(record))
        return Stored(model.card, model.arrays, model.name)

    def list(self) -> list[ModelRecord]:
        """Every version, by name and then by number."""
        response = self._connection.call(self._stub.ListModels, models_pb2.ListModelsRequest())
        return [ModelRecord.read(model) for model in response.models]
