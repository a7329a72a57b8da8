"""Numbered frames are paired as the images show, and never across the wrong delay."""

import numpy as np
import pytest
from recordings import SHAPE, ab_names, assert_moves, at_times, bursts, drift, indices, write

import lumipiv
from lumipiv import LumipivError
from lumipiv.imaging import camera
from lumipiv.lost_frames import wrong_delays
from lumipiv.planar.field import Status


def pulse_times(pairs, short=1, period=4):
    return [index * period + delay for index in range(pairs) for delay in (0, short)]


def true_pairs(kept):
    """Where the whole pairs are among the frames that were kept of a double-pulsed recording."""
    return [(at, at + 1) for at in range(len(kept) - 1) if kept[at] % 2 == 0 and kept[at + 1] == kept[at] + 1]


@pytest.fixture(scope="module", params=["unrelated", "four times the delay", "a third longer"])
def double_pulsed(request):
    if request.param == "unrelated":
        return bursts(8)
    return at_times(pulse_times(8, 1, 5)) if "four" in request.param else at_times(pulse_times(8, 3, 7), right=0.7)


@pytest.mark.parametrize(
    "kept",
    [
        range(16),
        range(1, 16),
        range(15),
        range(4),
        range(1, 5),
        range(3),
        range(1, 4),
        [n for n in range(16) if n != 6],
        [n for n in range(16) if n != 7],
        [n for n in range(16) if n not in (3, 10)],
        [n for n in range(16) if n not in (6, 9)],
        [n for n in range(16) if n not in (5, 7)],
        [n for n in range(16) if n not in (7, 8)],
        [n for n in range(10) if n not in (2, 7)],
    ],
    ids=str,
)
def test_double_pulses_pair_whatever_frames_are_lost(double_pulsed, kept):
    recording = lumipiv.open(double_pulsed[list(kept)])
    assert recording.pairing == "double"
    found, meant = indices(recording), true_pairs(kept)
    assert set(found) >= set(meant)
    for first, second in set(found) - set(meant):  # two lone frames side by side may be tried, but must fail
        assert np.isnan(measured_or_nan(double_pulsed[[kept[first], kept[second]]]))


def measured_or_nan(pair):
    try:
        return float(lumipiv.measure(pair).u.median())
    except LumipivError:
        return np.nan


def test_a_missing_file_keeps_the_pairs_and_their_times(double_pulsed, tmp_path, caplog):
    kept = [n for n in range(10) if n != 4]
    result = lumipiv.measure(write(tmp_path, [f"f{n + 1}.png" for n in kept], double_pulsed[kept]), rate="10Hz")
    assert list(result.first_frame.values) == ["f1.png", "f3.png", "f7.png", "f9.png"]
    np.testing.assert_allclose(result.t, [0, 0.1, 0.3, 0.4])
    assert "partner: f6.png" in caplog.text


@pytest.mark.parametrize("bad", [0, 3, 4])
def test_a_bad_frame_does_not_change_the_pairing(double_pulsed, bad):
    for frames, pairing, step in (double_pulsed[:10].copy(), "double", 2), (drift(10), "consecutive", 1):
        for spoiled in 0, drift(seed=99)[0]:
            frames[bad] = spoiled
            recording = lumipiv.open(frames)
            assert (recording.pairing, indices(recording)) == (pairing, [(n, n + 1) for n in range(0, 9, step)])


def test_what_stands_still_is_not_taken_for_the_short_delay():
    frames = bursts(3)
    frames[:, :, :80] = drift(seed=50)[0, :, :80]
    assert indices(lumipiv.open(frames)) == [(0, 1), (2, 3), (4, 5)]


def test_the_whole_image_is_looked_at_if_its_middle_is_dark():
    frames = bursts(2, shape=(64, 640))
    frames[:, :, 120:520] = 3
    assert indices(lumipiv.open(frames)) == [(0, 1), (2, 3)]


@pytest.mark.parametrize(
    "frames",
    [drift(3), drift(4), drift(9, right=0.15), drift(5, right=0), at_times([0, 1, 3, 6, 10, 15], right=0.6)],
    ids=["three", "four", "slow", "at rest", "speeding up"],
)
def test_evenly_spaced_frames_are_consecutive(frames):
    assert indices(lumipiv.open(frames)) == [(n, n + 1) for n in range(len(frames) - 1)]


