"""Files that appear whole or not at all, and replace nothing unasked."""

import os
import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from lumipiv.errors import LumipivError
from lumipiv.io.sources import absolute
from lumipiv.wording import printable


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names the output in whatever the system says against writing it."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise LumipivError(printable(f"cannot write {path}: {cause}")) from error


def check_output(name: Any, suffixes: Collection[str], *, overwrite: bool, inputs: Collection[Path] = ()) -> Path:
    path = absolute(name)
    with writing(path):
        if path.is_dir():
            raise LumipivError(printable(f"{path} is a folder. Name a file in it, ending in {' or '.join(suffixes)}"))
        if path.exists() and any(file.exists() and path.samefile(file) for file in inputs):
            raise LumipivError(printable(f"{path} is one of the inputs, and is never replaced"))
        if path.suffix.lower() not in suffixes:
            raise LumipivError(printable(f"the output's name must end in {' or '.join(suffixes)}, unlike {path.name}"))
        _check_free(path, overwrite)
    return path


def _check_free(path: Path, overwrite: bool) -> None:
    if os.path.lexists(path) and not overwrite:
        raise LumipivError(
            printable(f"{path} already exists. Choose another name, or pass --overwrite (overwrite=True)")
        )


def publish(draft: Path, path: Path, *, overwrite: bool) -> None:
    """Gives a finished file its name, once its bytes are safe from a power cut."""
    with draft.open("r+b") as file:
        os.fsync(file.fileno())
    _check_free(path, overwrite)
    draft.replace(path)


@contextmanager
def drafting(path: Path, *, overwrite: bool) -> Iterator[Path]:
    """A hidden file to write, which becomes `path` if all goes well."""
    draft = path.with_name(f".lumipiv-{secrets.token_hex(6)}.draft")
    with writing(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            publish(draft, path, overwrite=overwrite)
        finally:
            with suppress(OSError):
                draft.unlink()
