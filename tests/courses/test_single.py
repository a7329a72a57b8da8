"""The courses of single-image models: their examples, their settings, and that they learn."""

import logging

import numpy as np
import pytest
import torch
from single_models import RIG, course_of, streak_model, trained

from lumipiv import LumipivError
from lumipiv.analysis.model_report import model_report
from lumipiv.courses.course import Course
from lumipiv.courses.single_alterations import Alterations, mirror_of, moved
from lumipiv.learning.paper import PaperNetwork
from lumipiv.learning.single_features import whitened
from lumipiv.learning.single_reading import read_images


def with_camera(**changes):
    return RIG | {"camera": {name: value for name, value in (RIG["camera"] | changes).items() if value}}


def test_the_papers_network_has_the_sizes_of_its_table():
    network = PaperNetwork()
    sizes = [tuple(one.shape[1:]) for one in network.outputs(torch.rand(1, 120, 140))]
    full, fifth, tenth, least = (120, 140), (24, 28), (12, 14), (6, 7)
    assert sizes == [
        *[(32, *full)] * 2, *[(32, *fifth)] * 3, *[(32, *tenth)] * 3, (32, *least), *[(16, *least)] * 2,
        (16, *tenth), *[(32, *tenth)] * 2, *[(32, *fifth)] * 3, *[(32, *full)] * 2, (2, *full),
    ]  # fmt: skip
    assert sum(one.numel() for one in network.parameters()) == 832 + 9 * 25_632 + 4_624 + 2_320 + 12_832 + 1_602
    assert network(torch.rand(1, 33, 47)).shape == (1, 2, 33, 47)


def test_the_papers_course_has_its_settings_and_shows_each_image_once_an_epoch():
    course = course_of(kind="paper", distinct=20)
    schedule = course.schedule
    assert (schedule.steps, schedule.check_every, schedule.batch, schedule.patience) == (3000 * 2, 2, 10, 20)
    assert {schedule.rate_at(step) for step in (0, 5999)} == {0.001}
    assert (schedule.weight_decay, schedule.orthogonal) == (0, False)
    assert list(course.times.values()) == [range(28), range(28, 34), range(34, 40)]
    first, second = (
        [image.tobytes() for step in steps for image in course.examples(step, range(10))["image"]]
        for steps in ((0, 1), (2, 3))
    )
    assert len(set(first)) == 20
    assert sorted(first) == sorted(second)
    assert first != second


def test_full_and_lacked_images_differ_only_in_the_shadow():
    lacked, full = (course_of(kind="paper", shadow=shadow) for shadow in ("rig", "none"))
    images, shadow = [one.examples(0, range(1))["image"][0] for one in (lacked, full)], lacked.regions["shadow"]
    assert images[1][shadow].mean() > 0.1
    assert np.array_equal(images[0], np.where(shadow, 0, images[1]))


def test_a_cpu_is_told_how_long_the_papers_course_takes(caplog, monkeypatch):
    monkeypatch.setattr(Course, "train", lambda *_: None)
    with caplog.at_level(logging.WARNING):
        course_of(kind="paper", snapshots=500, steps=100).train("cpu", None, None)
        assert not caplog.text
        course_of(kind="paper", snapshots=500).train("cpu", None, None)
    assert "105,000 steps would take about 9.0 hours" in caplog.text


def test_the_papers_network_learns_and_is_not_trusted_until_it_can_check_itself():
    course = course_of(kind="paper", steps=2, batch=1)
    model = trained(course)
    assert model.card["errors"]["this model"]["u"] < 0.8  # the first weights give about zero
    noise = np.random.default_rng(0).random((1, *course.lit.shape))
    assert np.nanmin(read_images(model, noise, None, None, "cpu")[0].std) >= 0.999


def test_a_model_of_streaks_beats_the_mean_field_on_later_times():
    model = streak_model()
    errors = model.card["errors"]
    assert errors["this model"]["L2"] < 0.4 * errors["the mean field"]["L2"]
    assert errors["this model"]["v"] < 0.4 < errors["the mean field"]["v"]
    assert model.arrays["exhibit/truth"].shape == (3, 2, 24, 32)
    assert "the mean field" in model_report(model, "streaks")


