"""What is stored of each job: jobs/ID/ holds job.json, request.json, the parts and the result."""

import json
import logging
import re
from collections.abc import Iterator
from typing import Any, TypeVar

from google.protobuf import json_format
from google.protobuf.message import Message

from lumipiv import __version__
from lumipiv.errors import LumipivError
from lumipiv.v1.jobs_pb2 import Job, SubmitJobRequest
from lumipiv_services.storage import Storage

log = logging.getLogger("ray.serve")

FORMAT_VERSION = 1
ID_DIGITS = 16
M = TypeVar("M", bound=Message)


def folder_name(job_id: str) -> str:
    return f"jobs/{job_id}"


def result_name(job_id: str) -> str:
    return f"{folder_name(job_id)}/result"


def parts_name(job_id: str) -> str:
    return f"{folder_name(job_id)}/parts"


class Records:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def save(self, job: Job) -> None:
        self._write(job.id, "job", job)

    def save_request(self, job_id: str, request: SubmitJobRequest, fingerprint: str) -> None:
        self._write(job_id, "request", request, fingerprint=fingerprint)

    def request(self, job_id: str) -> tuple[SubmitJobRequest, str]:
        """With the fingerprint that its files had."""
        request, stored = self._read(job_id, "request", SubmitJobRequest())
        return request, stored["fingerprint"]

    def all(self) -> Iterator[Job]:
        for job_id in self._storage.names_in("jobs"):
            if re.fullmatch(f"[0-9a-f]{{{ID_DIGITS}}}", job_id):
                try:
                    yield self._read(job_id, "job", Job())[0]
                except LumipivError as error:
                    log.warning("%s. It is left as it is", error)

    def _write(self, job_id: str, name: str, message: Message, **more: str) -> None:
        write_message(self._storage, f"{folder_name(job_id)}/{name}.json", name, message, **more)

    def _read(self, job_id: str, name: str, message: M) -> tuple[M, dict[str, Any]]:
        return read_message(self._storage, f"{folder_name(job_id)}/{name}.json", name, message)


def write_message(storage: Storage, place: str, key: str, message: Message, **more: str) -> None:
    fields = json_format.MessageToDict(message, preserving_proto_field_name=True)
    stored = {"format_version": FORMAT_VERSION, "lumipiv_version": __version__, key: fields, **more}
    storage.write(place, json.dumps(stored, indent=1).encode())


def read_message(storage: Storage, place: str, key: str, message: M) -> tuple[M, dict[str, Any]]:
    """With all that its file holds."""
    try:
        stored = json.loads(storage.read(place) or b"")
        if stored["format_version"] > FORMAT_VERSION:
            raise ValueError("a newer lumipiv wrote it")
        return json_format.ParseDict(stored[key], message), stored
    except (ValueError, KeyError, TypeError, json_format.ParseError) as error:
        raise LumipivError(f"cannot read {place} in the storage: {error}") from None
