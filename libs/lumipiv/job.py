"""One measurement, settled: its recording, masks and layout, and how any of its pairs becomes a field."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from lumipiv.io.images import UnreadableFrame
from lumipiv.io.masks import Exclusion
from lumipiv.io.sources import BACKGROUND_FRAMES, evenly
from lumipiv.options import Options
from lumipiv.planar.exposure import is_blank
from lumipiv.planar.field import Status
from lumipiv.recording import open_recording
from lumipiv.results import Field, Layout, failed_field, provenance

GPU_BATCH_PIXELS = 16_000_000
SMALLEST_MATCH = 0.05  # share of the vectors tried that must be measured, or the few are taken for chance
SMALLEST_AREA = 32 * 32  # px that must be measured, for the same reason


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
        from lumipiv.kernels.devices import choose_device
        from lumipiv.planar.estimator import usable_device

        self.device = usable_device(choose_device(options.device), options.settings)
        self._options, self._settings = options, options.settings
        given = {"mask": options.mask, "hidden": options.hidden}
        self._exclusions = {name: Exclusion(name, value) for name, value in given.items() if value is not None}
        self.recording = open_recording(
            source,
            options,
            ignore={file for exclusion in self._exclusions.values() for file in exclusion.files},
            whole=any(exclusion.moves for exclusion in self._exclusions.values()),
        )
        self._box = options.box(self.recording.shape)
        for exclusion in self._exclusions.values():
            exclusion.fit(self.recording.shape, len(self.recording.frames), self.recording.all_pairs)
        self._record = options.record() | {name: exclusion.origin for name, exclusion in self._exclusions.items()}
        self._record |= {name: value for name, value in self.recording.chosen_by.items() if value is not None}
        self.layout = Layout(self.recording, options, self._record)
        self._frame = lru_cache(maxsize=2)(self.recording.frame)  # consecutive pairs share a frame

    @property
    def batch_size(self) -> int:
        rows, columns = (span.stop - span.start for span in self._box)
        return 1 if self.device == "cpu" else min(max(1, GPU_BATCH_PIXELS // (rows * columns)), 256)

    def plan(self) -> dict[str, Any]:
        """Everything that the result depends on. Work done to another plan is never resumed."""
        return {
            **provenance(),
            **self._record,
            **{name: exclusion.digest() for name, exclusion in self._exclusions.items()},
            "device": self.device.partition(":")[0],
            "sources": [self.recording.frames.origin(), self.recording.frames.digest()],
            "pairs": hashlib.sha256(np.array(self.recording.pairs).tobytes()).hexdigest(),
        }

    def find_background(self) -> np.ndarray | None:
        """What stands still in each pulse, (2, H, W), or None where none is wanted or it is unsafe to subtract."""
        pairs = self.recording.samples
        if not self._options.background or len(pairs) < 2:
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
                yield np.ascontiguousarray(self.recording.frame(index)[self._box])

    def load(self, position: int) -> Loaded:
        pair = self.recording.pairs[position]
        excluded = {}
        try:
            for name, exclusion in self._exclusions.items():
                excluded[name] = exclusion.of_pair(pair)[:, *self._box]
            return Loaded(position, np.stack([self._frame(index)[self._box] for index in pair[:2]]), excluded)
        except UnreadableFrame as fault:
            return Loaded(position, None, excluded, str(fault))

    def measure(self, batch: Sequence[Loaded], background: np.ndarray | None) -> list[Outcome]:
        """An outcome for each pair, in order."""
        from lumipiv.planar.estimator import estimate

        outcomes = {pair.position: self._unread(pair) for pair in batch if pair.frames is None}
        if ready := [pair for pair in batch if pair.frames is not None]:
            excluded = {
                name: _batched([pair.excluded[name] for pair in (ready if exclusion.moves else ready[:1])])
                for name, exclusion in self._exclusions.items()
            }
            frames = _batched([pair.frames for pair in ready])
            fields = estimate(frames, self._settings, background=background, device=self.device, **excluded)
            for index, pair in enumerate(ready):
                field = self.layout.convert(fields, index)
                failure = self._judge(field["status"], frames[index])
                field = failed_field(field["status"] == Status.MASKED) if failure else field
                outcomes[pair.position] = Outcome(pair.position, field, failure)
        return [outcomes[pair.position] for pair in batch]

    def _unread(self, pair: Loaded) -> Outcome:
        masked = np.zeros(self.layout.grid, bool)
        if "mask" in pair.excluded:
            masked = self.layout.upright(self._settings.touched_by(pair.excluded["mask"]))
        return Outcome(pair.position, failed_field(masked), pair.failure)

    def _judge(self, status: np.ndarray, frames: np.ndarray) -> str:
        """Why the pair has failed, or nothing if it has not."""
        if any(map(is_blank, frames)):
            return "a frame is blank"
        measured, failed, masked = (
            np.count_nonzero(status == int(code)) for code in (Status.MEASURED, Status.FAILED, Status.MASKED)
        )
        enough = min(SMALLEST_AREA / self._settings.spacing**2, (status.size - masked) / 4)
        if measured and measured >= max(enough, SMALLEST_MATCH * (measured + failed)):
            return ""
        if masked == status.size:
            return "the mask covers every vector"
        if not measured + failed:
            return "no particles can be seen"
        return "the particles of the two frames do not match"


def _batched(arrays: Sequence[Any]) -> np.ndarray:
    return np.ascontiguousarray(arrays[0])[None] if len(arrays) == 1 else np.stack(arrays)
