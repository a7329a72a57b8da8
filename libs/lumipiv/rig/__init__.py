"""An experiment as its owner describes it in `rig.toml`: bodies, stream, camera and shadow."""

from lumipiv.rig.reading import read_rig
from lumipiv.rig.rig import Rig

__all__ = ["Rig", "read_rig"]
