import json
import signal
import subprocess
import sys
import threading
import time
from itertools import islice

import numpy as np
import pytest
import xarray as xr
from recordings import ab_names, assert_moves, at_times, bursts, drift, names_in, write
from videos import LOSSLESS_H264, eight_bit, film

import lumipiv
from lumipiv import LumipivError
from lumipiv.feeds import choice
from lumipiv.io.recorder import Recorder


def numbered(numbers):
    return [f"f{number}.png" for number in numbers]


@pytest.fixture
def stream(command, server, monkeypatch):
    monkeypatch.setattr(choice, "GLANCE", 0)
    return lambda *words: command("stream", *words, "--server", server.address)


def consecutive_with_a_gap_and_damage(folder):
    write(folder, numbered([0, 1, 2, 3, 4, 6, 7, 8]), at_times([0, 1, 2, 3, 4, 6, 7, 8]) // 2 + drift(seed=3)[0] // 2)
    (folder / "f2.png").write_bytes(b"damaged")
    return [folder, "--dt", "1ms", "--scale", "20px/mm", "--region", "column=8:120"]


def suffixes_with_a_moving_mask(folder):
    masks = np.zeros((3, 96, 128), np.uint8)
    for index, mask in enumerate(masks):
        mask[:, 30 * index : 30 * index + 20] = 255
    write(folder, ab_names(3), bursts(3))
    return [
        folder,
        "--dt",
        "1ms",
        "--rate",
        "100Hz",
        "--mask",
        write(folder.parent / "masks", numbered(range(3)), masks),
    ]


def a_video_that_lost_a_frame_without_a_trace(folder):
    return [film(folder.with_suffix(".mp4"), eight_bit(at_times([0, 1, 2, 3, 5, 6, 7, 8])), rate=200, **LOSSLESS_H264)]


def every_other_pair(folder):
    return [write(folder, numbered(range(7)), drift(7)), "--range", "::2"]


def skipping_with_a_still_mask(folder):
    write(folder, ["wall.png"], [np.tri(96, 128, -50, np.uint8) * 255])
    return [write(folder, numbered(range(5)), drift(5)), "--skip", "1", "--mask", folder / "wall.png"]


@pytest.mark.parametrize(
    "recording",
    [
        consecutive_with_a_gap_and_damage,
        suffixes_with_a_moving_mask,
        a_video_that_lost_a_frame_without_a_trace,
        every_other_pair,
        skipping_with_a_still_mask,
    ],
)
def test_a_replay_records_what_measure_writes(command, stream, tmp_path, recording):
    words = recording(tmp_path / "run")
    assert command("measure", *words, "-o", "measured.nc").code == 0
    ran = stream(*words, "-o", "streamed.nc")
    assert ran.code == 0 and "latency" in ran.err, ran.err
    streamed = xr.load_dataset("streamed.nc").drop_vars(["sequence", "timestamp"])
    assert streamed.attrs.pop("skipped_pairs") == 0
    xr.testing.assert_identical(streamed, xr.load_dataset("measured.nc"))


def test_a_replay_waits_for_each_pairs_time(monkeypatch):
    waits = []
    monkeypatch.setattr("lumipiv.feeds.replay.time.monotonic", lambda: 0)
    stop = type("Stop", (), {"wait": staticmethod(waits.append)})
    feed = choice.open_feed(drift(3), {"dt": "10ms"}, stop, live=False, watch=None, idle=None, speed="0.1", loop=True)
    assert [take.sequence for take in islice(feed.takes, 4)] == [0, 1, 3, 4]
    np.testing.assert_allclose(waits, [0, 0.1, 0.3, 0.4], atol=1e-9)


def test_no_pair_joins_one_lap_to_the_next(client, tmp_path):
    folder = write(tmp_path / "run", numbered(range(3)), drift(3))
    laps = lumipiv.stream(folder, server=client, output=tmp_path / "run.nc", loop=True, watch=False)
    assert [answer.sequence for answer in islice(laps, 6)] == [0, 1, 3, 4, 6, 7]
    laps.close()
    assert xr.load_dataset(tmp_path / "run.nc").first_frame.values.tolist() == numbered([0, 1] * 3)


def test_a_lone_pair_that_a_live_replay_skips_is_not_answered_too(client):
    feed = choice.open_feed(drift(5), {}, threading.Event(), live=True, watch=None, idle=None, speed=None, loop=False)
    first, _, third, fourth = feed.takes
    feed.takes = iter([first, third._replace(skipped=(1,)), fourth])
    answered = [(answer.sequence, answer.skipped) for answer, _ in feed.answers(client, live=False, name="")]
    assert answered == [(0, ()), (2, (1,)), (3, ())]


def test_live_accounts_for_every_pair(stream, tmp_path):
    write(tmp_path / "run", numbered(range(40)), drift(40))
    summary = json.loads(stream("run", "--dt", "1us", "--live", "-o", "run.nc", "--json").out)
    result = xr.load_dataset("run.nc")
    assert summary["pairs"] + summary["skipped"] == 39 and result.skipped_pairs == summary["skipped"] > 0
    assert result.sequence[-1] == 38 and result.second_frame[-1] == "f39.png"
    assert_moves(result, 2e6, 0, within=5e4)


def test_an_empty_folder_is_watched_and_leaving_the_loop_gives_the_file(client, tmp_path, monkeypatch):
    monkeypatch.setattr("lumipiv.feeds.camera.GATHERING", 0.1)
    (folder := tmp_path / "run").mkdir()
    threading.Timer(0.3, write, (folder, ab_names(4), bursts(4))).start()
    for answer in lumipiv.stream(folder, server=client, output=tmp_path / "run.nc"):
        if answer.sequence == 3:
            break
    result = xr.load_dataset(tmp_path / "run.nc")
    assert result.first_frame.values.tolist() == ab_names(4)[::2] and result.t.units == "pair"
    assert_moves(result, 2, 0)
    lumipiv.plot(result, over_image=True, output=tmp_path / "run.png")


def test_a_folder_that_is_seen_to_grow_is_watched(stream, tmp_path, monkeypatch):
    frames = drift(8)
    folder = write(tmp_path / "run", numbered(range(7)), frames[:7])
    monkeypatch.setattr(choice.time, "sleep", lambda _: write(folder, ["f7.png"], frames[7:]))
    monkeypatch.setattr(choice, "_seconds", lambda _: 0.2)
    ran = stream("run")
    assert "watching" in ran.err and "7 pairs (0 failed" in ran.out


def test_a_folder_that_grew_during_its_replay_is_an_error_and_the_file_is_kept(client, tmp_path, monkeypatch):
    monkeypatch.setattr(choice, "GLANCE", 0)
    folder = write(tmp_path / "run", numbered(range(3)), drift(3))
    real = choice.replay
    monkeypatch.setattr(choice, "replay", lambda *a, **k: (real(*a, **k), write(folder, ["f3.png"], drift()[:1]))[0])
    with pytest.raises(LumipivError, match="1 image came after the replay began"):
        list(lumipiv.stream(folder, server=client, output=tmp_path / "run.nc"))
    assert xr.load_dataset(tmp_path / "run.nc").sizes["t"] == 2


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_gives_the_file_with_all_that_was_answered(server, tmp_path, ending):
    write(tmp_path / "run", ab_names(2), bursts(2))
    words = ["stream", "run", "--loop", "-o", "run.nc", "--json", "--server", server.address]
    with subprocess.Popen([sys.executable, "-m", "lumipiv", *words], cwd=tmp_path, stdout=subprocess.PIPE) as process:
        while process.poll() is None and not (tmp_path / "run.nc.parts" / "4.part").exists():
            time.sleep(0.02)
        process.send_signal(ending)
        summary = json.loads(process.communicate()[0])
    result = xr.load_dataset(tmp_path / "run.nc")
    assert process.returncode == 0 and summary["interrupted"] and names_in(tmp_path) == ["run", "run.nc"]
    assert result.sequence.values.tolist() == list(range(summary["pairs"])) and summary["pairs"] >= 5


def test_ctrl_c_does_not_cut_the_writing_short(stream, tmp_path, monkeypatch):
    write(tmp_path / "run", ab_names(2), bursts(2))
    finish = Recorder.finish
    monkeypatch.setattr(Recorder, "finish", lambda self: signal.raise_signal(signal.SIGINT) or finish(self))
    assert stream("run", "-o", "run.nc").code == 0 and names_in(tmp_path) == ["run", "run.nc"]


def test_stopping_says_that_frames_were_still_waiting(client, tmp_path, caplog):
    folder = write(tmp_path / "run", ab_names(4), bursts(4))
    answers = lumipiv.stream(folder, server=client, idle="100ms")
    next(answers)
    answers.close()
    assert "stopped at p0_b.png, though frames up to p3_b.png had come" in caplog.text


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", "-o", "taken.nc"], "already exists"),
        (["run", "-o", "run.csv"], "must end in .nc"),
        (["run", "--speed", "fast"], "speed: give a factor"),
        (["run", "--idle", "10"], "idle: 10 has no unit"),
        (["run", "--watch", "--loop"], "loop is for a recording"),
        (["nowhere", "--watch"], "one folder that exists"),
        (["empty", "--idle", "50ms"], "no frames came"),
        (["."], "Name one of its folders"),
        (["http://me:secret@127.0.0.1/film"], "starts with rtsp://"),
        (["--recover", "-o", "other.nc"], "nothing of a stream to recover"),
    ],
)
def test_mistakes_are_named_and_leave_nothing(stream, tmp_path, words, cause):
    write(tmp_path / "run", ab_names(1), drift())
    (tmp_path / "empty").mkdir()
    (tmp_path / "taken.nc").touch()
    ran = stream(*words)
    assert ran.code == 1 and cause in ran.err and "secret" not in ran.err
    assert names_in(tmp_path) == ["empty", "run", "taken.nc"]
