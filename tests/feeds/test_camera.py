import numpy as np
import pytest
from recordings import at_times, bursts, drift

import lumipiv
from lumipiv import LumipivError
from lumipiv.feeds import camera
from lumipiv.feeds.feed import Frame
from lumipiv.job import Job
from lumipiv.options import check_options


class Camera:
    origin, paired_by = {}, ""

    def __init__(self, frames, ticks=None):
        self._frames, self._ticks, self.taken = frames, ticks or range(len(frames)), 0

    def frames(self):
        for index, (pixels, tick) in enumerate(zip(self._frames, self._ticks, strict=True)):
            self.taken += 1
            yield Frame(pixels, tick, 0.0, str(index))


@pytest.fixture(autouse=True)
def slow_camera(monkeypatch):
    monkeypatch.setattr(camera, "GATHERING", 0)


def pairs(source, live=False, **options):
    return [(int(take.first.name), int(take.second.name)) for take in camera.follow(source, options, live=live).takes]


def test_consecutive_frames_are_told_from_six_and_none_is_lost():
    source = Camera(drift(10), [0, 1, 2, 3, 4, 5, 6, 8, 9, 10])
    feed = camera.follow(source, {}, live=False)
    assert source.taken == 6 and feed.job.recording.pairing == "consecutive"
    assert [take.sequence for take in feed.takes] == [0, 1, 2, 3, 4, 5, 8, 9]


def test_skip_reaches_over_frames():
    assert pairs(Camera(drift(8)), skip=2) == [(first, first + 3) for first in range(5)]


PULSES = [time for pair in range(12) for time in (3 * pair, 3 * pair + 1)]


@pytest.mark.parametrize("frames", [at_times(PULSES), bursts(12)], ids=["both delays match", "only one does"])
@pytest.mark.parametrize("lost", [[0], [12], [13], [13, 14], [11, 16]])
def test_double_pulses_stay_paired_when_frames_vanish_without_a_trace(frames, lost):
    kept = [index for index in range(24) if index not in lost]
    found = [(kept[first], kept[second]) for first, second in pairs(Camera(frames[kept]))]
    if lost == [13, 14] and (12, 15) in found:  # two lone frames in a pair's place: they fail, if they are not left out
        found.remove((12, 15))
        with pytest.raises(LumipivError, match="do not match"):
            lumipiv.measure(frames[[12, 15]])
    assert found == [(first, first + 1) for first in range(0, 24, 2) if first in kept and first + 1 in kept]


def test_a_double_pulse_goes_as_soon_as_it_is_whole():
    source = Camera(at_times(PULSES))
    assert [source.taken for _ in camera.follow(source, {}, live=False).takes][3:] == list(range(8, 25, 2))


def test_the_pairing_waits_for_the_laser_and_loses_nothing():
    frames = np.concatenate([np.zeros_like(bursts(4))[:7], bursts(8)])
    assert pairs(Camera(frames)) == [(first, first + 1) for first in range(1, 22, 2)]


def test_frames_that_never_tell_are_not_held_for_ever(monkeypatch):
    monkeypatch.setattr(camera, "MOST_HELD_BYTES", 200_000)
    with pytest.raises(LumipivError, match="Set pairing"):
        pairs(Camera(np.zeros((60, 96, 128), np.uint8)))


def test_a_pairing_that_is_set_begins_at_once():
    source = Camera(drift(8))
    camera.follow(source, {"pairing": "consecutive"}, live=True)
    assert source.taken == 2
    assert pairs(Camera(drift(8)), pairing="double") == [(0, 1), (2, 3), (4, 5), (6, 7)]


def test_the_background_is_the_first_frames_and_live_has_none_unless_asked(monkeypatch):
    monkeypatch.setattr(camera, "GATHERING", 1e9)
    frames = drift(36) // 2 + drift(2, seed=5)[0] // 2

    def background(live, **options):
        return camera.follow(Camera(frames), options, live=live).job.find_background()

    np.testing.assert_array_equal(background(False), Job(frames[:32], check_options({})).find_background())
    assert background(True) is None and background(True, background=True).any()


def test_a_lone_first_and_last_frame_are_named(caplog):
    source = Camera(bursts(5)[1:-1], range(1, 9))
    source.paired_by = "suffix"
    assert pairs(source) == [(1, 2), (3, 4), (5, 6)]
    assert caplog.messages == [f"left out, for want of a partner: {name}" for name in "07"]
