"""How near the models come: with and without the shadow, from few snapshots, and on spoiled images."""

from matplotlib.figure import Figure

from lumipiv.analysis.page import Block, picture
from paper.study import KINDS, MEAN, Images, Lessons, Study
from paper.views import COLOURS, compared, error_curves, side_by_side, trials_table

BRIGHTNESSES = 0.2, 0.6, 1.0, 1.6, 2.4
NOISES = 0.0, 0.01, 0.05, 0.1, 0.2


def full_and_lacked(study: Study, rig: str) -> list[Block]:
    cases = {name: (Lessons(rig, lacked), Images(rig, lacked)) for name, lacked in (("full", False), ("lacked", True))}
    truth = study.tested(Images(rig))["truth"][0]
    fields = {"truth": truth} | {
        f"{KINDS[kind]}, {name}": study.trial(kind, *case).example for kind in KINDS for name, case in cases.items()
    }
    fields[MEAN] = study.mean_field(rig) + 0 * truth
    figure = side_by_side({name: (one, truth) for name, one in fields.items()}, study.shadow(Images(rig)))
    return [
        "Each model is trained and tested on full images, and again on images that lack the shadow.",
        trials_table(study, "images", cases),
        picture(figure, "The first test image's u, v and error. The lacked region is outlined."),
    ]


def learning(study: Study) -> list[Block]:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    for axes, kind in zip(figure.subplots(1, 2), KINDS, strict=True):
        history = study.model(kind, Lessons()).card["history"]
        for name, label, style in ("loss", "training", ".--"), ("held_out", "held out", "o-"):
            samples, losses = zip(*((line["samples"], line[name]) for line in history), strict=True)
            axes.plot(samples, losses, style, c=COLOURS[kind], label=label)
        axes.set(title=KINDS[kind], xlabel="samples seen", ylabel="its own loss", xlim=0, ylim=0)
        axes.legend(frameon=False)
    return [picture(figure, "Training on the square's lacked images. The two losses are different measures.")]


def snapshots(study: Study) -> list[Block]:
    lessons = [Lessons(distinct=count) for count in (*study.size.distinct, None)]
    cases = {study.model("paper", one).card["snapshots"]: (one, Images()) for one in lessons}
    named = {f"{one.distinct or 'all'} snapshots": (one, Images()) for one in lessons}
    return [
        "A snapshot is one plane at one time, drawn from all the times that are trained on. The paper's network has "
        f"one image of each, as in the paper, and ours gets fresh particles each time. All of them are {max(cases):,} "
        "for the paper's network. Ours has a few more times and, if it is trained for long, a second simulation.",
        trials_table(study, "trained on", named),
        picture(error_curves(study, "snapshots", cases, "log"), "Error against the number of snapshots."),
        picture(compared(study, dict(list(named.items())[:: len(named) - 1])), "The fewest snapshots, and all."),
    ]


def brightness(study: Study) -> list[Block]:
    words = "The test's images are multiplied by a factor, and clipped at 1. The models are not trained again."
    return [words, *_spoiled(study, "brightness", "brightness", BRIGHTNESSES, (0.2, 2.4))]


def noise(study: Study) -> list[Block]:
    tested = study.tested(Images())
    words = (
        "Gaussian noise of standard deviation κ is added to every pixel. The particles' own signal has a standard "
        f"deviation of {tested['image'][tested['lit']].std():.3f}. The paper's network is trained with no noise, and "
        "ours with some in a part of its examples."
    )
    return [words, *_spoiled(study, "noise", "κ", NOISES, (0.05, 0.2))]


def _spoiled(study: Study, fault: str, label: str, amounts: tuple[float, ...], shown: tuple[float, ...]) -> list[Block]:
    cases = {amount: (Lessons(), Images()._replace(**{fault: amount})) for amount in amounts}
    return [
        trials_table(study, label, {f"{amount:g}": case for amount, case in cases.items()}),
        picture(error_curves(study, label, cases), f"Error against {fault}."),
        picture(compared(study, {f"{label} {amount:g}": cases[amount] for amount in shown}), "The first test image."),
    ]
