"""Models on bodies that they were not trained on."""

from lumipiv.analysis.page import Block, picture
from paper.study import Images, Lessons, Study
from paper.views import compared, trials_table


def swapped(study: Study) -> list[Block]:
    words = (
        "Each model is tried on the other rig, and one more is trained on both, half of each batch from either. The "
        "mean field is always that of the flow that is shown."
    )
    pairs = ("staggered", "square"), ("both", "square"), ("square", "staggered"), ("both", "staggered")
    return [words, *_tried(study, pairs)]


def circle(study: Study) -> list[Block]:
    words = "No model has seen a circle, or Re 100. The mean field is the circle's own, which no model could know."
    return [words, *_tried(study, (("both", "circle"), ("square", "circle")))]


def _tried(study: Study, pairs: tuple[tuple[str, str], ...]) -> list[Block]:
    cases = {f"{learned} → {shown}": (Lessons(learned), Images(shown)) for learned, shown in pairs}
    return [
        trials_table(study, "trained on → shown", cases),
        picture(compared(study, cases), "The first test image of each."),
    ]
