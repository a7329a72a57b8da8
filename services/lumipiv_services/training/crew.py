"""What each training worker is given, and how many can be placed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import ray

from lumipiv.errors import LumipivError
from lumipiv.wording import counted

Resources = tuple[float, float]  # CPUs and GPUs


class Crew(NamedTuple):
    cpus: float
    gpus: int
    limit: int | None  # from the settings, in place of what fits now
    is_ours: bool  # whether the machine is, so that the workers take turns on it with the services
    beside: Sequence[Resources]  # on a cluster, each replica that must run at the same time

    def most(self) -> int:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        room = self.room([(node.get("CPU", 0), node.get("GPU", 0)) for node in nodes])
        if self.is_ours and self.gpus:  # two workers cannot share one
            return min(self.limit or room, room)
        return self.limit or room

    def room(self, nodes: Sequence[Resources]) -> int:
        free = [list(node) for node in nodes]
        for cpus, gpus in sorted(self.beside, key=lambda wanted: wanted[::-1], reverse=True):
            fitting = [node for node in free if node[0] >= cpus - 1e-9 and node[1] >= gpus - 1e-9]
            if not fitting:
                return 0
            node = max(fitting)  # Serve spreads its replicas
            node[:] = node[0] - cpus, node[1] - gpus
        return sum(int(min(cpus / self.cpus, gpus if self.gpus else math.inf) + 1e-9) for cpus, gpus in free)

    def settle(self, workers: int | None) -> int:
        """Refuses a number that would wait for ever."""
        most = self.most()
        workers = (max(most, 1) if self.gpus else 1) if workers is None else workers
        if workers < 1:
            raise LumipivError("workers: give at least 1")
        if workers > most:
            raise LumipivError(
                f"workers: this server can place {counted(most, 'worker')} of {self.cpus:g} CPUs and {self.gpus} GPUs"
                f"{'' if self.is_ours else ' beside its other services'}, not {workers}. See [training] in its settings"
            )
        return workers

    def reserved(self) -> dict[str, float]:
        """On a machine of our own the services hold all its CPUs and GPUs, but Ray must be asked for something."""
        return {"CPU": 0, "memory": 2**20} if self.is_ours else {"CPU": self.cpus, "GPU": self.gpus}

    def threads(self, workers: int) -> int:
        return max(1, int(ray.cluster_resources()["CPU"] // workers)) if self.is_ours else math.ceil(self.cpus)
