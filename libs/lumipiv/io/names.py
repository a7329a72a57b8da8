"""Sorts files into recordings by their names: which belong together, in what order, and which pulse each is."""

import re
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

from lumipiv.errors import LumipivError
from lumipiv.io.frames import common_folder
from lumipiv.io.images import format_of
from lumipiv.wording import printable

_NUMBER = re.compile(r"[0-9]+")
_LETTER = re.compile(r"[abc](?![a-z])")
_ENDS_IN_CAMERA = re.compile(r"cam(era)?[-_ .]?$")
_ENDS_IN_PULSE = re.compile(r"(frame|pulse)[-_ .]?$")
_CLOCK = re.compile(r"(?:19|20)\d\d\D?\d\d\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)(?:\D?(\d{1,9}))?")
_DECIMAL = re.compile(r"(\d{1,12})[.,](\d{1,9})\D*$")
_BLANK = "\0"  # stands in a label for its pulse's letter


@dataclass(frozen=True)
class Family:
    """Files that are named alike, in the order of time."""

    files: list[Path]
    ticks: list[int]  # each file's place in the numbering, from 0, so that gaps show; a pair's two files share one
    pulses: list[int] | None  # 0 for a first frame and 1 for a second, where the names say so


class _Name(NamedTuple):
    file: Path
    label: str  # in lower case, without the extension
    pulse: int | None

    @property
    def numbers(self) -> list[int]:
        return [int(digits) for digits in _NUMBER.findall(self.label)]


def families(files: Sequence[Path]) -> list[Family]:
    """One family for each camera or run, and one for each file that is like no other."""
    folder = common_folder(files)
    labels = {file: file.relative_to(folder).with_suffix("").as_posix().lower() for file in files}
    alike: dict[tuple[str | None, str], list[_Name]] = defaultdict(list)
    for name in _with_pulse_letters(labels):
        alike[format_of(name.file), _template(name.label)].append(name)
    return [family for names in alike.values() for family in _ordered(names)]


def _template(label: str) -> str:
    """The label without its numbers, except a camera's."""
    several = len(_NUMBER.findall(label)) > 1

    def blank(number: re.Match[str]) -> str:
        is_camera = several and len(number[0]) <= 2 and _ENDS_IN_CAMERA.search(label[: number.start()])
        return number[0] if is_camera else "#"

    return _NUMBER.sub(blank, label)


def _with_pulse_letters(labels: dict[Path, str]) -> list[_Name]:
    """A letter marks the pulse if, among names otherwise alike, it is a in some, b in others, and never c."""
    readings: dict[Path, list[tuple[str, str]]] = {file: [] for file in labels}
    seen: dict[str, set[str]] = defaultdict(set)
    for file, label in labels.items():
        for letter in _LETTER.finditer(label):
            if not _ENDS_IN_CAMERA.search(label[: letter.start()]):
                blanked = label[: letter.start()] + _BLANK + label[letter.end() :]
                readings[file].append((blanked, letter[0]))
                seen[_template(blanked)].add(letter[0])
    names = []
    for file, label in labels.items():
        marks = [
            (blanked, "ab".index(mark)) for blanked, mark in readings[file] if seen[_template(blanked)] == {"a", "b"}
        ]
        names.append(_Name(file, *marks[-1]) if marks else _Name(file, label, None))
    return names


def _ordered(names: list[_Name]) -> list[Family]:
    """Finds the counter among the numbers in these names. Other numbers that vary may tell runs apart."""
    fields = list(zip(*(name.numbers for name in names), strict=True))
    varying = [index for index, values in enumerate(fields) if len(set(values)) > 1]
    if not varying:
        return [_family(names, [0] * len(names))]
    if (
        len(varying) > 1
        and names[0].pulse is None
        and (digit := _pulse_digit(names[0].label, fields, varying)) is not None
    ):
        low = min(fields[digit])
        place = [number.span() for name in names for number in list(_NUMBER.finditer(name.label))[digit : digit + 1]]
        return _ordered(
            [
                _Name(name.file, name.label[:start] + _BLANK + name.label[stop:], value - low)
                for name, (start, stop), value in zip(names, place, fields[digit], strict=True)
            ]
        )
    moments = len({name.label for name in names})
    counters = [fields[index] for index in varying if len(set(fields[index])) == moments]
    counter = min(counters, key=lambda values: max(values) - min(values), default=None)
    if counter and max(counter) - min(counter) == moments - 1:
        return [_family(names, counter)]
    if (
        order := _times(names, moments, may_pause=counter is not None)
        or counter
        or (fields[varying[0]] if len(varying) == 1 else None)
    ):
        return [_family(names, order)]
    fastest = max(reversed(varying), key=lambda index: len(set(fields[index])))
    runs: dict[tuple[int, ...], list[_Name]] = defaultdict(list)
    for position, name in enumerate(names):
        runs[tuple(fields[index][position] for index in varying if index != fastest)].append(name)
    return [family for run in runs.values() for family in _ordered(run)]


def _pulse_digit(label: str, fields: list[tuple[int, ...]], varying: list[int]) -> int | None:
    """The number that marks the pulse, as in 007_1 and 007_2, or frame0_007 and frame1_007."""
    numbers = list(_NUMBER.finditer(label))
    for index in reversed(varying):
        marked = index == len(numbers) - 1 or _ENDS_IN_PULSE.search(label[: numbers[index].start()])
        if marked and len(numbers[index][0]) <= 2 and set(fields[index]) in ({0, 1}, {1, 2}):
            return index
    return None


def _times(names: list[_Name], moments: int, *, may_pause: bool) -> list[int] | None:
    """Nanoseconds, where the names hold a date and time or a decimal number that advances evenly.

    A long pause usually parts two runs, but where no number repeats, a clock's milliseconds would pass for a counter.
    """
    for pattern, weights in (_CLOCK, (86400, 3600, 60, 1)), (_DECIMAL, (1,)):
        found = [match.groups("0") for name in names if (match := pattern.search(name.label))]
        times = [
            sum(int(part) * weight for part, weight in zip(whole, weights, strict=True)) * 10**9
            + int(fraction.ljust(9, "0"))
            for *whole, fraction in found
        ]
        steps = [later - earlier for earlier, later in pairwise(sorted(set(times)))]
        if len(times) < len(names) or len(steps) != moments - 1:
            continue
        if (may_pause and pattern is _CLOCK) or max(steps) <= 10 * statistics.median_low(steps):
            return times
    return None


def _family(names: list[_Name], counter: Sequence[int]) -> Family:
    order = sorted(zip(counter, names, strict=True), key=lambda entry: (entry[0], entry[1].pulse or 0))
    for (count, name), (next_count, next_name) in pairwise(order):
        if (count, name.pulse) == (next_count, next_name.pulse):
            raise LumipivError(
                printable(f"{name.file.name} and {next_name.file.name} have the same number, so their order is unknown")
            )
    values = sorted(set(counter))
    tick_of = dict(zip(values, _ticks(values), strict=True))
    pulses = None if names[0].pulse is None else [name.pulse or 0 for _, name in order]
    return Family([name.file for _, name in order], [tick_of[count] for count, _ in order], pulses)


def _ticks(values: list[int]) -> list[int]:
    """Counts in the usual step, which may be 1, 10, or a time stamp's 33 give or take 1."""
    steps = [later - earlier for earlier, later in pairwise(values)]
    shortest = min(steps, default=1)
    usual = statistics.fmean([step for step in steps if step < 1.75 * shortest] or [1])
    return list(accumulate((max(1, round(step / usual)) for step in steps), initial=0))
