"""Measuring with a model of single images."""

import json
from dataclasses import replace

import numpy as np
import pytest
import tifffile
import xarray as xr
from single_models import DT, PIXEL, STEP, filmed, streak_model

import lumipiv
from lumipiv import LumipivError
from lumipiv.feeds.camera import follow
from lumipiv.feeds.feed import Frame
from lumipiv.planar.field import Status


@pytest.fixture
def model():
    return streak_model()


def frames_of(truth):
    return truth.frames.values.reshape(-1, *truth.frames.shape[-2:])


def errors_of(field, truth, pace=PIXEL / DT):
    return np.array([field[name].values / pace - truth[name].values for name in "uv"])


def rms(values):
    return np.sqrt(np.nanmean(np.square(values)))


def test_one_image_gives_one_inferred_field_in_the_rigs_units(model):
    truth = filmed()
    field = lumipiv.measure(frames_of(truth)[0], model=model)
    assert (field.u.dims, field.u.units, field.attrs["pairing"]) == (("y", "x"), "m/s", "single")
    assert np.allclose(field.x, truth.x * PIXEL)
    assert np.array_equal(field.status, np.where(np.isnan(truth.u), Status.MASKED, Status.INFERRED))
    assert np.array_equal(np.isnan(field.u_std), np.isnan(truth.u))
    assert rms(errors_of(field, truth)) < 0.1 * STEP < rms(truth.v) / 2


def test_a_stack_is_a_series_whose_deviations_are_honest(model):
    truth = filmed(6)
    series = lumipiv.measure(frames_of(truth), model=model, rate="1000 Hz")
    assert np.allclose(series.t, np.arange(6) * DT)
    stated = np.array([series.u_std, series.v_std]) * DT / PIXEL
    assert 0.5 < rms(errors_of(series, truth) / stated) < 1.5
    alone = lumipiv.measure(frames_of(truth)[3], model=model)
    assert np.array_equal(alone.u, series.u[3], equal_nan=True)


def test_the_users_units_are_kept(model):
    (image,) = frames_of(filmed())
    own, rigs = (lumipiv.measure(image, model=model, **units) for units in ({"dt": "2ms", "scale": "1mm/px"}, {}))
    assert np.allclose(own.u, 5 * rigs.u, equal_nan=True)
    assert np.allclose(own.x, 10 * rigs.x)


def test_a_finer_camera_with_the_same_view_is_resampled(model):
    truth = filmed(columns=256, diameter=5.2, density=0.01, sheet=40, read_noise=0.024, shot_noise=0.04)
    field = lumipiv.measure(frames_of(truth)[0], model=model)
    assert np.allclose(field.x, truth.x * PIXEL / 2)
    assert rms(errors_of(field, truth, PIXEL / 2 / DT)) < 0.1 * 2 * STEP


def test_depth_offset_and_polarity_make_no_difference(model):
    (image,) = frames_of(filmed())
    usual = lumipiv.measure(image, model=model)
    for other in image.astype(np.uint16) * 16 + 300, image / 255, 255 - image:
        assert np.allclose(lumipiv.measure(other, model=model).v, usual.v, atol=3e-3, equal_nan=True)


def test_what_is_masked_or_hidden_is_not_looked_at(model):
    (image,) = frames_of(filmed())
    region = np.zeros(image.shape, bool)
    region[:24, 64:96] = True
    hidden = lumipiv.measure(image, model=model, hidden=region)
    masked = lumipiv.measure(np.where(region, 255, image), model=model, mask=region)
    unknown = lumipiv.measure(np.where(region, np.nan, image), model=model)
    assert (masked.status == Status.MASKED).sum() == (hidden.status == Status.MASKED).sum() + 6 * 8
    assert np.allclose(masked.u, hidden.u.where(masked.u.notnull()), equal_nan=True)
    assert np.allclose(unknown.u, hidden.u, equal_nan=True)
    region[:60] = True
    with pytest.raises(LumipivError, match="too little of the model's view"):
        lumipiv.measure(image, model=model, hidden=region)


STRANGERS = {
    "blank": lambda: np.full((2, 96, 128), 7, np.uint8),
    "noise": lambda: np.random.default_rng(0).normal(50, 5, (2, 96, 128)),
    "dots": lambda: frames_of(filmed(2, exposure=0)),
    "half the speed": lambda: frames_of(filmed(2, step=STEP / 2)),
    "another flow": lambda: frames_of(filmed(2, "vortices")),
    "another direction": lambda: frames_of(filmed(2)).swapaxes(1, 2)[:, 32:, np.r_[:96, :32]],
}


@pytest.mark.parametrize("stranger", STRANGERS)
def test_an_image_of_something_else_fails_and_spoils_no_other(model, stranger):
    series = lumipiv.measure([*frames_of(filmed()), *STRANGERS[stranger]()], model=model)
    assert [bool(failure) for failure in series.failure.values] == [False, True, True]
    assert series.u[1:].isnull().all()


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        ((128, 96), {}, "another view"),
        ((36, 48), {}, "0.5 to 4 times"),
        ((96, 128), {"region": "column=0:64"}, "Leave region out"),
        ((96, 128), {"method": "correlation"}, "Leave method out"),
        ((96, 128), {"pairing": "double"}, "single, not double"),
        ((96, 128), {"pairing": "single", "model": None}, "only with a model"),
        ((96, 128), {"pairing": "single", "model": "general"}, "only with a model"),
    ],
)
def test_what_the_model_cannot_read_is_refused(model, shape, options, cause):
    with pytest.raises(LumipivError, match=cause):
        lumipiv.measure(np.ones(shape), **{"model": model} | options)


def test_a_damaged_card_is_refused(model):
    for damage in {"view": None}, {"design": model.card["design"] | {"rows": 10**6}}, {"limits": {}}:
        with pytest.raises(LumipivError, match="damaged"):
            lumipiv.measure(np.ones((96, 128)), model=replace(model, card=model.card | damage))


def test_the_command_reads_a_file_or_a_folder(model, command, tmp_path):
    (tmp_path / "streaks.model").write_bytes(model.to_bytes())
    (tmp_path / "run").mkdir()
    for number, image in enumerate(frames_of(filmed(3))):
        tifffile.imwrite(tmp_path / "run" / f"{number}.tif", image)
    one = command("measure", "run/1.tif", "--model", "streaks.model", "-o", "one.nc")
    assert "1 image, 32 x 24 vectors, 100% inferred" in one.out
    summary = json.loads(command("measure", "run", "--model", "streaks.model", "--json").out)
    assert (summary["pairs"], summary["failed"], summary["inferred"], summary["units"]) == (3, [], 1, "m/s")
    with xr.open_dataset("one.nc") as alone, xr.open_dataset("run.nc") as series:
        assert np.array_equal(alone.u, series.u[1], equal_nan=True)


def test_each_frame_of_a_camera_is_taken_as_it_comes(model):
    class Camera:
        origin, paired_by = {}, ""

        def frames(self):
            for tick, image in zip((3, 4, 6), frames_of(filmed(3)), strict=True):
                yield Frame(image, tick, 0.0, f"{tick}.tif")

    takes = follow(Camera(), {"model": model}, live=False).takes
    assert [(take.sequence, take.second.name) for take in takes] == [(3, "3.tif"), (4, "4.tif"), (6, "6.tif")]
