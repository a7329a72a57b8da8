"""A trained model's report, from the model alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lumipiv.analysis.page import Block, Picture, Table, error_table, page, picture
from lumipiv.analysis.panels import upper
from lumipiv.analysis.rig_plot import draw_rig, rig_title
from lumipiv.analysis.tiles import ACROSS, ALONG, Scale, Tile, tiled
from lumipiv.learning.model import Arrays, Model
from lumipiv.rig.reading import read_record

_PURPOSES = {
    "fill": "This model infers the velocity in the shadows of a pair, from what is measured around them.",
    "single": "This model infers the whole field from one image, so none of its vectors is measured.",
    "paper": "The paper's network infers the whole field from one image, so none of its vectors is measured.",
}


def model_report(model: Model, title: str) -> str:
    """A self-contained HTML page."""
    card = model.card
    errors: list[Block] = [error_table(card["errors"])] if card.get("errors") else []
    sections: dict[str, Sequence[Block]] = {
        "How well it does": [_PURPOSES[model.kind], *errors, *map(str, card.get("notes", []))],
        "Examples that it was not trained on": _exhibits(model.part("exhibit")),
        "The rig": [_rig(card["rig"])] if card.get("rig") else ["It was trained for no one rig."],
        "Training": _training(card.get("history", [])),
        "Settings": [_settings(card)],
    }
    return page(title, sections)


def _exhibits(arrays: Arrays) -> list[Picture]:
    if not arrays:
        return []
    truth, estimate, std = (arrays[name].astype(np.float32) for name in ("truth", "estimate", "std"))
    error = abs(estimate - truth)
    # One scale for both, so that the eye can tell whether the stated deviation is honest.
    size = Scale("error and stated deviation / U", "magma", 0, max(upper(error), upper(std)))
    velocities = [
        scale._replace(least=-most, most=most)
        for part, scale in enumerate([ALONG, ACROSS])
        for most in [upper(abs(truth[:, part]))]
    ]
    shown = {"true {}": truth, "estimated {}": estimate, "error of {}": error, "stated deviation of {}": std}
    pictures = []
    for n, (image, hidden) in enumerate(zip(arrays["image"], arrays["hidden"], strict=True)):
        rows: list[list[Tile | None]] = [[Tile("image", image, outlined=hidden)], [None]]
        for part, (row, name, scale) in enumerate(zip(rows, "uv", velocities, strict=True)):
            for (title, values), colours in zip(shown.items(), (scale, scale, size, size), strict=True):
                row.append(Tile(title.format(name), values[n, part], colours, hidden))
        caption = "u runs to the right and v up, over the stream's speed U. The hidden region is outlined."
        pictures.append(picture(tiled(rows), f"Example {n + 1}. {caption}"))
    return pictures


def _rig(record: dict[str, Any]) -> Picture:
    rig, figure = read_record(record), Figure(figsize=(7, 4.5), layout="constrained")
    draw_rig(figure.add_subplot(facecolor="0.8"), rig)
    return picture(figure, rig_title(rig))


def _training(history: Sequence[Mapping[str, float]]) -> list[Block]:
    if not history:
        return []
    last, best = history[-1], min(history, key=lambda line: line["held_out"])
    figure = Figure(figsize=(7, 3.5), layout="constrained")
    axes = figure.add_subplot(xlabel="samples seen", ylabel="loss")
    for name, label in ("loss", "training"), ("held_out", "held out"):
        axes.plot([line["samples"] for line in history], [line[name] for line in history], ".-", label=label)
    if all(min(line["loss"], line["held_out"]) > 0 for line in history):  # a likelihood's logarithm may be negative
        axes.set_yscale("log")
    axes.axvline(best["samples"], color="0.5", linestyle=":", label="the weights that were kept")
    axes.legend(frameon=False)
    words = f"It saw {last['samples']:,.0f} samples in {last['step']:,.0f} steps, which took {last['seconds']:,.0f} s."
    return [words, picture(figure, "The loss on the training samples, and on times that were held out.")]


def _settings(card: Mapping[str, Any]) -> Table:
    settings = {"kind": card["kind"]} | card.get("settings", {}) | card.get("schedule", {})
    return Table(["setting", "value"], [[name.replace("_", " "), str(value)] for name, value in settings.items()])
