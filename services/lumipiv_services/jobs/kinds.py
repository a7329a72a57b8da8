"""What a kind of job provides, and what it is given."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ray.serve.handle import DeploymentHandle

from lumipiv.series import Progress
from lumipiv.wire.uploads import ON_SERVER
from lumipiv_services.dispatch.pool import Pool
from lumipiv_services.jobs.files import among_uploads, in_roots
from lumipiv_services.storage import Storage


@dataclass(frozen=True)
class Bench:
    """A running job's surroundings."""

    storage: Storage
    parts: str  # the folder in storage for work that a restart should keep
    uploads: Path
    output: Path  # the local file to write
    roots: Sequence[Path]
    handles: Mapping[str, DeploymentHandle]
    pools: Mapping[str, Pool]
    loop: asyncio.AbstractEventLoop  # the pools'. The job itself has another thread
    progress: Progress

    def path(self, name: str) -> Path:
        return in_roots(name, self.roots)[0] if name.startswith(ON_SERVER) else among_uploads(name, self.uploads)

    def as_on_the_client(self, text: str) -> str:
        return text.replace(str(self.uploads), "")


class Kind(NamedTuple):
    needs: tuple[str, ...]  # services
    check: Callable[[Any], list[str]]  # refuses bad work at once, and returns the paths that it names
    run: Callable[[Any, Bench], dict[str, Any]]  # writes the output, and returns a summary
