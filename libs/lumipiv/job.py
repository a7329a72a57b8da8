"""One measurement, settled: its recording, masks and layout, and how any of its pairs becomes a field."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from lumipiv.io.images import UnreadableFrame
from lumipiv.io.masks import Exclusion
from lumipiv.io.sources import BACKGROUND_FRAMES, evenly
from lumipiv.layout import Layout
from lumipiv.learning.model import read_model
from lumipiv.meter import Meter
from lumipiv.options import Options
from lumipiv.recording import Recording, open_recording
from lumipiv.results import Field, Grid, failed_field, provenance
from lumipiv.single_images import with_pairing, with_units


class Loaded(NamedTuple):
    """A pair that is ready for the engine, or has already failed."""

    position: int  # among the recording's pairs
    frames: np.ndarray | None  # (2, H, W)
    excluded: dict[str, np.ndarray]  # mask and hidden, (1 or 2, H, W)
    failure: str = ""


class Outcome(NamedTuple):
    position: int
    field: Field
    failure: str = ""  # empty for a usable pair


class Job:
    def __init__(self, source: Any, options: Options) -> None:
        model = options.model and read_model(options.model)
        options = options.model_copy(update={"model": model}) if model else options
        given = {"mask": options.mask, "hidden": options.hidden}
        self.exclusions = {name: Exclusion(name, value) for name, value in given.items() if value is not None}
        self.recording = open_recording(
            source,
            options if isinstance(source, Recording) else with_pairing(options),
            ignore={file for exclusion in self.exclusions.values() for file in exclusion.files},
            whole=any(exclusion.moves for exclusion in self.exclusions.values()),
        )
        if model or self.recording.pairing == "single":
            as_paired = with_pairing(options.model_copy(update={"pairing": self.recording.pairing}))
            options = with_units(as_paired, self.recording.shape) if as_paired.pairing == "single" else options
        self.box = options.box(self.recording.shape)
        for exclusion in self.exclusions.values():
            exclusion.fit(self.recording.shape, len(self.recording.frames), self.recording.all_pairs)
        self._record = options.record() | {name: exclusion.origin for name, exclusion in self.exclusions.items()}
        self._record |= {name: value for name, value in self.recording.chosen_by.items() if value is not None}
        self._record |= {"model_sha256": model.sha256} if model else {}
        self.options = options.model_copy(update={"skip": self.recording.chosen_by["skip"]})
        self.layout = Layout(self.recording, Grid(self.options, self.recording.shape), self.options, self._record)
        self._frame = lru_cache(maxsize=2)(self.recording.frame)  # consecutive pairs share a frame

    @cached_property
    def _meter(self) -> Meter:
        return Meter(self.options, self.recording.shape)

    @property
    def device(self) -> str:
        return self._meter.device

    @property
    def batch_size(self) -> int:
        return self._meter.batch_size

    def plan(self) -> dict[str, Any]:
        """Everything that the result depends on. Work done to another plan is never resumed."""
        return {
            **provenance(),
            **self._record,
            **{name: exclusion.digest() for name, exclusion in self.exclusions.items()},
            "device": self.device.partition(":")[0],
            "sources": [self.recording.frames.origin(), self.recording.frames.digest()],
            "pairs": hashlib.sha256(np.array(self.recording.pairs).tobytes()).hexdigest(),
        }

    def find_background(self) -> np.ndarray | None:
        """What stands still in each pulse, (2, H, W), or None where none is wanted or it is unsafe to subtract."""
        pairs = self.recording.samples
        if not self.options.background or len(pairs) < 2 or self.recording.pairing == "single":
            return None
        from lumipiv.planar.background import still_background

        def still(indices: Sequence[int]) -> np.ndarray | None:
            read = (list(self._readable(pair[:2])) for pair in pairs)
            whole_pairs = (np.stack(both) for both in read if len(both) == 2)
            return still_background(self._readable(evenly(indices, BACKGROUND_FRAMES)), whole_pairs)

        if self.recording.pairing == "consecutive":
            stills = [still(sorted({index for pair in pairs for index in pair[:2]}))] * 2
        else:
            stills = [still([pair[pulse] for pair in pairs]) for pulse in (0, 1)]
        found = next((one for one in stills if one is not None), None)
        if found is None:
            return None
        return np.array([np.zeros_like(found) if one is None else one for one in stills], np.float32)

    def _readable(self, indices: Iterable[int]) -> Iterator[np.ndarray]:
        for index in indices:
            with suppress(UnreadableFrame):
                yield np.ascontiguousarray(self.recording.frame(index)[self.box])

    def load(self, position: int) -> Loaded:
        pair = self.recording.pairs[position]
        excluded = {}
        try:
            for name, exclusion in self.exclusions.items():
                excluded[name] = exclusion.of_pair(pair)[:, *self.box]
            return Loaded(position, np.stack([self._frame(index)[self.box] for index in pair[:2]]), excluded)
        except UnreadableFrame as fault:
            return Loaded(position, None, excluded, str(fault))

    def outcomes(self, positions: Sequence[int], background: np.ndarray | None) -> Iterator[Outcome]:
        """In order. The engine runs in the caller's thread, and the next batch is read in another."""
        size = self.batch_size
        if len(positions) == 1:  # the path of a live loop, which has no time for threads
            yield from self.measure([self.load(positions[0])], background)
            return
        with ThreadPoolExecutor(1, "lumipiv-read") as reader:

            def read(start: int) -> Future[list[Loaded]]:
                return reader.submit(lambda: [self.load(position) for position in positions[start : start + size]])

            coming = read(0)
            for start in range(0, len(positions), size):
                batch, coming = coming.result(), read(start + size)
                yield from self.measure(batch, background)

    def measure(self, batch: Sequence[Loaded], background: np.ndarray | None) -> list[Outcome]:
        """An outcome for each pair, in order."""
        outcomes = {pair.position: self.unread(pair) for pair in batch if pair.frames is None}
        if ready := [pair for pair in batch if pair.frames is not None]:
            excluded = {
                name: [pair.excluded[name] for pair in (ready if exclusion.moves else ready[:1])]
                for name, exclusion in self.exclusions.items()
            }
            readings = self._meter.measure([pair.frames for pair in ready], excluded, background)
            for pair, reading in zip(ready, readings, strict=True):
                outcomes[pair.position] = Outcome(pair.position, *reading)
        return [outcomes[pair.position] for pair in batch]

    def unread(self, pair: Loaded) -> Outcome:
        masked = np.zeros(self.layout.grid.shape, bool)
        if "mask" in pair.excluded:
            masked = Grid.upright(self.options.settings.touched_by(pair.excluded["mask"]))
        return Outcome(pair.position, failed_field(masked), pair.failure)