def swaying(times, period, speed):
    """Frames of a flow that swings to and fro, with a step of up to `speed` in a unit of time."""
    rng = np.random.default_rng(0)
    centres = rng.uniform(-40, 168, (2, 1500))
    shifts = speed * period / (2 * np.pi) * np.sin(2 * np.pi * np.asarray(times) / period)
    spots = np.ones(1500), np.full(1500, 2.6)
    light = np.array([camera.render(SHAPE, centres + np.array([[shift], [0]]), *spots) for shift in shifts])
    return light + 0.01 * rng.standard_normal(light.shape)


@pytest.mark.parametrize("period", [14, 20, 33])
def test_a_flow_that_reverses_keeps_its_pairing(period):
    evenly_spaced = lumipiv.measure(swaying(np.arange(30) + 0.5, period, 3), background=False)
    assert list(evenly_spaced.failure.values) == [""] * 29
    double_pulsed = lumipiv.open(swaying(np.array(pulse_times(15, 1, 3)) + 0.2, 2 * period, 2))
    assert indices(double_pulsed) == true_pairs(range(30))


def test_no_pair_spans_a_gap_in_the_numbering(tmp_path, caplog):
    numbers = [0, 1, 2, 4, 5, 6]
    write(tmp_path, [f"{n}.png" for n in numbers], at_times(numbers))
    result = lumipiv.measure(tmp_path)
    assert_moves(result, 1.5, 0)
    assert list(result.t) == [0.5, 1.5, 4.5, 5.5] and "gap after 2.png" in caplog.text
    skipping = lumipiv.measure(tmp_path, skip=1)
    assert_moves(skipping, 1.5, 0)
    assert list(skipping.t) == [1, 3, 5]


@pytest.mark.parametrize(
    ("times", "word"), [([0, 1, 2, 3, 5, 6, 7, 8], "lost"), ([0, 1, 2, 3, 3, 4, 5, 6], "repeated")]
)
@pytest.mark.parametrize("to_file", [False, True])
def test_a_frame_lost_or_repeated_without_trace_fails_its_pair(tmp_path, times, word, to_file):
    result = lumipiv.measure(at_times(times), output=tmp_path / "r.nc" if to_file else None)
    assert (result.status[3] == Status.FAILED).all() and word in result.failure.values[3]
    assert_moves(result.drop_isel(t=3), 1.5, 0)


@pytest.mark.parametrize("speeds", [np.arange(12.0), 2 * np.sin(np.arange(24) * np.pi / 4), [1, 1, 1, 2, 2, 2]])
def test_a_flow_that_changes_is_not_taken_for_a_lost_frame(speeds):
    assert wrong_delays(np.multiply.outer(speeds, np.ones((2, 9))), range(len(speeds))) == {}


def test_a_pairing_that_the_images_contradict_is_obeyed_and_reported(tmp_path, caplog):
    assert len(lumipiv.open(write(tmp_path, ab_names(3), bursts(3)), pairing="consecutive")) == 5
    assert "look double-pulsed" in caplog.text
    assert indices(lumipiv.open(drift(6), pairing="double")) == [(0, 1), (2, 3), (4, 5)]
    assert "look evenly spaced" in caplog.text


def test_a_short_range_of_a_long_recording_has_the_same_pairs_and_background():
    frames = np.tile(bursts(4), (9, 1, 1))[1:]
    part, whole = lumipiv.open(frames, range="1:3"), lumipiv.open(frames)
    assert part.pairs == whole.pairs[1:3] and len(part.all_pairs) < len(whole)
    assert part.samples == whole.samples and set(part.samples) <= set(whole.pairs) and part.samples[-1].first > 60


@pytest.mark.parametrize(
    ("frames", "options", "cause"),
    [
        (bursts(3), {"skip": 1}, "skip is for consecutive frames"),
        (drift(4), {"rate": "15Hz"}, "rate is for double-pulsed"),
        (drift(4), {"pairing": "suffix"}, "no a/b suffixes"),
        (drift(4), {"skip": 3}, "no two frames make a pair"),
        (drift(4), {"range": "3:"}, "only 3 pairs"),
    ],
)
def test_options_that_do_not_fit_the_recording_are_refused(frames, options, cause):
    with pytest.raises(LumipivError, match=cause):
        lumipiv.measure(frames, **options)


def test_an_opened_recording_gives_its_frames_and_can_be_measured():
    frames = drift(5)
    recording = lumipiv.open(frames, skip=1)
    assert (len(recording), recording.shape) == (3, SHAPE)
    np.testing.assert_array_equal(recording[1], frames[[1, 3]])
    assert_moves(lumipiv.measure(recording), 2, 0)
    with pytest.raises(LumipivError, match="already paired"):
        lumipiv.measure(recording, skip=2)
