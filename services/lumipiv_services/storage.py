"""Where records, uploads and results are kept: a folder, or any URI that Arrow's file systems open."""

import errno
import logging
import re
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pyarrow as pa
from filelock import FileLock, Timeout
from pyarrow import fs

from lumipiv.errors import LumipivError
from lumipiv.io.output import publish
from lumipiv.wire.status import Code, Refusal


class Storage:
    """Names are relative, with forward slashes. A file is written locally, and then appears whole."""

    def __init__(self, place: str) -> None:
        self.shown = re.sub(r"//[^/]*@", "//", place).partition("?")[0] if "://" in place else place
        try:
            self._system, self._root = fs.FileSystem.from_uri(place)
        except (pa.ArrowException, OSError) as error:
            raise LumipivError(f"storage: cannot open {self.shown}: {str(error).replace(place, self.shown)}") from None
        self._folder = Path(self._root) if isinstance(self._system, fs.LocalFileSystem) else None

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Held by the one server that uses a folder, since two would both resume its jobs."""
        with ExitStack() as stack:
            if self._folder:
                if self._folder.is_file():
                    raise LumipivError(f"storage: {self.shown} is a file, not a folder")
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                try:
                    stack.enter_context(FileLock(self._folder / "lumipiv.lock", blocking=False))
                except Timeout:
                    raise LumipivError(f"another server keeps its jobs in {self.shown}. See --storage") from None
                self.remove("lumipiv-drafts")
            try:
                self.write("lumipiv.txt", b"The jobs, uploads and results of lumipiv serve.\n")  # is it writable?
            except Refusal as fault:
                if fault.code != Code.RESOURCE_EXHAUSTED:
                    raise
                logging.getLogger("lumipiv.serve").warning("%s. Free some with lumipiv jobs delete", fault)
            yield

    def _path(self, name: str) -> str:
        return f"{self._root.rstrip('/')}/{name}"

    def workroom(self, name: str) -> Path:
        """An empty local folder, on the storage's own disk if it has one."""
        if self._folder is None:
            return Path(tempfile.mkdtemp(prefix="lumipiv-"))
        room = self._folder / "lumipiv-drafts" / name
        shutil.rmtree(room, ignore_errors=True)
        room.mkdir(parents=True)
        return room

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A local file to write and then `put`."""
        with ExitStack() as stack:
            try:
                room = self.workroom(secrets.token_hex(8))
                stack.callback(shutil.rmtree, room, ignore_errors=True)
                yield room / "draft"
            except OSError as error:
                code = Code.RESOURCE_EXHAUSTED if error.errno in (errno.ENOSPC, errno.EDQUOT) else Code.INTERNAL
                raise Refusal(f"cannot write to the server's storage: {error.strerror or error}", code) from error

    def put(self, file: Path, name: str) -> None:
        if self._folder:
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            publish(file, self._folder / name, overwrite=True)
        else:
            fs.copy_files(str(file), self._path(name), fs.LocalFileSystem(), self._system)

    def get(self, name: str, file: Path) -> None:
        if self._folder:
            file.symlink_to(self._folder / name)
        else:
            fs.copy_files(self._path(name), str(file), self._system, fs.LocalFileSystem())

    def write(self, name: str, content: bytes) -> None:
        with self.draft() as draft:
            draft.write_bytes(content)
            self.put(draft, name)

    def open(self, name: str) -> pa.NativeFile | None:
        try:
            return self._system.open_input_file(self._path(name))
        except FileNotFoundError:
            return None

    def read(self, name: str) -> bytes | None:
        if (file := self.open(name)) is None:
            return None
        with file:
            return file.read()

    def has(self, names: Sequence[str]) -> list[bool]:
        return [info.is_file for info in self._system.get_file_info([self._path(name) for name in names])]

    def names_in(self, folder: str, age: float | None = None) -> list[str]:
        """With `age`, only the files that were written at least that many seconds ago."""
        selector = fs.FileSelector(self._path(folder), allow_not_found=True)
        found = self._system.get_file_info(selector)
        return [info.base_name for info in found if age is None or (info.mtime_ns or 0) / 1e9 <= time.time() - age]

    def remove(self, name: str) -> None:
        path = self._path(name)
        with suppress(FileNotFoundError):
            (self._system.delete_file if self._system.get_file_info(path).is_file else self._system.delete_dir)(path)
