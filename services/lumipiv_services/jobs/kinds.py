"""What a kind of job provides, and what it is given."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ray.serve.handle import DeploymentHandle

from lumipiv.v1.jobs_pb2 import Losses
from lumipiv.wire.uploads import ON_SERVER
from lumipiv_services.dispatch.handles import call
from lumipiv_services.dispatch.pool import Pool
from lumipiv_services.jobs.files import among_uploads, in_roots
from lumipiv_services.jobs.models import ModelStore
from lumipiv_services.storage import Storage
from lumipiv_services.training.crew import Crew


class Progress(Protocol):
    def __call__(self, done: int, total: int, unit: str, losses: Sequence[Losses] = ()) -> None: ...


@dataclass(frozen=True)
class Bench:
    """A running job's surroundings."""

    job_id: str
    storage: Storage
    parts: str  # the folder in storage for work that a restart should keep
    uploads: Path
    output: Path  # the local file to write
    roots: Sequence[Path]
    handles: Mapping[str, DeploymentHandle]
    pools: Mapping[str, Pool]
    loop: asyncio.AbstractEventLoop  # the pools'. The job itself has another thread
    progress: Progress
    crew: Crew
    listeners: list[Callable[[Any], None]] = field(default_factory=list)  # to what other processes tell the runner

    def ask(self, service: str, method: str, *arguments: Any) -> Any:
        return asyncio.run_coroutine_threadsafe(call(self.handles[service], method, *arguments), self.loop).result()

    def path(self, name: str) -> Path:
        return in_roots(name, self.roots)[0] if name.startswith(ON_SERVER) else among_uploads(name, self.uploads)

    def as_on_the_client(self, text: str) -> str:
        return text.replace(str(self.uploads), "")


class Kind(NamedTuple):
    needs: tuple[str, ...]  # services
    check: Callable[[Any], list[str]]  # refuses bad work at once, and returns the paths that it names
    run: Callable[[Any, Bench], dict[str, Any]]  # writes the output, and returns a summary
    settle: Callable[[Any, ModelStore, Crew], None] = lambda *_: (
        None
    )  # writes into the work what was left to the server
