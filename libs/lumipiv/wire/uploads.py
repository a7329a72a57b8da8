"""Sends the server the local files that a job names, unless it has them already."""

import hashlib
import logging
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from lumipiv.errors import LumipivError
from lumipiv.io.sources import absolute, image_files, is_path
from lumipiv.v1 import jobs_pb2
from lumipiv.v1.jobs_pb2_grpc import JobServiceStub
from lumipiv.wire.connection import Connection
from lumipiv.wording import counted, printable

log = logging.getLogger(__name__)

ON_SERVER = "server:"
PIECE_BYTES = 2**20  # well within the limit of any gRPC client's defaults
MOST_FILES = 200_000


class Uploads:
    def __init__(self) -> None:
        self._files: dict[Path, None] = {}

    def add(self, what: str, given: Any) -> list[str]:
        """Notes the files behind these names, and returns the names as the job will know them."""
        names = [given] if is_path(given) else given
        if not isinstance(names, list | tuple) or not names or not all(map(is_path, names)):
            raise LumipivError(f"a job needs {what} as a folder, a glob or files. `measure` takes arrays too")
        local = [name for name in map(os.fsdecode, names) if not name.startswith(ON_SERVER)]
        self._files |= dict.fromkeys(image_files(local))
        if len(self._files) > MOST_FILES:
            raise LumipivError(f"a job takes up to {MOST_FILES:,} uploads. Put the recording in the server's roots")
        return [name if name.startswith(ON_SERVER) else _text(absolute(name)) for name in map(os.fsdecode, names)]

    def send(self, connection: Connection, stub: Any) -> list[jobs_pb2.File]:
        def upload(digest: str) -> None:
            faults: list[OSError] = []  # gRPC would hide one in its own thread

            def pieces() -> Iterator[jobs_pb2.UploadFileRequest]:
                yield jobs_pb2.UploadFileRequest(sha256=digest)
                try:
                    with by_digest[digest].open("rb") as file:
                        while content := file.read(PIECE_BYTES):
                            yield jobs_pb2.UploadFileRequest(content=content)
                except OSError as fault:
                    faults.append(fault)

            try:
                connection.persist(lambda: stub.UploadFile(pieces(), metadata=connection.metadata))
            except LumipivError as error:
                raise LumipivError(printable(f"cannot upload {by_digest[digest]}: {(*faults, error)[0]}")) from None

        connection.check()
        pool = ThreadPoolExecutor(4, "lumipiv-upload")
        try:
            digests = list(pool.map(_digest, self._files))
            by_digest = dict(zip(digests, self._files, strict=True))
            missing = connection.call(stub.FindMissingFiles, jobs_pb2.FindMissingFilesRequest(sha256=by_digest)).sha256
            if missing:
                size = sum(by_digest[digest].stat().st_size for digest in missing)
                log.info("uploading %s, %.0f MB", counted(len(missing), "file"), size / 1e6)
            list(pool.map(upload, missing))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return [jobs_pb2.File(path=_text(file), sha256=one) for file, one in zip(self._files, digests, strict=True)]


def uploaded(connection: Connection, path: Any) -> str:
    """Sends one file, and returns its digest."""
    uploads = Uploads()
    uploads.add("the file", path)
    return uploads.send(connection, JobServiceStub(connection.channel))[0].sha256


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _text(path: Path) -> str:
    if printable(path) != str(path):
        raise LumipivError(f"the name of {printable(path)} is not UTF-8. Rename it, or use measure --server")
    return path.as_posix()
