"""The tables and pictures that several assessments share."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from lumipiv.analysis.page import Table, percent
from lumipiv.analysis.tiles import ACROSS, ALONG, Scale, Tile, tiled
from paper.study import KINDS, MEAN, Images, Lessons, Score, Study

Case = tuple[Lessons, Images]
ERROR = Scale("size of the error / U", "magma", 0, 0.6)
COLOURS = {"paper": "#d55e00", "single": "#0072b2"}
MEASURES = "L2", "u", "v"
SCORE_HEAD = *MEASURES, *(f"mean field's {name}" for name in MEASURES)


def cells(score: Score) -> list[str]:
    return [percent(errors[name]) for errors in score for name in MEASURES]


def trials_table(study: Study, first: str, cases: Mapping[str, Case]) -> Table:
    trials = {(name, KINDS[kind]): study.trial(kind, *case) for kind in KINDS for name, case in cases.items()}
    rows = [[*names, f"{trial.samples:,}", *cells(trial.score)] for names, trial in trials.items()]
    return Table([first, "model", "samples seen", *SCORE_HEAD], rows)


def compared(study: Study, cases: Mapping[str, Case]) -> Figure:
    """A row for each case's first image. v is shown, since it holds the shedding and little else."""
    rows = []
    for lessons, images in cases.values():
        tested, shadow = study.tested(images), study.shadow(images)
        truth, found = tested["truth"][0], {kind: study.trial(kind, lessons, images).example for kind in KINDS}
        row = [
            Tile("image", tested["image"][0], Scale("light", "gray", 0, 1)),
            Tile("true v", truth[1], ACROSS, shadow),
        ]
        row += [Tile(f"v: {KINDS[kind]}", one[1], ACROSS, shadow) for kind, one in found.items()]
        row += [Tile(f"error: {KINDS[kind]}", np.hypot(*(one - truth)), ERROR, shadow) for kind, one in found.items()]
        rows.append(row)
    return tiled(rows, list(cases))


def side_by_side(fields: Mapping[str, tuple[np.ndarray, np.ndarray]], shadow: np.ndarray) -> Figure:
    """A column of u, v and the error for each estimate, which comes with the truth at its places."""
    columns = [
        [
            Tile(name, found[0], ALONG, shadow),
            Tile("", found[1], ACROSS, shadow),
            None if found is truth else Tile("", np.hypot(*(found - truth)), ERROR, shadow),
        ]
        for name, (found, truth) in fields.items()
    ]
    return tiled(list(zip(*columns, strict=True)))


def error_curves(study: Study, label: str, cases: Mapping[float, Case], scale: str = "linear") -> Figure:
    figure = Figure(figsize=(11, 3.3), layout="constrained")
    scores = {kind: [study.trial(kind, *case).score for case in cases.values()] for kind in KINDS}
    for axes, name in zip(figure.subplots(1, 3), MEASURES, strict=True):
        for kind, some in scores.items():
            axes.plot(list(cases), [100 * one.errors[name] for one in some], "o-", c=COLOURS[kind], label=KINDS[kind])
        axes.plot(list(cases), [100 * one.mean[name] for one in scores["paper"]], "--", c="0.4", label=MEAN)
        axes.set(xlabel=label, xscale=scale, ylabel=f"error of {'(u, v)' if name == 'L2' else name} (%)", ylim=0)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return figure
