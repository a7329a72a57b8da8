import io
import math
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest
import tifffile
from PIL import Image
from recordings import ab_names, drift, write
from videos import eight_bit

from lumipiv import LumipivError
from lumipiv.feeds import folder as watching
from lumipiv.feeds import listing
from lumipiv.feeds.folder import Folder

FRAMES = eight_bit(drift(12))
PAUSE = 0.15  # of a slow writer: many polls long


@pytest.fixture
def watch(tmp_path):
    """Gives the frames of the test's folder. A test that would hang fails instead."""
    stop = threading.Event()
    timer = threading.Timer(30, stop.set)
    timer.start()
    yield lambda idle=math.inf, live=False: filter(None, Folder(tmp_path, "*", (), stop, idle=idle, live=live).frames())
    timer.cancel()


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(watching, "PATIENCE", 0.1)


def numbered(numbers, suffix=".png"):
    return [f"f{number}{suffix}" for number in numbers]


def names(frames, count=None):
    return [frame.name for frame in islice(frames, count)]


def encoded(frame, suffix):
    data = io.BytesIO()
    if suffix == ".tif":
        tifffile.imwrite(data, frame, photometric="minisblack")
    else:
        Image.fromarray(frame).save(data, Image.registered_extensions()[suffix])
    return data.getvalue()


def next_while(frames, *steps, count=1):
    """The next frames, waited for while a writer takes these steps with a pause after each."""
    with ThreadPoolExecutor(1) as pool:
        steps[0]()
        coming = pool.submit(lambda: list(islice(frames, count)))
        for step in steps[1:]:
            time.sleep(PAUSE)
            step()
        return coming.result()


