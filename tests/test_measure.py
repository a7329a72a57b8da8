import json

import numpy as np
import pytest
import xarray as xr
from recordings import SHAPE, ab_names, assert_moves, bursts, drift, write

import lumipiv
from lumipiv import LumipivError
from lumipiv.imaging import camera, flows
from lumipiv.job import Job
from lumipiv.planar.field import Status


def test_a_pair_gives_a_field_with_y_upward():
    result = lumipiv.measure(tuple(drift(right=2, down=1)))
    assert_moves(result, 2, -1)
    assert result.u.dims == ("y", "x") and result.u.units == "px/frame"
    assert (result.x[0], result.y[-1]) == (1.5, SHAPE[0] - 1 - 1.5)
    assert set(np.diff(result.x)) == set(np.diff(result.y)) == {4}
    assert dict(zip(result.status.flag_meanings.split(), result.status.flag_values, strict=True))["failed"] == 5


def test_results_share_nothing():
    frames = drift()
    first = lumipiv.measure(frames)
    kept = first.copy(deep=True)
    first.u.attrs["units"] = first.x.attrs["units"] = first.attrs["pairing"] = "spoiled"
    first.status.attrs["flag_values"][:] = 0
    lumipiv.measure(drift(right=-1))
    xr.testing.assert_equal(first, kept)
    xr.testing.assert_identical(lumipiv.measure(frames), kept)


@pytest.mark.parametrize(
    ("options", "speed", "length", "unit"),
    [
        ({"dt": "2ms"}, 500, 1, "px/s"),
        ({"scale": "10px/mm"}, 1e-4, 1e-4, "m/frame"),
        ({"dt": "2ms", "scale": "0.1mm/px"}, 0.05, 1e-4, "m/s"),
    ],
)
def test_units_scale_every_variable(options, speed, length, unit):
    plain, scaled = lumipiv.measure(drift(down=1)), lumipiv.measure(drift(down=1), **options)
    for name in "u", "v", "u_std", "v_std", "u_noise", "v_noise":
        np.testing.assert_allclose(scaled[name], plain[name] * speed, rtol=1e-6)
        assert scaled[name].units == unit
    for name in "x", "y", "resolution":
        np.testing.assert_allclose(scaled[name], plain[name] * length, rtol=1e-6)
        assert scaled[name].units == unit.split("/")[0]


@pytest.mark.parametrize(
    ("frames", "options", "times", "unit"),
    [
        (drift(4), {}, [0.5, 1.5, 2.5], "frame"),
        (drift(5), {"dt": "2ms", "skip": 1, "range": "1:"}, [0.004, 0.006], "s"),
        (drift(4), {"range": "2:3"}, [2.5], "frame"),
        (bursts(3).reshape(3, 2, *SHAPE), {"dt": "2ms"}, [0, 1, 2], "pair"),
        (bursts(3), {"dt": "2ms", "rate": "10Hz", "range": "::2"}, [0.001, 0.201], "s"),
    ],
)
def test_a_field_belongs_to_the_middle_of_its_pair(frames, options, times, unit):
    result = lumipiv.measure(frames, **options)
    np.testing.assert_allclose(result.t, times)
    assert result.t.units == unit
    per_frame = 500 if "dt" in options else 1
    assert_moves(result, 2 * per_frame, 0, within=0.05 * per_frame)


@pytest.mark.parametrize("method", [{}, {"method": "correlation", "windows": (32, 16)}])
def test_a_region_keeps_the_whole_images_coordinates(method):
    frames = camera.photograph(flows.vortex((160, 192), column=120, row=50, core=1e4, turn=0.02))
    result = lumipiv.measure(frames, region={"column": (70, 180), "row": (10, 100)}, **method)
    assert result.x.min() > 70 and result.x.max() < 180 and result.y.min() > 59 and result.y.max() < 149
    assert abs((result.u + 0.02 * (result.y - (159 - 50))).median()) < 0.05
    assert abs((result.v - 0.02 * (result.x - 120)).median()) < 0.05


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"region": "column=0:500"}, "leaves the frames, which are 128 x 96 px"),
        ({"region": "row=0:20"}, "the region is 128 x 20 px"),
        ({"method": "correlation", "windows": 128}, "too small for the last window"),
    ],
)
def test_what_does_not_fit_the_frames_is_refused(options, cause):
    with pytest.raises(LumipivError, match=cause):
        lumipiv.measure(drift(), **options)