@pytest.mark.parametrize("options", [{}, {"recipe": "paper", "distinct": 3}])
def test_an_example_depends_only_on_its_step_and_slot(options):
    one, other = (course_of(steps=8, batch=3, **options) for _ in range(2))
    one.examples(0, range(3))
    whole, part = one.examples(5, range(3)), other.examples(5, range(2, 3))
    for name in whole:
        assert np.array_equal(whole[name][2:], part[name], equal_nan=True)
    assert not np.array_equal(whole["image"][0], whole["image"][1])


def test_only_a_long_course_on_overlapping_spots_in_3d_simulates_twice():
    def seeds(**options):
        return [settings.seed for _, settings in course_of(**{"dimensions": 3} | options).runs()]

    assert seeds(recipe="paper") == [0, 1]
    assert seeds(recipe="paper", steps=10) == seeds(recipe="paper", dimensions=2) == seeds() == [0]


def test_examples_take_the_grey_values_of_the_lit_part_of_a_users_frame():
    course = course_of()
    frame = np.where(course.lit, np.random.default_rng(0).integers(2000, 4001, course.lit.shape), 0).astype(np.uint16)
    image = course_of(like=frame).filmed("test", 0, 1)["image"][0]
    assert np.quantile(image[course.lit], [0.02, 0.5]) == pytest.approx([0.51, 0.75], abs=0.02)


@pytest.mark.parametrize(
    ("rig", "cause"),
    [
        (RIG | {"stream": {"reynolds": 100}}, "how far the stream moves"),
        (with_camera(exposure="10 ns"), "leave exposure out"),
        (RIG | {"stream": {"speed": "90 px/frame", "reynolds": 100}}, "moves 90 px"),
    ],
)
def test_a_rig_whose_images_cannot_be_read_is_refused(rig, cause):
    with pytest.raises(LumipivError, match=cause):
        course_of(rig)


def test_a_rig_with_no_exposure_is_a_double_exposure():
    double, streaks = course_of(with_camera(exposure=None)), course_of(with_camera(exposure="0.75 ms"))
    assert (double.view["streaks"], double.view["travel"]) == (False, 6)
    assert (streaks.view["streaks"], streaks.view["travel"]) == (True, 4.5)


@pytest.mark.parametrize("direction", [0, np.pi / 2])
def test_a_mirrored_example_is_mirrored_about_the_body(direction):
    mask = np.zeros((40, 40), bool)
    mask[14:20, 14:20] = True
    down, right = np.indices(mask.shape, np.float32) - 16.5
    source = np.array([right, -down])  # flows out from the body's centre, so it is its own mirror image
    alter = Alterations(mask, ~mask, direction, 6, 1)
    example = alter(np.hypot(right, down), source, np.random.default_rng(0), mirrored=True)
    known = ~np.isnan(example["truth"][0, 0])
    assert known.sum() == 34 * 40
    assert np.array_equal(example["truth"][0][:, known], source[:, known])
    assert np.array_equal(example["image"][0][known], np.hypot(right, down)[known])
    assert np.array_equal(example["lit"][0], known & ~mask)
    assert mirror_of(mask, 0.3) is None
    mask[20:23, 20:23] = True
    assert mirror_of(mask, direction) is None


def test_a_move_between_vectors_interpolates():
    ramp = np.arange(5.0)[None]
    assert moved(ramp, 1, 0.25)[0] == pytest.approx([np.nan, 0.75, 1.75, 2.75, 3.75], nan_ok=True)


def test_whitening_undoes_the_blur_at_any_brightness_and_ignores_what_is_unlit():
    course = course_of(recipe="paper")
    example = course.filmed("test", 0, 1, step=0)
    image, lit = (torch.tensor(example[name][None]).float() for name in ("image", "lit"))
    white = whitened(image, lit)

    def likeness(values):
        return np.corrcoef(values[0, 0, 10:-10, 70:-10].ravel(), values[0, 0, 10:-10, 69:-11].ravel())[0, 1]

    assert likeness(image) > 0.7
    assert abs(likeness(white)) < 0.25
    assert torch.allclose(whitened(1000 * image + 50 * (1 - lit), lit), white, atol=0.05)
