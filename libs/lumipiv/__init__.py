"""Particle images in, velocity out: `measure`, `open`, `statistics`, `plot` and `save`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lumipiv._version import __version__
from lumipiv.errors import LumipivError

if TYPE_CHECKING:
    from lumipiv.analysis.advice import advise
    from lumipiv.analysis.distributions import pdf
    from lumipiv.analysis.plots import plot
    from lumipiv.analysis.pod import pod
    from lumipiv.analysis.profiles import profile
    from lumipiv.analysis.statistics import statistics
    from lumipiv.io.netcdf import save
    from lumipiv.measurement import measure
    from lumipiv.recording import Recording, open
    from lumipiv.shots import Shot
    from lumipiv.simulation import simulate
    from lumipiv.streaming import stream
    from lumipiv.synthesis import synthesize
    from lumipiv.training import train
    from lumipiv.wire.client import Client

__all__ = [
    "Client",
    "LumipivError",
    "Recording",
    "Shot",
    "__version__",
    "advise",
    "measure",
    "open",
    "pdf",
    "plot",
    "pod",
    "profile",
    "save",
    "simulate",
    "statistics",
    "stream",
    "synthesize",
    "train",
]

# Imported on first use, so that `import lumipiv` and `--help` answer at once.
_HOMES = {
    "Client": "wire.client",
    "Shot": "shots",
    "Recording": "recording",
    "advise": "analysis.advice",
    "measure": "measurement",
    "open": "recording",
    "pdf": "analysis.distributions",
    "plot": "analysis.plots",
    "pod": "analysis.pod",
    "profile": "analysis.profiles",
    "simulate": "simulation",
    "save": "io.netcdf",
    "statistics": "analysis.statistics",
    "stream": "streaming",
    "synthesize": "synthesis",
    "train": "training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lumipiv' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"lumipiv.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
