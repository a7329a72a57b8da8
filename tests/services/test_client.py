"""`Client` and `--server` against a real server."""

import itertools
import json
import threading

import numpy as np
import pytest
import xarray as xr
from PIL import Image
from recordings import SHAPE, ab_names, bursts, drift, write
from servers import until

import lumipiv
from lumipiv import LumipivError, Shot
from lumipiv.wire import ledger

WALL = np.broadcast_to(np.arange(SHAPE[1]) < 20, SHAPE)
PAIR = drift()


def glaring(frames):
    return np.maximum(frames, (np.random.default_rng(0).random(SHAPE) < 0.02) * frames.max()).astype(frames.dtype)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dt": "2ms", "scale": "20px/mm", "skip": 1, "preset": "fast", "range": "1:4"},
        {"region": "column=16:112,row=8:", "mask": WALL, "hidden": WALL[:, ::-1]},
        {"mask": np.array([np.roll(WALL, 4 * step, 1) for step in range(7)]), "hidden": WALL[:, ::-1]},
    ],
    ids=["default", "units", "region", "moving mask"],
)
def test_a_server_gives_exactly_the_local_result(client, options):
    frames = glaring(drift(7))
    xr.testing.assert_identical(client.measure(frames, **options), lumipiv.measure(frames, **options))


def test_correlation_agrees_to_the_rounding_of_torchs_threads(client):
    options = {"method": "correlation", "windows": "32,16"}
    xr.testing.assert_allclose(client.measure(PAIR, **options), lumipiv.measure(PAIR, **options), atol=1e-5)


def test_frames_of_two_depths_are_measured_as_they_are_here(client):
    frames = [frame.astype(np.uint16 if at > 2 else np.uint8) for at, frame in enumerate(drift(6))]
    xr.testing.assert_identical(client.measure(frames), lumipiv.measure(frames))


def test_the_command_writes_the_same_file_with_a_server_though_frames_are_bad(command, server, tmp_path):
    frames = bursts(6)
    frames[5] = 0
    write(tmp_path / "run", ab_names(6), frames)
    for name in "p0_a.png", "p3_b.png", "p5_a.png":
        (tmp_path / "run" / name).write_bytes(b"damaged")
    Image.fromarray(WALL).save(tmp_path / "wall.png")
    words = "measure", "run", "--mask", "wall.png", "--json"
    here = json.loads(command(*words, "-o", "here.nc").out)
    there = json.loads(command(*words, "-o", "there.nc", "--server", server.address).out)
    xr.testing.assert_identical(xr.load_dataset("there.nc"), xr.load_dataset("here.nc"))
    assert [one["pair"] for one in there["failed"]] == [0, 2, 3, 5]
    assert (there["failed"], there["device"]) == (here["failed"], server.address)


def test_a_streamed_pair_is_the_field_that_measure_gives(client):
    options = {"dt": "1ms", "scale": "10px/mm", "region": "row=16:80", "mask": WALL}
    (answer,) = client.stream([Shot(PAIR, 7, 12.5)], **options)
    assert (answer.sequence, answer.timestamp, answer.failure, answer.skipped) == (7, 12.5, "", ())
    field, local = answer.dataset(), lumipiv.measure(tuple(PAIR), **options)
    xr.testing.assert_identical(field.u.reset_coords(drop=True), local.u.reset_coords(drop=True))


@pytest.mark.parametrize(
    ("options", "expected", "step"),
    [
        ({"pairing": "consecutive"}, [(1, 1.5), (2, 2.5), (5, 5.5), (6, 6.5)], 2),
        ({"pairing": "consecutive", "skip": 1}, [(1, 2), (3, 4), (5, 6)], 2),
        ({"pairing": "double"}, [(2, 2.5), (6, 6.5)], 2),
    ],
)
def test_frames_are_never_paired_across_a_gap(client, caplog, options, expected, step):
    frames = drift(8)
    answers = list(client.stream([Shot(frames[at], at, at) for at in (1, 2, 3, 5, 6, 7)], **options))
    assert [(answer.sequence, answer.timestamp) for answer in answers] == expected
    np.testing.assert_allclose([np.nanmedian(answer.values["u"]) for answer in answers], step, atol=0.05)
    assert "for want of a partner" in caplog.text


def test_a_camera_may_reuse_its_buffer(client):
    def camera():
        buffer = np.empty_like(PAIR)
        for right in itertools.islice(itertools.cycle([1, -3]), 40):
            buffer[:] = pairs[right]
            yield buffer

    pairs = {right: drift(right=right) for right in (1, -3)}
    steps = [np.nanmedian(answer.values["u"]) for answer in client.stream(camera(), preset="fast")]
    np.testing.assert_allclose(steps, [1, -3] * 20, atol=0.05)


