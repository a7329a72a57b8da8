"""Keeps a stream's answers as they come, and makes a result of them once it ends."""

import json
import shutil
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.io.netcdf import SUFFIXES, ResultWriter
from lumipiv.io.output import check_output, publish, writing
from lumipiv.io.parts import Parts
from lumipiv.layout import pair_times, text_labels
from lumipiv.lost_frames import POINTS, failure_of, sampled, wrong_delays
from lumipiv.options import check_options
from lumipiv.planar.field import Status
from lumipiv.results import DTYPES, VECTOR_BYTES, Grid, Variable, failed_field
from lumipiv.shots import Answer
from lumipiv.wording import counted, printable

SPARE_BYTES = 2**24
_LABELS = "sequence", "timestamp", "failure", "frames", "skipped", "points"


class Recorder:
    """Each answer is a part, so a kill loses none. Holds the output's lock until it is closed."""

    def __init__(self, output: Any, *, overwrite: bool, recover: bool = False) -> None:
        self.output: Path = check_output(output, SUFFIXES, overwrite=overwrite)
        self._parts, self._overwrite = Parts(self.output), overwrite
        self._count = self._skipped = 0
        left, is_stream = len(self._parts.numbers()), "stream" in self._parts.plan()
        if recover and not (left and is_stream):
            self.close()
            raise LumipivError(printable(f"there is nothing of a stream to recover in {self._parts.folder}"))
        if left and not (overwrite or recover):
            self.close()
            advice = f"Save them with: lumipiv stream --recover -o {output}" if is_stream else "Repeat it to finish it"
            raise LumipivError(
                printable(
                    f"{self._parts.folder} holds {counted(left, 'pair')} of a run that was cut short. {advice}. "
                    "Or pass --overwrite (overwrite=True) to start afresh"
                )
            )
        self.has_answers = recover

    def add(self, answer: Answer, frames: Sequence[str], attrs: Mapping[str, Any], *, in_a_row: bool) -> None:
        """`attrs` are the result's, and `in_a_row` says that each pair's frames follow the last's."""
        with writing(self.output):
            if not self.has_answers:  # only now, so that a stream that never starts costs no earlier work
                self._parts.clear()
                self._parts.adopt({"stream": dict(attrs), "in_a_row": in_a_row}, overwrite=True)
                self.has_answers = True
            self._skipped += len(answer.skipped)
            points = answer.grid.in_pixels(sampled(answer.values))
            labels = answer.sequence, answer.timestamp, answer.failure, frames, self._skipped, points
            self._parts.store(self._count, answer.values | dict(zip(_LABELS, labels, strict=True)))
            self._count += 1
            needed = (self._count + 2) * (answer.values["status"].size * VECTOR_BYTES + 512) + SPARE_BYTES
            if shutil.disk_usage(self._parts.folder).free < needed:
                raise LumipivError(printable(f"the disk has only just the room to finish {self.output}"))

    def finish(self) -> dict[str, Any]:
        """Writes the result, and sums it up. The parts stay if that fails."""
        try:
            with writing(self.output):
                return self._assemble()
        except LumipivError as error:
            raise LumipivError(
                printable(
                    f"{error}. The fields are kept in {self._parts.folder}. "
                    f"Once that is put right, run: lumipiv stream --recover -o {self.output}"
                )
            ) from error

    def _assemble(self) -> dict[str, Any]:
        layout = _Recorded(self._parts)
        unknown = np.zeros(layout.grid.shape, bool)
        with closing(ResultWriter(self._parts.draft, layout)) as result:
            for index, number in enumerate(layout.numbers):
                field = self._parts.load(number, DTYPES)
                if field is None:
                    layout.failures[index] = "its field was damaged on the disk"
                if field is None or layout.failures[index]:
                    field = failed_field(unknown if field is None else field["status"] == Status.MASKED)
                result.write(index, field)
            result.finish(layout.failures)
        publish(self._parts.draft, self.output, overwrite=self._overwrite)
        self._parts.clear()
        counts = {"pairs": len(layout.numbers), "failed": sum(map(bool, layout.failures))}
        return {"output": str(self.output), **counts, "skipped": layout.attrs["skipped_pairs"]}

    def close(self) -> None:
        self._parts.close()


class _Recorded:
    """The layout of the answers in these parts."""

    dims = "t", "y", "x"

    def __init__(self, parts: Parts) -> None:
        plan, stored = parts.plan(), parts.numbers()
        self.attrs: dict[str, Any] = plan["stream"]
        settings = json.loads(self.attrs["settings"])
        self._options = check_options({name: value for name, value in settings.items() if name != "model_sha256"})
        self.grid = Grid(self._options, (self.attrs["image_rows"], self.attrs["image_columns"]))
        self.numbers: list[int] = []
        self._labels: dict[str, list[Any]] = {name: [] for name in _LABELS[:-1]}
        points = np.empty((len(stored), 2, POINTS**2), np.float32)
        for number in stored:
            if (part := parts.load(number, _LABELS)) is not None:
                points[len(self.numbers)] = part["points"]
                self.numbers.append(number)
                for name, each in self._labels.items():
                    each.append(part[name].tolist())
        if not self.numbers:
            raise LumipivError("no field can be read")
        self.shape = (len(self.numbers), *self.grid.shape)
        self.attrs["skipped_pairs"] = self._labels["skipped"][-1]
        self.failures: list[str] = self._labels["failure"]
        if plan["in_a_row"] and not self.attrs["skipped_pairs"]:
            usable = [index for index, failure in enumerate(self.failures) if not failure]
            for index, multiple in wrong_delays(points, usable).items():
                self.failures[index] = failure_of(multiple)

    def labels(self, failures: Sequence[str]) -> dict[str, Variable]:
        sequences, frames = np.array(self._labels["sequence"]), self._labels["frames"]
        return text_labels(frames, failures) | {
            "t": pair_times(sequences, self.attrs["pairing"], self._options),
            "sequence": Variable(("t",), sequences, {"long_name": "number of the pair, or of its first frame"}),
            "timestamp": Variable(
                ("t",), np.array(self._labels["timestamp"]), {"long_name": "time on the source's clock", "units": "s"}
            ),
        }
