"""The files that a job may name: its own uploads, and what lies within the server's roots."""

import glob
import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from lumipiv.errors import LumipivError
from lumipiv.io.sources import image_files
from lumipiv.v1.jobs_pb2 import File
from lumipiv.wire.status import Code, Refusal
from lumipiv.wire.uploads import MOST_FILES, ON_SERVER
from lumipiv_services.storage import Storage

LONGEST_PATH, MOST_FOLDERS = 2000, 64


def is_digest(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{64}", text))


def upload_name(sha256: str) -> str:
    if not is_digest(sha256):
        raise LumipivError(f"a sha256 is 64 lower-case hexadecimal digits, unlike {sha256[:80]!r}")
    return f"uploads/{sha256}"


def missing_uploads(storage: Storage, digests: Sequence[str]) -> list[str]:
    check_count(digests)
    stored = storage.has([upload_name(digest) for digest in digests])
    return [digest for digest, is_there in zip(digests, stored, strict=True) if not is_there]


def check_count(names: Sequence[object]) -> None:
    if len(names) > MOST_FILES:
        raise Refusal(f"a job names up to {MOST_FILES:,} files", Code.RESOURCE_EXHAUSTED)


def plain_path(name: str) -> PurePosixPath:
    path = PurePosixPath(name[: LONGEST_PATH + 1])
    if not name or "\0" in name or len(name) > LONGEST_PATH or len(path.parts) > MOST_FOLDERS:
        raise LumipivError(f"{name[:80]!r} is not a path of up to {LONGEST_PATH:,} characters and {MOST_FOLDERS} parts")
    if ".." in re.split(r"[/\\]", name):
        raise Refusal(f"a job's paths may not hold '..', unlike {name!r}", Code.PERMISSION_DENIED)
    return path


def among_uploads(name: str, folder: Path) -> Path:
    return folder / str(plain_path(name)).lstrip("/")


def lay_out(uploads: Iterable[File], storage: Storage, folder: Path) -> None:
    """Puts the uploads under `folder` as they lay on the client, so that they pair as they would there."""
    for upload in uploads:
        path = among_uploads(upload.path, folder)
        path.parent.mkdir(parents=True, exist_ok=True)
        storage.get(upload_name(upload.sha256), path)


def in_roots(name: str, roots: Sequence[Path]) -> tuple[Path, list[Path]]:
    """The path that a name like server:run1 stands for, and its files. Links may not lead out of the roots."""

    def is_inside(path: str | Path) -> bool:
        real = Path(os.path.realpath(path))
        return any(real.is_relative_to(root) for root in roots)

    def check(paths: Iterable[str | Path]) -> None:
        if not all(map(is_inside, paths)):
            raise Refusal(f"{name} leads outside the server's roots", Code.PERMISSION_DENIED)

    if not roots:
        raise Refusal("this server has no roots. Start it with --root FOLDER, or upload", Code.PERMISSION_DENIED)
    path = plain_path(name.removeprefix(ON_SERVER))
    faults = []
    for root in roots:
        if is_inside(root / path):
            check(root / match for match in glob.iglob(str(path), root_dir=root, recursive=True))  # noqa: PTH207
            try:
                files = image_files([root / path])
            except LumipivError as error:
                faults.append(str(error))
            else:
                check(files)
                return root / path, files
    if faults:
        raise Refusal("; ".join(dict.fromkeys(faults)), Code.NOT_FOUND)
    raise Refusal(f"{name} is outside the server's roots", Code.PERMISSION_DENIED)


def fingerprint(names: Iterable[str], roots: Sequence[Path]) -> str:
    """Checks the names, and changes whenever the server's files behind them do."""
    digest = hashlib.sha256()
    for name in names:
        if not name.startswith(ON_SERVER):
            plain_path(name)
            continue
        for file in in_roots(name, roots)[1]:
            stat = file.stat() if file.exists() else None
            digest.update(ascii((str(file), stat and (stat.st_size, stat.st_mtime_ns))).encode())
    return digest.hexdigest()