@pytest.mark.parametrize("suffix", [".tif", ".png", ".bmp", ".jpg"])
@pytest.mark.parametrize("preallocated", [False, True])
def test_half_a_file_is_not_read_though_later_ones_are_whole(tmp_path, watch, suffix, preallocated):
    write(tmp_path, numbered(range(4), suffix), FRAMES[:4])
    frames, file, data = watch(), tmp_path / f"f4{suffix}", encoded(FRAMES[4], suffix)
    names(frames, 4)
    most = data[: len(data) * 7 // 8]
    (frame,) = next_while(
        frames,
        lambda: file.write_bytes(most.ljust(len(data), b"\0") if preallocated else most),
        lambda: write(tmp_path, numbered([5], suffix), FRAMES[5:6]),
        lambda: file.write_bytes(data),
    )
    np.testing.assert_array_equal(frame.pixels, Image.open(io.BytesIO(data)))


def test_the_newest_file_is_waited_for_however_long_its_writer_pauses(tmp_path, watch, monkeypatch):
    monkeypatch.setattr(watching, "PATIENCE", 0.02)
    data = encoded(FRAMES[0], ".tif")
    laid_out = [tmp_path / name for name in numbered(range(4), ".tif")]
    (frame,) = next_while(
        watch(),
        lambda: (
            [file.write_bytes(data[:400].ljust(len(data), b"\0")) for file in laid_out[1:]]
            + [laid_out[0].write_bytes(data[:4000].ljust(len(data), b"\0"))]
        ),
        lambda: None,
        lambda: laid_out[0].write_bytes(data),
    )
    np.testing.assert_array_equal(frame.pixels, FRAMES[0])


def test_a_second_page_is_waited_for(tmp_path, watch):
    write(tmp_path, numbered(range(4), ".tif"), FRAMES[:8].reshape(4, 2, 96, 128))
    frames, file = watch(), tmp_path / "f4.tif"
    names(frames, 8)
    pair = next_while(
        frames,
        lambda: tifffile.imwrite(file, FRAMES[8]),
        lambda: tifffile.imwrite(file, FRAMES[9], append=True),
        count=2,
    )
    assert [(frame.name, frame.tick) for frame in pair] == [("f4.tif[0]", 8), ("f4.tif[1]", 9)]
    np.testing.assert_array_equal(pair[1].pixels, FRAMES[9])


def test_files_that_land_out_of_order_or_by_renaming_come_in_order(tmp_path, watch):
    write(tmp_path, ab_names(2), FRAMES[:4])
    frames = watch()
    names(frames, 4)
    later = next_while(
        frames,
        lambda: write(tmp_path, ["p3_a.png", "p2_b.png", "p3_b.png", "tmp_p2_a.png"], FRAMES[:4]),
        lambda: (tmp_path / "tmp_p2_a.png").rename(tmp_path / "p2_a.png"),
        count=4,
    )
    assert [(frame.name, frame.tick) for frame in later] == list(zip(ab_names(4)[4:], range(4, 8), strict=True))


def test_a_lasting_gap_or_damage_is_passed_and_a_late_file_is_named(tmp_path, watch, impatient, caplog):
    write(tmp_path, numbered([0, 1, 2, 3, 5, 6, 7, 8]), FRAMES[:8])
    (tmp_path / "f6.png").write_bytes(encoded(FRAMES[6], ".png")[:500])
    frames = watch()
    got = list(islice(frames, 8))
    assert [frame.tick for frame in got] == [0, 1, 2, 3, 5, 6, 7, 8]
    assert [frame.fault[:18] for frame in got if frame.pixels is None] == ["cannot read f6.png"]
    write(tmp_path, numbered([4, 9]), FRAMES[:2])
    assert names(frames, 1) == ["f9.png"] and "had gone: f4.png" in caplog.text


def test_frames_with_a_black_part_of_their_own_are_read(tmp_path, watch, impatient):
    dark = FRAMES[:5].copy()
    dark[:, 60:] = 0
    write(tmp_path, numbered(range(5), ".tif"), dark)
    np.testing.assert_array_equal([frame.pixels for frame in islice(watch(), 5)], dark)


def test_a_long_run_of_black_frames_does_not_hold_up_those_after_it(tmp_path, watch, impatient):
    write(tmp_path, numbered(range(14), ".bmp"), [0 * FRAMES[0]] * 12 + list(FRAMES[:2]))
    assert names(watch(), 14) == numbered(range(14), ".bmp")


def test_strays_are_left_out_and_do_not_lead_the_numbering_astray(tmp_path, watch, impatient, caplog):
    write(tmp_path, [*numbered([0, 1, 2, 3, 9999]), "ruler.png"], FRAMES[:6])
    frames = watch()
    names(frames, 4)
    later = next_while(
        frames,
        lambda: write(tmp_path, ["snapshot.png"], FRAMES[:1]),
        lambda: None,
        lambda: write(tmp_path, ["f4.png"], FRAMES[:1]),
    )
    assert names(later) == ["f4.png"] and "ruler.png" in caplog.text


def test_idle_ends_it_and_an_unfinished_last_file_fails(tmp_path, watch):
    write(tmp_path, numbered(range(5), ".tif"), FRAMES[:5])
    data = (tmp_path / "f4.tif").read_bytes()
    (tmp_path / "f4.tif").write_bytes(data[:6000].ljust(len(data), b"\0"))
    assert [frame.fault for frame in watch(idle=0.1)] == [""] * 4 + ["f4.tif is blank, or was never finished"]


@pytest.mark.parametrize(
    "name",
    [
        lambda count: f"img{100 + 10 * count}.png",
        lambda count: f"cam_20270102_11{(3588 + count) // 60 % 60:02}{(3588 + count) % 60:02}.png".replace(
            "_1100", "_1200"
        ),
    ],
)
def test_gaps_show_in_any_numbering_even_if_every_other_frame_is_lost(tmp_path, watch, monkeypatch, name):
    monkeypatch.setattr(watching, "PATIENCE", 0)
    monkeypatch.setattr(listing, "RECENT", 4)
    write(tmp_path, map(name, range(4)), FRAMES[:4])
    frames = watch()
    ticks = [frame.tick for frame in islice(frames, 4)]
    for count in 5, 9, 13, 17:
        write(tmp_path, [name(count), name(count + 2)], FRAMES[:2])
        ticks += [frame.tick for frame in islice(frames, 1 if count == 5 else 2)]
    assert ticks == [0, 1, 2, 3, 5, 7, 9, 11, 13, 15, 17]


def test_a_numbering_that_turns_out_finer_is_an_error(tmp_path, watch):
    write(tmp_path, numbered([0, 2, 4, 6]), FRAMES[:4])
    frames = watch()
    names(frames, 4)
    write(tmp_path, ["f7.png"], FRAMES[:1])
    with pytest.raises(LumipivError, match=r"f7\.png changed what the numbering means"):
        next(frames)


def test_counted_files_are_found_without_listing_the_folder(tmp_path, watch, monkeypatch):
    monkeypatch.setattr(listing, "LISTING_SHARE", 1e-12)
    write(tmp_path, ab_names(2), FRAMES[:4])
    frames = watch()
    names(frames, 4)
    monkeypatch.delattr(os, "listdir")
    write(tmp_path, ab_names(6)[4:], FRAMES[4:])
    assert names(frames, 8) == ab_names(6)[4:]


def test_live_starts_from_the_newest_and_skips_a_backlog(tmp_path, watch):
    write(tmp_path, numbered(range(20)), [FRAMES[0]] * 20)
    frames = watch(live=True)
    assert names(frames, 8) == numbered(range(12, 20))
    write(tmp_path, numbered(range(20, 60)), [FRAMES[0]] * 40)
    frame = next(frames)
    assert frame.name == "f52.png" and frame.after_skip


@pytest.mark.parametrize(
    ("files", "frames", "cause"),
    [
        ([f"cam{camera}_{count}.png" for camera in (1, 2) for count in range(4)], FRAMES[:8], "2 recordings"),
        (numbered(range(4), ".tif"), [FRAMES[:5]] * 4, "stacks"),
    ],
)
def test_what_cannot_be_followed_is_refused(tmp_path, watch, files, frames, cause):
    write(tmp_path, files, frames)
    with pytest.raises(LumipivError, match=cause):
        next(watch())


@pytest.mark.parametrize(
    "name", [lambda count: f"run2_{count:03}.png", lambda count: f"other{count}.png"], ids=["counted anew", "renamed"]
)
def test_a_second_run_is_an_error_after_all_of_the_first(tmp_path, watch, impatient, name):
    write(tmp_path, [f"run1_{count:03}.png" for count in range(10)], FRAMES[:10])
    frames = watch(idle=2)
    got = names(frames, 4)
    write(tmp_path, map(name, range(12)), FRAMES)
    with pytest.raises(LumipivError, match=r"another run has begun: .* do not follow run1_009"):
        got.extend(frame.name for frame in frames)
    assert got == [f"run1_{count:03}.png" for count in range(10)]


def test_a_run_that_overwrites_the_first_is_not_joined_to_it(tmp_path, watch):
    write(tmp_path, numbered(range(5)), FRAMES[:5])
    frames = watch(idle=2)
    names(frames, 4)
    os.utime(tmp_path / "f0.png", (0, 0))  # as a backup may
    time.sleep(2 * watching.POLL)
    assert names(frames, 1) == ["f4.png"]
    write(tmp_path, numbered(range(7)), FRAMES[5:])
    with pytest.raises(LumipivError, match=r"f0\.png was written again"):
        next(frames)
