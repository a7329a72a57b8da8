"""The main figures, beside those that the paper gives."""

from lumipiv.analysis.page import Table, percent
from paper.pairs import CORRELATION, GENERAL, measured
from paper.study import KINDS, MEAN, RIGS, Images, Lessons, Study
from paper.views import MEASURES


def _all_three(errors: dict[str, float]) -> str:
    return "{} ({}, {})".format(*(percent(errors[name]) for name in MEASURES))


def single_images(study: Study) -> Table:
    square, staggered, fewest = Lessons(), Lessons("staggered"), min(study.size.distinct)
    cases = {
        "Square, full": ("about 10%", Lessons(lacked=False), Images(lacked=False)),
        "Square, lacked": ("about 10%", square, Images()),
        f"From {fewest} snapshots": ("blurry", Lessons(distinct=fewest), Images()),
        "Brightness 0.2": ("under 2% more", square, Images(brightness=0.2)),
        "Brightness 2.4": ("under 2% more", square, Images(brightness=2.4)),
        "Noise, κ 0.1": ("little change", square, Images(noise=0.1)),
        "Noise, κ 0.2": ("fine scales lost", square, Images(noise=0.2)),
        "Staggered, full": ("about 10%", Lessons("staggered", False), Images("staggered", False)),
        "Staggered, lacked": ("about 10%", staggered, Images("staggered")),
        "Staggered's model on the square": ("fails", staggered, Images()),
        "Square's model on the staggered": ("fails", square, Images("staggered")),
        "Trained on both, on the square": ("about 10%", Lessons("both"), Images()),
        "Trained on both, on the staggered": ("about 10%", Lessons("both"), Images("staggered")),
        "Trained on both, on the circle": ("fails", Lessons("both"), Images("circle")),
    }
    rows = []
    for name, (published, *case) in cases.items():
        trials = [study.trial(kind, *case) for kind in KINDS]
        ours = [cell for trial in trials for cell in (_all_three(trial.score.errors), f"{trial.samples:,}")]
        rows.append([name, published, *ours, _all_three(trials[0].score.mean)])
    return Table(
        ["one image", "published", *(cell for name in KINDS.values() for cell in (name, "samples")), MEAN], rows
    )


def two_frames(study: Study) -> Table:
    rows = []
    for rig in RIGS:
        correlation, general = (measured(study, rig)[method] for method in (CORRELATION, GENERAL))
        cells = [
            cell for one in (correlation, general) for cell in (_all_three(one.score.errors), percent(one.covered))
        ]
        rows.append([rig.capitalize(), *cells, _all_three(general.score.mean)])
    return Table(["two frames", CORRELATION, "of the fluid", GENERAL, "of the fluid", MEAN], rows)


def markdown(table: Table) -> str:
    lines = [f"| {' | '.join(row)} |\n" for row in (table.head, *table.rows)]
    return lines[0] + "|---" * len(table.head) + "|\n" + "".join(lines[1:])
