"""One measurement, settled: its recording, masks and layout, and how any of its pairs becomes a field."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from lumipiv.io.images import UnreadableFrame
from lumipiv.io.masks import Exclusion
from lumipiv.io.sources import BACKGROUND_FRAMES, evenly
from lumipiv.options import Options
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

        self.device = choose_device(options.device)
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

        if self.recording.pairing == "consecutive":
            stills = [still_background(self._spread(sorted({index for pair in pairs for index in pair[:2]})))] * 2
        else:
            stills = [still_background(self._spread([pair[pulse] for pair in pairs])) for pulse in (0, 1)]
        found = next((still for still in stills if still is not None), None)
        if found is None:
            return None
        return np.array([np.zeros_like(found) if still is None else still for still in stills], np.float32)

    def _spread(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        for index in evenly(indices, BACKGROUND_FRAMES):
            try:
                frame = self.recording.frame(index)[self._box]
            except UnreadableFrame:
                continue
            if not _is_blank(frame):  # one blank frame would drag the whole background down
                yield np.ascontiguousarray(frame)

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
            pixels = np.logical_or.reduce(pair.excluded["mask"])
            masked = self.layout.upright(
                pixels[np.ix_(*(self._settings.centres(size).astype(int) for size in pixels.shape))]
            )
        return Outcome(pair.position, failed_field(masked), pair.failure)

    def _judge(self, status: np.ndarray, frames: np.ndarray) -> str:
        """Why the pair has failed, or nothing if it has not."""
        if any(map(_is_blank, frames)):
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


def _is_blank(frame: np.ndarray) -> bool:
    """Whether it has one value, or only NaNs. One row nearly always shows that it has not."""
    return not any(np.fmin.reduce(part, None) < np.fmax.reduce(part, None) for part in (frame[len(frame) // 2], frame))


def _batched(arrays: Sequence[Any]) -> np.ndarray:
    return np.ascontiguousarray(arrays[0])[None] if len(arrays) == 1 else np.stack(arrays)
