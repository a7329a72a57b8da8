import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from itertools import count, groupby, islice

import av
import numpy as np
import pytest
import xarray as xr
from recordings import assert_moves, drift
from videos import eight_bit, video_frame

import lumipiv
from lumipiv import LumipivError
from lumipiv.feeds import rtsp
from lumipiv.feeds.rtsp import Rtsp, without_secrets

FRAMES = eight_bit(drift(20))
PASSWORD = "hunter2"
CONFIGURATION = f"""
logLevel: error
rtspAddress: 127.0.0.1:PORT
rtspTransports: [tcp]
rtmp: false
hls: false
webrtc: false
srt: false
authInternalUsers:
  - {{user: lab, pass: {PASSWORD}, permissions: [{{action: publish}}, {{action: read}}]}}
paths:
  all_others:
"""


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    """The address of a real RTSP server."""
    if not shutil.which("mediamtx"):
        pytest.skip("mediamtx is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    folder = tmp_path_factory.mktemp("relay")
    (folder / "relay.yml").write_text(CONFIGURATION.replace("PORT", str(port)))
    with subprocess.Popen(["mediamtx", "relay.yml"], cwd=folder) as process:
        while process.poll() is None:
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", port)):
                    break
            time.sleep(0.02)
        yield f"rtsp://lab:{PASSWORD}@127.0.0.1:{port}"
        process.terminate()


@contextmanager
def camera(address, frames=FRAMES, dropped=(), repeated=()):
    """Sends frames without loss, over and over, at 50 a second."""
    stop = threading.Event()
    with av.open(address, "w", format="rtsp", container_options={"rtsp_transport": "tcp"}) as container:
        stream = container.add_stream("libx264", 50, {"qp": "0", "g": "5", "tune": "zerolatency"}, width=128, height=96)
        container.start_encoding()

        def send():
            for stamp in count():
                if stop.wait(0.02):
                    return
                if (index := stamp % len(FRAMES)) not in dropped:
                    frame = video_frame(frames[index - (index in repeated)], "yuv420p")
                    frame.pts = stamp
                    container.mux(stream.encode(frame))

        (thread := threading.Thread(target=send)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


@pytest.fixture
def receive(monkeypatch):
    monkeypatch.setattr(rtsp, "RETRY", 0.05)
    stop = threading.Event()
    yield lambda address, idle=30, live=False: Rtsp(address, stop, idle=idle, live=live, has_dt=False).frames()
    stop.set()


def index_of(frame):
    return next(index for index, pixels in enumerate(FRAMES) if np.array_equal(pixels, frame.pixels))


def test_frames_come_exactly_with_a_drop_as_a_gap_and_a_repeat_as_a_fault(relay, receive):
    with camera(f"{relay}/one", dropped=[7], repeated=[13]):
        frames = list(islice(receive(f"{relay}/one"), 25))
    (start,) = {(index_of(frame) - frame.tick) % 20 for frame in frames if not frame.fault}
    assert {(start + frame.tick) % 20 for frame in frames} == set(range(20)) - {7}
    assert {(start + frame.tick) % 20 for frame in frames if "repeats" in frame.fault} == {13}
    assert frames[-1].timestamp - frames[0].timestamp == pytest.approx(frames[-1].tick / 50, abs=0.005)


def test_a_camera_that_comes_back_goes_on_after_a_gap(relay, receive, caplog):
    frames = receive(f"{relay}/two")
    with camera(f"{relay}/two"):
        seen = list(islice(frames, 8))
    with camera(f"{relay}/two", frames=255 - FRAMES):
        while seen[-1].pixels.mean() < 128:
            seen.append(next(frames))
        following = next(frames)
    assert seen[-1].tick > seen[-2].tick + 1 and following.tick == seen[-1].tick + 1
    assert "lost rtsp://127.0.0.1" in caplog.text and PASSWORD not in caplog.text


def test_a_camera_is_measured_and_recorded_without_its_password(relay, client, tmp_path):
    address, output = f"{relay}/five", tmp_path / "run.nc"
    with camera(address, dropped=[19]):  # where the frames start over
        assert len(list(islice(lumipiv.stream(address, server=client, output=output, dt="20ms"), 25))) == 25
    assert_moves(xr.load_dataset(output), 100, 0, within=3)
    assert b"rtsp://127.0.0.1" in output.read_bytes() and PASSWORD.encode() not in output.read_bytes()


def test_video_that_gives_no_picture_is_mentioned(relay, receive, monkeypatch, caplog):
    monkeypatch.setattr(rtsp, "MOST_FRUITLESS", 3)
    monkeypatch.setattr(rtsp.decoding, "sound_frames", lambda _, packets: (_ for _ in islice(packets, 5) if False))
    monkeypatch.setattr(rtsp, "groupby", lambda *given: islice(groupby(*given), 1))
    with camera(f"{relay}/six"):
        assert not list(receive(f"{relay}/six"))
    assert caplog.text.count("damaged or has no key frame") == 1


def test_idle_ends_it(relay, receive):
    frames = receive(f"{relay}/three", idle=2)
    with camera(f"{relay}/three"):
        next(frames)
    assert len(list(frames)) >= 5


def test_a_backlog_that_cannot_be_held_is_an_error_after_all_that_was(relay, receive, monkeypatch):
    monkeypatch.setattr(rtsp, "MOST_BUFFERED_BYTES", 300_000)
    with camera(f"{relay}/four"):
        frames = receive(f"{relay}/four")
        ticks = [next(frames).tick]
        while any(thread.name == "lumipiv-rtsp" for thread in threading.enumerate()):
            time.sleep(0.02)
    with pytest.raises(LumipivError, match="cannot be slowed"):
        ticks.extend(frame.tick for frame in frames)
    assert len(ticks) > 20 and ticks == list(range(len(ticks)))


@pytest.mark.parametrize(("password", "cause"), [("wrong-one", "401"), (PASSWORD, "404")])
def test_a_refusal_is_named_without_the_password(relay, receive, password, cause):
    with pytest.raises(LumipivError, match=f"cannot read rtsp://127.0.0.1:.*/none: .*{cause}") as refusal:
        next(receive(f"{relay}/none".replace(PASSWORD, password)))
    assert password not in str(refusal.value) and refusal.value.__context__ is None


def test_a_server_that_says_nothing_is_given_up(receive, monkeypatch):
    monkeypatch.setattr(rtsp, "TIMEOUT", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(LumipivError, match="silent"):
        next(receive(f"rtsp://127.0.0.1:{silent.getsockname()[1]}/x"))


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://me:se/c@r?et@cam:554/main", "rtsp://cam:554/main"),
        ("rtsp://cam/main?user=me&password=secret", "rtsp://cam/main"),
        ("rtsp://cam/user=me_password=secret_channel=1.sdp", "rtsp://cam"),
        ("rtsp://cam/main?password=se@cret", "rtsp://camera"),
    ],
)
def test_no_form_of_password_is_shown(address, shown):
    assert without_secrets(address) == shown
