import sys
from fractions import Fraction

import av
import numpy as np
import pytest
from recordings import assert_moves, drift, indices
from videos import LOSSLESS_H264, eight_bit, film

import lumipiv
from lumipiv import LumipivError
from lumipiv.io import decoding
from lumipiv.io.images import UnreadableFrame
from lumipiv.io.video import VideoFrames

FRAMES = eight_bit(drift(30))


@pytest.mark.parametrize(
    ("pixels", "bits"),
    [("gray", 8), ("yuv420p", 8), ("gray10le", 10), ("yuv422p10le", 10), ("gray12le", 12), ("gray16le", 16)],
)
def test_grey_and_luma_keep_every_value(tmp_path, pixels, bits):
    frames = np.random.default_rng(0).integers(0, 2**bits, (2, 40, 50), np.uint8 if bits == 8 else np.uint16)
    read = VideoFrames(film(tmp_path / "film.mkv", frames, pixels=pixels)).read(1)
    assert read.dtype == frames.dtype and np.array_equal(read, frames[1])


def test_packed_luma_keeps_every_value(tmp_path):
    path = tmp_path / "film.avi"
    with av.open(str(path), "w") as container:
        stream = container.add_stream("rawvideo", 30, width=128, height=96, pix_fmt="yuyv422")
        packed = np.stack([FRAMES[0], np.full_like(FRAMES[0], 128)], axis=-1)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(packed, "yuyv422")))
    np.testing.assert_array_equal(VideoFrames(path).read(0), FRAMES[0])


def test_colour_is_the_mean_of_its_channels(tmp_path):
    frames = np.random.default_rng(0).integers(0, 256, (2, 40, 50, 3), np.uint8)
    video = VideoFrames(film(tmp_path / "film.mov", frames, codec="png", pixels="rgb24"))
    np.testing.assert_allclose(video.read(0), frames[0].mean(axis=2), rtol=1e-6)


@pytest.mark.parametrize(("degrees", "mirrored"), [(90, False), (180, False), (270, False), (0, True), (90, True)])
def test_a_video_is_turned_as_a_player_turns_it(tmp_path, degrees, mirrored):
    video = VideoFrames(film(tmp_path / "film.mp4", FRAMES[:2], turn=(degrees, mirrored), **LOSSLESS_H264))
    np.testing.assert_array_equal(video.read(0), np.rot90(FRAMES[0], degrees // 90)[:, :: -1 if mirrored else 1])


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("film.mp4", "libx264", {"x264-params": "keyint=8:b-adapt=0:open-gop=1"}),
        ("film.ts", "libx264", {"x264-params": "keyint=8:b-adapt=0"}),
        ("film.avi", "libx264", {"x264-params": "keyint=8:b-adapt=0"}),
        ("film.avi", "mpeg4", {"g": "8", "bf": "2"}),
        ("film.mkv", "libx265", {"x265-params": "keyint=8:log-level=none"}),
    ],
)
def test_frames_in_any_order_are_those_of_a_straight_decoding(tmp_path, name, codec, options):
    path = film(tmp_path / name, FRAMES, codec=codec, pixels="yuv420p", options=options)
    with av.open(str(path)) as container:
        straight = [frame.to_ndarray()[:96] for frame in container.decode(video=0)]
    video = VideoFrames(path)
    assert video.ticks == list(range(30))
    for index in np.random.default_rng(0).permutation(30):
        np.testing.assert_array_equal(video.read(index), straight[index])


def test_video_with_intra_refresh_can_be_joined_after_its_only_key_frame(tmp_path):
    options = {"g": "5", "intra-refresh": "1", "tune": "zerolatency"}
    path = str(film(tmp_path / "film.mp4", FRAMES, codec="libx264", pixels="yuv420p", options=options))
    with av.open(path) as whole, av.open(path) as joined:
        straight = [frame.to_ndarray() for frame in whole.decode(video=0)]
        stream = decoding.video_stream(joined)
        late = decoding.sound_frames(stream.codec_context, list(joined.demux(stream))[2:])
        pictures = [frame.to_ndarray() for frame in late]
    assert len(pictures) >= 15
    np.testing.assert_array_equal(pictures, straight[-len(pictures) :])


def test_reading_in_order_opens_the_file_once(tmp_path, monkeypatch):
    video, opened = VideoFrames(film(tmp_path / "film.mp4", FRAMES, **LOSSLESS_H264)), []
    monkeypatch.setattr(video, "_open", lambda real=video._open: opened.append(1) or real())
    for index in range(29):
        video.read(index), video.read(index + 1)
    assert len(opened) == 1


