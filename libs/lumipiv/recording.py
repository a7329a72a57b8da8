"""A recording: its frames, and which of them make a pair."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lumipiv import pulses
from lumipiv.errors import LumipivError
from lumipiv.io.frames import Frames
from lumipiv.io.images import UnreadableFrame
from lumipiv.io.sources import Pair, Source, find_source, usual_shape
from lumipiv.io.video import VideoFrames
from lumipiv.options import Options, check_options
from lumipiv.wording import counted, listed, sized

log = logging.getLogger(__name__)

PAIRING_OPTIONS = ("pairing", "skip", "range")
SHORT_RECORDING = 64  # frames


@dataclass(frozen=True, repr=False)
class Recording:
    """Frames that are read when asked for. `len` counts the chosen pairs, and `recording[i]` is one, as (2, H, W)."""

    frames: Frames
    shape: tuple[int, int]
    pairing: str  # "suffix", "double", "consecutive", or "single", which pairs each frame with itself
    reason: str  # how the pairing was settled
    all_pairs: list[Pair]
    pairs: list[Pair]  # those within `range`
    samples: list[Pair]  # for the background, which must not depend on `range`
    chosen_by: dict[str, Any]  # the options that led to these pairs
    rhythm: pulses.Rhythm | None = None  # of frames that are still coming, if the images were looked at

    @property
    def is_series(self) -> bool:
        return len(self.all_pairs) > 1

    @property
    def may_hide_lost_frames(self) -> bool:
        """Whether to look for them. Only pairs that follow one another are alike enough to tell."""
        _, _, stride = self.chosen_by["range"] or (0, 0, 1)
        return self.pairing == "consecutive" and self.chosen_by["pairing"] == "auto" and stride == 1

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> np.ndarray:
        return np.stack([self.frame(frame) for frame in self.pairs[index][:2]])

    def frame(self, index: int) -> np.ndarray:
        frame = self.frames.read(index)
        if frame.shape != self.shape:
            raise UnreadableFrame(
                f"{self.frames.names[index]} is {sized(frame.shape)}, but the recording is {sized(self.shape)}"
            )
        return frame

    def name(self, pair: Pair) -> str:
        return " + ".join(self.frames.names[index] for index in dict.fromkeys(pair[:2]))

    def __repr__(self) -> str:
        examples = ", ".join(map(self.name, self.pairs[:2])) + (", ..." if len(self) > 2 else "")
        return f"{counted(len(self), noun_for(self.pairing))} of {sized(self.shape)}, {self.reason}: {examples}"


def noun_for(pairing: str) -> str:
    """What gives one field."""
    return "image" if pairing == "single" else "pair"


def open(source: Any, **options: Any) -> Recording:
    """Finds a recording's frames and how they pair, without measuring it.

    `source` is as for `measure`. The options that bear on pairing are `pairing`, `skip`, `range` and `region`.

    >>> recording = lumipiv.open("run1")  # doctest: +SKIP
    >>> first, second = recording[0]  # doctest: +SKIP
    """
    return open_recording(source, check_options(options))


def open_recording(given: Any, options: Options, ignore: Collection[Path] = (), *, whole: bool = False) -> Recording:
    """`whole` asks that `all_pairs` be complete even where `range` ends early."""
    if isinstance(given, Recording):
        if repeated := [name for name in PAIRING_OPTIONS if name in options.model_fields_set]:
            raise LumipivError(f"the recording is already paired: give {repeated[0]} to lumipiv.open")
        return given
    is_single = options.pairing == "single"
    source = find_source([given] if is_single and getattr(given, "ndim", 0) == 2 else given, ignore)
    names = source.frames.names
    if len(names) < (1 if is_single else 2):
        if names:
            source.frames.read(0)  # a stack that cannot be opened is better told as that
        raise LumipivError(f"{names[0]} is a single frame, and a pair needs two" if names else "no frames were given")
    shape = usual_shape(source.frames, range(len(names)))
    box = options.box(shape)
    if isinstance(source.frames, VideoFrames) and not options.dt:
        log.info(advice_on_rate(source.frames.rate))
    paired = _pair_up(source, shape, box, options, None if whole or options.range is None else options.range[1])
    pairs = paired.pairs
    if options.skip and paired.pairing != "consecutive":
        raise LumipivError(f"skip is for consecutive frames, but these are {paired.reason}")
    used = {index for pair in pairs for index in pair[:2]}
    orphans = [name for index, name in enumerate(names[: paired.frames_seen]) if index not in used]
    if not pairs:
        raise LumipivError(f"no two frames make a pair ({paired.reason}): {listed(orphans)}")
    if orphans and not source.growing:
        log.warning("left out, for want of a partner: %s", listed(orphans, 50))
    chosen = pairs[slice(*options.range)] if options.range else pairs
    if not chosen:
        raise LumipivError(
            f"range: the recording has only {counted(len(pairs), noun_for(paired.pairing))}, counted from 0"
        )
    chosen_by = {name: getattr(options, name) for name in PAIRING_OPTIONS}
    samples = paired.samples or pairs
    rhythm = paired.rhythm if source.growing else None
    return Recording(source.frames, shape, paired.pairing, paired.reason, pairs, chosen, samples, chosen_by, rhythm)


def advice_on_rate(rate: float) -> str:
    return (
        f"the video plays at {rate:.5g} frames a second, which need not be the camera's rate, so time is in frames. "
        f"If it is, set dt to 1/{rate:.5g}s"
    )


class _Paired(NamedTuple):
    pairing: str
    reason: str
    pairs: list[Pair]
    samples: list[Pair] | None = None  # from all over the recording, if `pairs` need not reach its end
    frames_seen: int | None = None  # None for all
    rhythm: pulses.Rhythm | None = None


def _pair_up(
    source: Source, shape: tuple[int, int], box: tuple[slice, slice], options: Options, needed: int | None
) -> _Paired:
    """`needed` is how many pairs from the start will do, or None for all."""
    asked, count = options.pairing, len(source.ticks)
    if asked == "single":
        return _Paired(asked, "each by itself", [Pair(index, index, tick) for index, tick in enumerate(source.ticks)])
    by_suffix = source.paired_by == "suffix"
    if asked == "suffix" and not by_suffix:
        raise LumipivError(f"pairing: the names have no a/b suffixes: {listed(source.frames.names, 4)}")
    if source.pairs is not None and asked != "consecutive":
        return _Paired("suffix" if by_suffix else "double", f"paired by {source.paired_by}", source.pairs)
    if count == 2 and not options.skip:
        pairing = "double" if asked == "double" or options.rate else "consecutive"
        return _Paired(pairing, "the only two frames", [Pair(0, 1, 0)])

    from lumipiv.kernels.devices import choose_device

    rhythm = pulses.find_rhythm(source, shape, box, choose_device(options.device))
    return _by_rhythm(source, rhythm, options, needed)._replace(rhythm=rhythm)


def _by_rhythm(source: Source, rhythm: pulses.Rhythm, options: Options, needed: int | None) -> _Paired:
    asked, ticks, count = options.pairing, source.ticks, len(source.ticks)
    if rhythm.double and asked != "consecutive":
        return _double_pulsed(rhythm, ticks, needed)
    if asked == "double":
        if rhythm.double is False:
            log.warning("pairing is set to double, but the frames look evenly spaced. Consecutive would use them all")
        firsts = [index for index in range(count - 1) if ticks[index] % 2 == 0 and ticks[index + 1] == ticks[index] + 1]
        return _Paired("double", "double-pulsed, as set", pulses.number_pairs(firsts, ticks))
    if rhythm.double:
        log.warning("pairing is set to consecutive, but the frames look double-pulsed: %s", _evidence(rhythm))
    why = "as the images confirm" if rhythm.double is False else "by their order alone"
    reason = f"consecutive frames, {'as set' if asked == 'consecutive' else why}"
    return _Paired("consecutive", reason, _consecutive(source, options.skip))


def _evidence(rhythm: pulses.Rhythm) -> str:
    between = "do not match" if rhythm.ratio == np.inf else f"move {rhythm.ratio:.1f} times as far"
    return f"across every other delay the particles {between}"


def _double_pulsed(rhythm: pulses.Rhythm, ticks: Sequence[int], needed: int | None) -> _Paired:
    """Looking at every link takes time, so a short range is spared the rest of a long recording."""
    reason = f"double-pulsed, since {_evidence(rhythm)}"
    if len(ticks) <= SHORT_RECORDING:
        return _Paired("double", reason, pulses.double_pulses(rhythm, ticks))
    samples = pulses.sample_pairs(rhythm, ticks)
    if needed is not None and (enough := 2 * needed + SHORT_RECORDING // 2) < len(ticks):
        pairs = pulses.double_pulses(rhythm, ticks[:enough])
        if len(pairs) > needed + 4:  # the last few lack the neighbours that would confirm them
            return _Paired("double", reason, pairs, samples, pairs[-1].second)
    return _Paired("double", reason, pulses.double_pulses(rhythm, ticks), samples)


def _consecutive(source: Source, skip: int) -> list[Pair]:
    frames, ticks = source.frames, source.ticks
    gaps = [frames.names[index] for index, (tick, later) in enumerate(pairwise(ticks)) if later > tick + 1]
    if gaps and not source.growing:
        log.warning("the numbering has a gap after %s; no pair is measured across the wrong delay", listed(gaps))
    index_of = {tick: index for index, tick in enumerate(ticks)}
    return [
        Pair(index_of[tick], index_of[tick + skip + 1], tick) for tick in sorted(ticks) if tick + skip + 1 in index_of
    ]
