"""Puts the assessments together, in the paper's order."""

from pathlib import Path

from lumipiv.analysis.page import Block, page
from lumipiv.io.output import drafting
from paper import accuracy, layers, moments, pairs, summary, transfer
from paper.study import RIGS, Study

TITLE = "Experimental velocity data estimation for imperfect particle images using machine learning"


def write_report(study: Study, folder: Path) -> Path:
    """Also writes the summary's tables as Markdown."""
    tables = [summary.single_images(study), summary.two_frames(study)]
    sections: dict[str, list[Block]] = {
        "Summary": [study.size.notice, *_method(study), *tables],
        "One square: full and lacked images (figure 6)": accuracy.full_and_lacked(study, "square"),
        "Training": accuracy.learning(study),
        "Centreline, PDF and Reynolds stress (figures 7 and 13)": moments.statistics(study, "square"),
        "The number of snapshots (figure 8)": accuracy.snapshots(study),
        "Brightness (figure 9)": accuracy.brightness(study),
        "Noise (figure 10)": accuracy.noise(study),
        "Hidden layers (figures 11 and 12)": layers.hidden_layers(study),
        "Two staggered squares (figure 15)": accuracy.full_and_lacked(study, "staggered"),
        "Their POD modes (figure 16)": moments.modes(study),
        "Their centreline, PDF and Reynolds stress (figure 17)": moments.statistics(study, "staggered"),
        "Models on the other rig (figure 19)": transfer.swapped(study),
        "A circle at Re 100 (figure 20)": transfer.circle(study),
        "Cross-correlation, and two frames (figures 14 and 18)": [
            f"{study.size.pairs} of the test's planes are also filmed as pairs by the rig's own camera: 560 x 480 px, "
            "with a step of 10 px, noise and the shadow. That is far more than a single-image model is given. Each "
            "error is over the places where that method gives a vector, and so is the mean field's beside it. On the "
            "circle, the single-image models are those trained on both rigs.",
            *(block for rig in RIGS for block in pairs.two_frames(study, rig)),
        ],
    }
    texts = {
        "summary.md": "\n".join([f"{study.size.notice}\n", *map(summary.markdown, tables)]),
        "report.html": page(f"The paper, reproduced at the {study.size.name} size", sections),
    }
    for name, text in texts.items():
        with drafting(folder / name, overwrite=True) as draft:
            draft.write_text(text, encoding="utf-8")
    return folder / "report.html"


def _method(study: Study) -> list[str]:
    times = study.reference("square", True).times["test"]
    return [
        f'This repeats the assessments of "{TITLE}", whose figures the headings name. The flows are our own '
        "simulations. We do not have its laboratory images, so every image here is synthetic.",
        f"Each flow is recorded at {times.stop} times, and the last {len(times)} are kept for the test: nothing is "
        f"trained, stopped or chosen on them. Each single-image figure is over {study.size.images} images of those. "
        "The mean field is that of the training times, and ignores the image. The networks are run bare, without the "
        f"checks by which measure refuses an image. They ran on the {'CPU' if study.device == 'cpu' else 'GPU'}.",
        "An error is the L2 norm of the difference over that of the truth, in all the fluid, shadows included. It is "
        "given for (u, v) together, and then for u and for v alone.",
    ]