@pytest.mark.parametrize(("name", "rate"), [("a.mkv", Fraction(30000, 1001)), ("a.mkv", 600), ("a.avi", 1000)])
def test_a_dropped_frame_is_a_gap_and_rounding_is_not(tmp_path, name, rate):
    kept = [index for index in range(30) if index not in (7, 20, 21)]
    video = VideoFrames(film(tmp_path / name, FRAMES[kept], rate=rate, stamps=kept))
    assert video.ticks == kept and video.rate == pytest.approx(float(rate), rel=0.01)


def test_frames_too_quick_for_the_stamps_are_taken_as_even(tmp_path):
    assert VideoFrames(film(tmp_path / "film.mkv", FRAMES, rate=2500)).ticks == list(range(30))


def test_jitter_is_no_gap_but_a_step_off_the_beat_is(tmp_path):
    stamps = [0, 36, 65, 101, 131, 168, 199, 209, 242, 275]
    video = VideoFrames(film(tmp_path / "film.mkv", FRAMES[:10], stamps=stamps, unit=Fraction(1, 1000)))
    assert np.diff(video.ticks).tolist() == [1, 1, 1, 1, 1, 1, 2, 1, 1]
    np.testing.assert_allclose(video.times, np.array(stamps) / 1000)


def test_frames_at_another_rate_are_not_paired(tmp_path):
    stamps = np.cumsum([0] + [32] * 18 + [42] * 11).tolist()
    video = VideoFrames(
        film(tmp_path / "film.mkv", FRAMES, rate=Fraction(125, 4), stamps=stamps, unit=Fraction(1, 1000))
    )
    steps = np.diff(video.ticks)
    assert (steps[:18] == 1).all() and (steps[18:] == 2).all()


def test_a_video_is_measured_in_frames_and_never_across_a_drop_or_a_repeat(tmp_path, caplog):
    caplog.set_level("INFO")
    path = film(
        tmp_path / "film.mp4", FRAMES[[0, 1, 2, 4, 5, 5, 7, 8]], stamps=[0, 1, 2, 4, 5, 6, 7, 8], **LOSSLESS_H264
    )
    assert (2, 3) not in indices(lumipiv.open(path))
    result = lumipiv.measure(path, pairing="consecutive")
    assert result.u.units == "px/frame" and "set dt to 1/30s" in caplog.text
    assert result.t[result.failure != ""].values.tolist() == [5.5, 6.5] and "repeats" in result.failure.values[3]
    assert_moves(result.isel(t=result.failure == ""), 2, 0)
    backdrop = lumipiv.plot(result, pair=1, over_image=True, output=tmp_path / "film.png").axes[0].images[0]
    assert np.corrcoef(backdrop.get_array().ravel(), FRAMES[1].ravel())[0, 1] > 0.9


def test_frames_that_build_on_a_damaged_one_are_unreadable(tmp_path):
    path = film(tmp_path / "film.mkv", FRAMES[:10], codec="mpeg4", pixels="yuv420p", options={"g": "5", "qmax": "3"})
    sound = VideoFrames(path).read(5)
    with av.open(str(path)) as container:
        start = [packet.pos + packet.size // 2 for packet in container.demux() if packet.size][2]
    data = path.read_bytes()
    path.write_bytes(data[:start] + bytes(100) + data[start + 100 :])
    video = VideoFrames(path)
    for index in 2, 3, 4:
        with pytest.raises(UnreadableFrame, match=rf"film.mkv\[{index}\]: it is damaged"):
            video.read(index)
    np.testing.assert_array_equal(video.read(5), sound)


def test_a_playlist_in_disguise_opens_no_other_file(tmp_path):
    film(tmp_path / "other.mkv", FRAMES[:3])
    (tmp_path / "film.mp4").write_text("ffconcat version 1.0\nfile other.mkv\n")
    with av.open(str(tmp_path / "film.mp4")) as unguarded:
        assert len(list(unguarded.decode(video=0))) == 3
    with pytest.raises(LumipivError, match=r"film\.mp4: it is damaged or not a video"):
        lumipiv.open(tmp_path / "film.mp4")


def test_a_folder_of_videos_names_them(tmp_path):
    film(tmp_path / "one.mkv", FRAMES[:2])
    with pytest.raises(LumipivError, match=r"Name one of its videos: one\.mkv"):
        lumipiv.open(tmp_path)


def test_a_missing_pyav_is_named(tmp_path, monkeypatch):
    path = film(tmp_path / "film.mkv", FRAMES[:2])
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(LumipivError, match="pip install av"):
        lumipiv.open(path)