@pytest.mark.parametrize(
    "form",
    [
        lambda frames: frames.astype(">u2"),
        lambda frames: frames.astype(np.int64) - 1,
        lambda frames: np.asfortranarray(frames / 255),
        lambda frames: (frames[0], frames[1].astype(np.float32)),
        lambda frames: np.stack([frames] * 3, axis=-1),
        lambda frames: xr.DataArray(frames),
        lambda frames: (frame for frame in frames),
    ],
)
def test_arrays_of_any_kind_measure_alike(form):
    assert_moves(lumipiv.measure(form(drift())), 2, 0)


def test_frames_are_left_as_they_were():
    frames = drift(4).astype(np.float32)
    kept = frames.copy()
    lumipiv.measure(frames)
    np.testing.assert_array_equal(frames, kept)


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (np.zeros(SHAPE), "blank"),
        (np.full(SHAPE, np.nan), "blank"),
        (drift(seed=1)[1], "frame 0 \\+ frame 1"),
        (drift()[1, :64], "128 x 64 px, but the recording is 128 x 96 px"),
    ],
)
def test_a_lone_pair_that_fails_is_an_error(second, cause):
    with pytest.raises(LumipivError, match=f"no pair could be measured.*{cause}"):
        lumipiv.measure((drift()[0], second))


def test_a_bad_pair_is_marked_and_says_why(tmp_path):
    frames = list(bursts(5))
    frames[0] = frames[0][:64]
    write(tmp_path, ab_names(5), frames)
    (tmp_path / "p2_b.png").write_text("gone")
    result = lumipiv.measure(tmp_path, mask={"column": [0, 15, 15, 0], "row": [0, 0, 15, 15]})
    assert_moves(result.isel(t=[1, 3, 4]), 2, 0)
    assert "p0_a.png is 128 x 64 px" in result.failure.values[0] and "p2_b.png" in result.failure.values[2]
    bad = result.isel(t=[0, 2])
    assert bad.u.isnull().all() and bad.u_std.isnull().all()
    assert (bad.status == np.where((bad.y > 80) & (bad.x < 15), Status.MASKED, Status.FAILED)).all()


@pytest.mark.parametrize("moving_mask", [False, True])
def test_batches_do_not_change_the_result(monkeypatch, moving_mask):
    frames = list(drift(8))
    frames[3] = frames[3][:50]
    mask = np.arange(SHAPE[1]) < np.arange(8, 40, 4)[:, None, None] + np.zeros((SHAPE[0], 1))
    mask = mask if moving_mask else mask[0]
    one_by_one = lumipiv.measure(frames, mask=mask)
    monkeypatch.setattr(Job, "batch_size", 3)
    xr.testing.assert_identical(lumipiv.measure(frames, mask=mask), one_by_one)


def test_each_pulse_has_its_own_background(monkeypatch):
    from lumipiv.planar import background, estimator

    frames = bursts(20).reshape(20, 2, *SHAPE)[..., :48, :48] + np.array([0, 1000], np.uint16)[:, None, None]
    offered, used, estimate = [], [], estimator.estimate

    def only_for_the_bright_pulse(spread, pairs):
        offered.append(np.array(list(spread)))
        return np.full((48, 48), 1000, np.float32) if offered[-1].min() >= 1000 else None

    def noting(*args, **keywords):
        used.append(keywords["background"])
        return estimate(*args, **keywords)

    monkeypatch.setattr(background, "still_background", only_for_the_bright_pulse)
    monkeypatch.setattr(estimator, "estimate", noting)
    lumipiv.measure(frames)
    assert [len(spread) for spread in offered] == [16, 16]
    np.testing.assert_array_equal(offered[1][[0, -1]], frames[[0, -1], 1])
    assert {(still[0].max(), still[1].min()) for still in used} == {(0, 1000)}
    lumipiv.measure(frames, background=False, range=":2")
    assert used[-1] is None


def test_a_result_records_how_it_was_made(tmp_path):
    result = lumipiv.measure(write(tmp_path, ab_names(1), drift()), dt="1ms", preset="fast")
    assert result.lumipiv_version == lumipiv.__version__ and result.format_version == 1
    assert json.loads(result.sources)["folder"] == str(tmp_path)
    xr.testing.assert_identical(lumipiv.measure(tmp_path, **json.loads(result.settings)), result)
