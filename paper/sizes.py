"""How much is simulated, trained and tested."""

from typing import Any, NamedTuple


class Size(NamedTuple):
    name: str
    notice: str  # at the top of the report
    options: dict[str, Any]  # of every training
    steps: dict[str, int]  # by kind, at most. A kind that is not here trains to its end.
    first_steps: dict[str, int]  # in their place, for the model of the square's lacked images
    head_start: tuple[str, ...]  # kinds whose other models start from that one, unless their snapshots are limited
    distinct: tuple[int, ...]  # the smaller numbers of snapshots to learn from
    images: int  # to test on
    pairs: int  # to measure, of each rig


SMALL = Size(
    "small",
    "This is the small size, for a CPU. Every training is cut short, so these errors show neither model at its best. "
    "The paper's network gives only the mean field for its first thousands of samples, so just one, on the square's "
    "lacked images, is trained past that. Those for full images, the staggered squares and both rigs start from its "
    "weights: they have seen the square, and their samples include its. Those for fewer snapshots start afresh, and "
    "show only that first stage. make paper SIZE=full trains every model from the start to the end.",
    options={},
    steps={"paper": 200, "single": 400},
    first_steps={"paper": 2240},
    head_start=("paper",),
    distinct=(50, 500),
    images=150,
    pairs=25,
)
FULL = Size(
    "full",
    "This is the full size: each flow has the paper's 10,000 snapshots, and every model is trained to its end.",
    options={"snapshots": 1250},
    steps={},
    first_steps={},
    head_start=(),
    distinct=(50, 100, 500, 1000, 5000),
    images=800,
    pairs=200,
)
SIZES = {size.name: size for size in (SMALL, FULL)}
