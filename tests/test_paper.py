import re
from pathlib import Path

import numpy as np
import pytest

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[1])
    from paper import pairs
    from paper.report import write_report
    from paper.sizes import SMALL
    from paper.study import KINDS, Images, Lessons, Study, scored

TOY = SMALL._replace(
    options={"dimensions": 2, "snapshots": 14, "settle": 0, "batch": 2},
    steps=dict.fromkeys(KINDS, 1),
    first_steps={},
    distinct=(2,),
    images=2,
    pairs=2,
)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(TOY, tmp_path_factory.mktemp("cache"), "cpu")


def test_the_report_has_every_assessment_and_says_its_size(study, tmp_path, monkeypatch):
    # For time, two models of each kind stand for all seven, and the figures are built but not painted.
    own = study.model
    monkeypatch.setattr(study, "model", lambda kind, one: own(kind, one if one.rig == "both" else Lessons(distinct=2)))
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    html = write_report(study, tmp_path).read_text()
    figures = {int(number) for heading in re.findall("<h2>(.*)</h2>", html) for number in re.findall(r"\d+", heading)}
    assert figures >= set(range(6, 21)) and "This is the small size" in html and "nan%" not in html
    assert html.count("<img") == 22
    lacked = study.trial("paper", Lessons(), Images())
    assert f"| Square, lacked | about 10% | {lacked.score.errors['L2']:.1%} (" in (tmp_path / "summary.md").read_text()
    assert lacked.samples == 2 and study.model("paper", Lessons()).card["snapshots"] == 2
    # These need no training, so they show that the pairs' truth is placed, turned and scaled aright.
    correlation, general = (pairs.measured(study, "square")[name] for name in (pairs.CORRELATION, pairs.GENERAL))
    assert correlation.score.errors["L2"] < 0.06 and correlation.covered < 0.9 and correlation.hidden is None
    assert general.covered > 0.97 and general.hidden.errors["L2"] < 0.5


def test_the_test_times_come_after_all_that_any_model_learns_from(study):
    tested = study.reference("square", True).times["test"]
    for kind in KINDS:
        times = study._course("square", True, kind=kind).times
        assert max(*times["training"], *times["held out"]) < tested[0]


def test_full_and_spoiled_images_hold_the_same_particles(study):
    lacked, shadow = study.tested(Images())["image"], study.shadow(Images())
    full, dim, noisy = (
        study.tested(Images(**one))["image"] for one in ({"lacked": False}, {"brightness": 0.2}, {"noise": 0.1})
    )
    assert not lacked[:, shadow].any() and full[:, shadow].mean() > 0.1
    np.testing.assert_allclose([full * ~shadow, dim * 5], [lacked] * 2, atol=1e-5)
    assert (noisy - lacked).std() == pytest.approx(0.1, rel=0.03)


def test_a_second_run_trains_nothing_again(study, monkeypatch):
    first = study.trial("single", Lessons("both"), Images())
    monkeypatch.setattr("lumipiv.learning.loop._step", None)
    assert Study(TOY, study._folder, "cpu").trial("single", Lessons("both"), Images()).score == first.score


def test_a_gap_counts_neither_for_an_estimate_nor_for_the_mean_field():
    truth = np.ones((1, 2, 2, 2))
    estimate, mean = truth * [1.1, np.nan], truth[0] * [1.3, 9]
    assert [one["L2"] for one in scored(estimate, mean, truth)] == pytest.approx([0.1, 0.3])
