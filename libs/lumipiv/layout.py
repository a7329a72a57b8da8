"""A recording's result: its grid, with the time and the frames' names of each pair."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lumipiv import units
from lumipiv.errors import LumipivError
from lumipiv.options import Options
from lumipiv.recording import Recording
from lumipiv.results import DTYPES, FLAG_VALUES, Field, Grid, Variable

if TYPE_CHECKING:
    import xarray as xr

_last_blank: dict[tuple[bytes, bytes, str, str], "xr.Dataset"] = {}


class Layout:
    def __init__(self, recording: Recording, grid: Grid, options: Options, settings: Mapping[str, Any]) -> None:
        """`settings` is what the result records."""
        if options.rate and recording.pairing == "consecutive":
            raise LumipivError(
                "rate is for double-pulsed recordings, but these frames are consecutive: give only dt, "
                "the delay between frames, or set pairing to double"
            )
        self._recording, self._options, self.grid = recording, options, grid
        self.dims = ("t", "y", "x") if recording.is_series else ("y", "x")
        self.shape = (len(recording), *grid.shape) if recording.is_series else grid.shape
        self.attrs = grid.attrs(settings, recording.frames.origin(), recording.pairing)

    def labels(self, failures: Sequence[str]) -> dict[str, Variable]:
        """The coordinates other than x and y. `failures` has, for each pair, why it failed or else nothing."""
        names = self._recording.frames.names
        labels = text_labels([(names[pair.first], names[pair.second]) for pair in self._recording.pairs], failures)
        if self._recording.is_series:
            return {"t": self.times()} | labels
        return {
            name: Variable((), np.array(one.values[0]), one.attrs) for name, one in labels.items() if name != "failure"
        }

    def times(self) -> Variable:
        return pair_times([pair.tick for pair in self._recording.pairs], self._recording.pairing, self._options)

    def dataset(self, values: Field, failures: Sequence[str]) -> "xr.Dataset":
        grid, recording = self.grid, self._recording
        if recording.is_series:
            return grid.dataset(values, self.labels(failures), self.attrs)
        # Building a Dataset is a large part of a fast call in a live loop. Copying a blank one is not.
        key = grid.x.tobytes(), grid.y.tobytes(), grid.speed_unit, recording.name(recording.pairs[0])
        blank = _last_blank.get(key)
        if blank is None:
            blank = grid.dataset(dict.fromkeys(DTYPES, np.broadcast_to(0, self.shape)), self.labels(failures), {})
            _last_blank.clear()
            _last_blank[key] = blank
        result = blank.copy(data=values)
        result.attrs = self.attrs
        result.variables["status"].attrs["flag_values"] = FLAG_VALUES.copy()
        return result


def text_labels(frames: Sequence[Sequence[str]], failures: Sequence[str]) -> dict[str, Variable]:
    """`frames` has the two names of each pair."""
    texts = {
        "first_frame": ([first for first, _ in frames], "first frame of the pair"),
        "second_frame": ([second for _, second in frames], "second frame of the pair"),
        "failure": (list(failures), "why the pair failed; empty if it did not"),
    }
    return {name: Variable(("t",), np.array(each, object), {"long_name": text}) for name, (each, text) in texts.items()}


def pair_times(pair_ticks: Any, pairing: str, options: Options) -> Variable:
    ticks = np.array(pair_ticks, float)
    dt = units.seconds(options.dt) if options.dt else None
    if pairing == "consecutive":
        times, unit = (ticks + (options.skip + 1) / 2) * (dt or 1), "s" if dt else "frame"
    elif pairing == "single":
        times, unit = (ticks / units.hertz(options.rate), "s") if options.rate else (ticks, "frame")
    elif options.rate:
        times, unit = ticks / units.hertz(options.rate) + (dt or 0) / 2, "s"
    else:
        times, unit = ticks, "pair"
    return Variable(("t",), times, {"long_name": "time at the middle of the pair", "units": unit})
