"""The folder beside an unfinished output, from which a run resumes."""

import json
import shutil
import zipfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.io.output import writing
from lumipiv.wording import counted, printable

_PART, _DRAFT, _PLAN, _LOCK = ".part", ".draft", "plan.json", "lock"


class Parts:
    """Holds the lock on an output while it is open. Each part is a few named arrays, whole or absent."""

    def __init__(self, output: Path) -> None:
        from filelock import FileLock, Timeout

        self.output = output
        self.folder = output.with_name(output.name + ".parts")
        self.draft = self.folder / f"result{_DRAFT}"
        self.earlier = self.folder / f"earlier{_DRAFT}"  # the last run's draft, while it is copied from
        with writing(output):
            self.folder.mkdir(parents=True, exist_ok=True)
            if not all(map(_is_ours, self.folder.iterdir())):
                raise LumipivError(
                    printable(f"{self.folder} is needed for the work, but holds other files. Move it away")
                )
            self._lock = FileLock(self.folder / _LOCK, blocking=False)
            try:
                self._lock.acquire()
            except Timeout:
                raise LumipivError(printable(f"another run is writing {output}")) from None

    def adopt(self, plan: Mapping[str, Any], *, overwrite: bool, unit: str = "pair") -> int:
        """Keeps the parts that were made to this very plan, and counts them."""
        plan = json.loads(json.dumps(plan))
        earlier, done = self.plan(), len(self.numbers())
        if earlier == plan:
            if self.draft.exists() and not self.earlier.exists():
                self.draft.replace(self.earlier)
            self.draft.unlink(missing_ok=True)
            return done
        if earlier and done and not overwrite:
            changed = ", ".join(
                sorted(key for key in plan.keys() | earlier.keys() if plan.get(key) != earlier.get(key))
            )
            raise LumipivError(
                printable(
                    f"{self.folder} holds {counted(done, unit)} of an unfinished run that differs in: {changed}. "
                    "Repeat that run to finish it, or pass --overwrite (overwrite=True) to start afresh"
                )
            )
        self.clear()
        (self.folder / _PLAN).write_text(json.dumps(plan, indent=1))
        return 0

    def plan(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / _PLAN).read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def numbers(self) -> list[int]:
        return sorted(int(file.stem) for file in self.folder.iterdir() if file.suffix == _PART and file.stem.isdigit())

    def check_room(self, needed: int) -> None:
        free = shutil.disk_usage(self.folder).free
        if needed > free:
            raise LumipivError(
                printable(
                    f"not enough disk space for {self.output}: the work needs {needed / 1e6:,.0f} MB, "
                    f"and {free / 1e6:,.0f} MB is free"
                )
            )

    def store(self, name: int | str, arrays: Mapping[str, Any]) -> None:
        draft = self.folder / f"{name}{_DRAFT}"
        with draft.open("wb") as file:
            np.savez(file, **arrays)
        draft.replace(draft.with_suffix(_PART))

    def load(self, name: int | str, only: Collection[str] = ()) -> dict[str, np.ndarray] | None:
        try:
            with (self.folder / f"{name}{_PART}").open("rb") as file:
                return read_arrays(file, only)
        except OSError:
            return None

    def clear(self) -> None:
        (self.folder / _PLAN).unlink(missing_ok=True)  # first, so that a half-cleared folder is never resumed
        for file in self.folder.iterdir():
            if file.suffix in (_PART, _DRAFT):
                file.unlink()

    def close(self) -> None:
        """Lets go, and leaves the folder only if it holds work worth resuming."""
        with suppress(OSError):
            if not self.numbers():
                self.clear()
                (self.folder / _LOCK).unlink()
                self.folder.rmdir()
        self._lock.release()


def read_arrays(file: BinaryIO, only: Collection[str] = ()) -> dict[str, np.ndarray] | None:
    """None if the part fails its checksum, as it may after a power cut."""
    try:
        with np.load(file, allow_pickle=False) as arrays:
            return {key: arrays[key] for key in only or arrays}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return None


def _is_ours(file: Path) -> bool:
    return file.name in (_PLAN, _LOCK) or file.suffix in (_PART, _DRAFT) or file.name.startswith(".")
