"""The model store: models/NAME/ holds N.model, and N.json once that is whole. The keeper alone adds to it."""

import logging
import re
import threading

from cachetools import LRUCache, cached

from lumipiv.errors import LumipivError
from lumipiv.learning.model import GENERAL, LARGEST_FILE, Model, model_from, read_model
from lumipiv.v1.models_pb2 import ModelVersion
from lumipiv.wire.models import BY_DIGEST, NAME, NAME_AND_VERSION, checked_name, reference_to
from lumipiv.wire.status import Code, Refusal
from lumipiv.wording import listed
from lumipiv_services.jobs.files import upload_name
from lumipiv_services.jobs.records import read_message, write_message
from lumipiv_services.shelf import weight_of
from lumipiv_services.storage import Storage

KEPT_BYTES = 2 * LARGEST_FILE  # of models that have been read


class ModelStore:
    """A reference is general, NAME, NAME@N or sha256:DIGEST. Its methods block, so call them in a thread."""

    def __init__(self, storage: Storage | None) -> None:
        """A server without jobs has no storage, and so only the general model."""
        self._kept = storage
        self._read = cached(LRUCache(KEPT_BYTES, weight_of), lock=threading.Lock())(self._read_afresh)

    @property
    def _storage(self) -> Storage:
        if self._kept is None:
            message = f"any model but {GENERAL} needs the service jobs, which this server does not run"
            raise Refusal(message, Code.FAILED_PRECONDITION)
        return self._kept

    def load(self, reference: str) -> Model:
        """The model's name is a reference that will always mean the same."""
        word = reference.strip().lower()
        if word == GENERAL:
            return read_model(GENERAL)
        if not word.startswith(BY_DIGEST):
            record = self._record(word)
            return self._read(f"{_place(record.name, record.version)}.model", reference_of(record), record.sha256)
        name = upload_name(word.removeprefix(BY_DIGEST))
        if not (self._kept and self._kept.has([name])[0]) and word == reference_to(read_model(GENERAL)):
            return read_model(GENERAL)
        if not self._storage.has([name])[0]:
            raise Refusal(f"the model {word} is not uploaded", Code.NOT_FOUND)
        return self._read(name, word, "")

    def describe(self, reference: str) -> ModelVersion:
        word = reference.strip().lower()
        return _described(self.load(word)) if word == GENERAL or word.startswith(BY_DIGEST) else self._record(word)

    def all(self) -> list[ModelVersion]:
        records = []
        for name in self._names():
            for version in self._versions(name):
                try:
                    records.append(self._record(f"{name}@{version}"))
                except LumipivError as error:
                    logging.getLogger("ray.serve").warning("%s. It is left as it is", error)
        return records

    def add(self, name: str, reference: str, job_id: str) -> ModelVersion:
        """`job_id` names the job that has just trained it, if any. Only one call may run at a time."""
        name, model = checked_name(name), self.load(reference)
        newest = max(self._versions(name), default=0)
        try:
            if newest and self.load(f"{name}@{newest}").sha256 == model.sha256:
                return self._record(f"{name}@{newest}")
        except LumipivError:  # a sound version takes over from a damaged one
            pass
        record = _described(model)
        record.name, record.version, record.job_id = name, newest + 1, job_id
        record.created.GetCurrentTime()
        self._storage.write(f"{_place(name, record.version)}.model", model.to_bytes())
        write_message(self._storage, f"{_place(name, record.version)}.json", "model", record)
        return record

    def _names(self) -> list[str]:
        return sorted(filter(NAME.fullmatch, self._storage.names_in("models")))

    def _versions(self, name: str) -> list[int]:
        files = self._storage.names_in(f"models/{name}")
        return sorted(int(found[1]) for file in files if (found := re.fullmatch(r"([1-9][0-9]*)\.json", file)))

    def _record(self, word: str) -> ModelVersion:
        if not (parts := NAME_AND_VERSION.fullmatch(word)):
            raise LumipivError(
                f"model: give {GENERAL}, NAME, NAME@N or an upload's {BY_DIGEST}DIGEST, not {word[:80]!r}. "
                "The server opens no path"
            )
        name, versions = parts[1], self._versions(parts[1])
        if not versions:
            known = listed(self._names()) or "none"
            raise Refusal(f"the server's store has no model {name!r}. It has: {known}", Code.NOT_FOUND)
        version = int(parts[2] or versions[-1])
        if version not in versions:
            raise Refusal(f"the store has no version {version} of {name}. Its newest is {versions[-1]}", Code.NOT_FOUND)
        return read_message(self._storage, f"{_place(name, version)}.json", "model", ModelVersion())[0]

    def _read_afresh(self, place: str, name: str, sha256: str) -> Model:
        """A stored version has a digest to match. An upload was checked as it came."""
        if (file := self._storage.open(place)) is None:
            raise Refusal(f"model {name}: its file is gone from the storage", Code.DATA_LOSS)
        with file:
            if file.size() > LARGEST_FILE:
                raise Refusal(f"model {name}: it is over the limit of {LARGEST_FILE >> 20} MB", Code.RESOURCE_EXHAUSTED)
            content = file.read()
        try:
            model = model_from(content, name)
            if model.sha256 != sha256 and sha256:  # an upload's is worked out too, while this has a thread
                raise LumipivError("its file in the storage is damaged. Push it again")
        except ValueError as error:
            raise Refusal(f"model {name}: {error}", Code.DATA_LOSS if sha256 else Code.INVALID_ARGUMENT) from None
        return model


def reference_of(record: ModelVersion) -> str:
    return f"{record.name}@{record.version}"


def _place(name: str, version: int) -> str:
    return f"models/{name}/{version}"


def _described(model: Model) -> ModelVersion:
    return ModelVersion(sha256=model.sha256, kind=model.kind, size=len(model.to_bytes()))