def test_a_blank_pair_fails_alone(client):
    assert [answer.failure for answer in client.stream([PAIR, PAIR * 0, PAIR])] == ["", "a frame is blank", ""]


@pytest.mark.parametrize(
    ("last", "cause"),
    [(PAIR[:, :64], "unlike the uint8"), (Shot(PAIR, 1), "must rise"), ("text", "takes frames"), (None, "unplugged")],
    ids=["size", "number", "type", "error"],
)
def test_a_fault_in_the_source_comes_after_the_answers_before_it(client, last, cause):
    def camera():
        yield from [PAIR] * 3
        if last is None:
            raise OSError("unplugged")
        yield last

    heard = []
    with pytest.raises((LumipivError, OSError), match=cause):
        heard.extend(answer.sequence for answer in client.stream(camera()))
    assert heard == [0, 1, 2]


@pytest.mark.parametrize(
    ("shots", "options", "cause"),
    [
        (PAIR, {}, "need the option pairing"),
        ([PAIR], {"presset": "fast"}, "Did you mean 'preset'"),
        ([PAIR], {"range": "0:1"}, "range is for recordings"),
        ([PAIR], {"mask": WALL[:50]}, "mask: .* but the frames are"),
        ([PAIR], {"still": PAIR[0, :50]}, "background has shape"),
        ([PAIR[:, :16]], {}, "at least 32 px"),
    ],
)
def test_a_bad_stream_is_refused_with_the_cause(client, shots, options, cause):
    with pytest.raises(LumipivError, match=cause):
        list(client.stream(shots, **options))


def test_an_empty_stream_gives_nothing(client):
    assert list(client.stream([])) == []


def test_a_reader_that_stops_holds_up_the_camera_and_then_loses_nothing(client, server, monkeypatch):
    monkeypatch.setattr(ledger, "WINDOW_BYTES", 20 * PAIR.nbytes)
    taken = []
    answers = client.stream((taken.append(number) or PAIR for number in range(200)), preset="fast")
    for answer in answers:
        assert len(taken) <= answer.sequence + 50
    assert answer.sequence == 199
    until(lambda: server.metric("lumipiv_streams") == server.metric("lumipiv_queued_pairs") == 0)


def test_live_mode_skips_to_the_newest_and_reports_each_pair_once(client):
    frames = np.tile(drift(2), (1, 5, 5))
    answers = list(client.stream((frames[at % 2] for at in range(300)), live=True, pairing="consecutive"))
    assert [number for answer in answers for number in (*answer.skipped, answer.sequence)] == list(range(299))
    assert len(answers) < 150


def test_a_slow_reader_of_a_live_stream_gets_the_newest(client, server):
    def camera():
        for number in range(20):
            yield PAIR
            until(lambda: server.metric("lumipiv_pairs_total") > before + number, pause=0.005)  # noqa: B023
        sent.set()

    sent, before = threading.Event(), server.metric("lumipiv_pairs_total")
    answers = client.stream(camera(), live=True, preset="fast")
    first = next(answers)
    assert sent.wait(60)
    rest = list(answers)
    assert len(rest) < 6
    assert [number for answer in [first, *rest] for number in (*answer.skipped, answer.sequence)] == list(range(20))


def test_leaving_a_stream_early_frees_it(client, server):
    for _ in client.stream(itertools.repeat(PAIR), preset="fast"):
        break
    until(lambda: server.metric("lumipiv_streams") == 0)
    until(lambda: not [thread for thread in threading.enumerate() if thread.name == "lumipiv-stream"])


def test_local_frames_never_go_through_a_proxy(server, monkeypatch):
    for name in "grpc_proxy", "https_proxy", "http_proxy":
        monkeypatch.setenv(name, "http://127.0.0.1:9")
    for name in "no_proxy", "no_grpc_proxy":
        monkeypatch.delenv(name, raising=False)
    assert np.isfinite(lumipiv.measure(tuple(PAIR), server=server.address).u).any()


@pytest.mark.parametrize(
    ("address", "cause"),
    [("127.0.0.1:9", "no server answers at 127.0.0.1:9"), ("http://127.0.0.1:9/", "HOST:PORT"), ("a:b", "HOST:PORT")],
)
def test_a_wrong_address_is_named_before_any_work(command, tmp_path, address, cause):
    ran = command("measure", "absent", "-o", "run.nc", "--server", address)
    assert (ran.code, cause in ran.err, list(tmp_path.iterdir())) == (1, True, [])
