import numpy as np
import pytest
import tifffile
from recordings import ab_names, drift, write

import lumipiv
from lumipiv import LumipivError
from lumipiv.io.sources import find_source

FRAME = drift()[0]


def folder_of(folder, names):
    return write(folder, names, [FRAME] * len(names))


def pair_names(source):
    recording = lumipiv.open(source)
    return [recording.name(pair) for pair in recording.pairs]


def test_other_files_in_the_folder_are_left_out(tmp_path, caplog):
    folder_of(tmp_path, [*ab_names(2), "mask.png", "ruler.jpg", "calib_1.tif", "calib_2.tif", "old/p9_a.png"])
    for name in "._p0_a.png", "notes.txt", "broken.tif":
        (tmp_path / name).write_text("not an image")
    assert find_source(tmp_path).frames.names == ab_names(2)
    assert "calib_1.tif, calib_2.tif, mask.png, ruler.jpg" in caplog.text


def test_a_recording_may_have_a_word_like_mask_in_its_name(tmp_path):
    folder_of(tmp_path, ["facemask_a.png", "facemask_b.png"])
    assert pair_names(tmp_path) == ["facemask_a.png + facemask_b.png"]


def test_our_own_plots_are_not_a_recording(tmp_path):
    result = lumipiv.measure(write(tmp_path, ab_names(1), drift()))
    for name in "view1.png", "view2.png":
        lumipiv.plot(result, "status", output=tmp_path / name)
    assert find_source(tmp_path).frames.names == ab_names(1)


def test_several_recordings_are_refused_with_a_pattern_that_works(tmp_path):
    folder_of(tmp_path, [f"cam{camera}_{n}{pulse}.tif" for camera in (1, 2) for n in (1, 2) for pulse in "ab"])
    with pytest.raises(LumipivError, match="2 recordings") as refusal:
        find_source(tmp_path)
    assert pair_names(str(refusal.value).split("'")[1]) == ["cam1_1a.tif + cam1_1b.tif", "cam1_2a.tif + cam1_2b.tif"]


def test_a_list_in_the_shells_order_is_put_in_numeric_order(tmp_path):
    folder_of(tmp_path, ["9.png", "10.png"])
    assert pair_names([tmp_path / "10.png", tmp_path / "9.png"]) == ["9.png + 10.png"]


def test_names_without_an_order_must_be_listed(tmp_path):
    folder_of(tmp_path, ["before.png", "after.png"])
    assert pair_names([tmp_path / "before.png", tmp_path / "after.png"]) == ["before.png + after.png"]
    with pytest.raises(LumipivError, match="which frame comes first"):
        find_source(tmp_path)


def test_glob_characters_in_real_names_are_text(tmp_path):
    folder = folder_of(tmp_path / "run [1]", ["x[2]_a.png", "x[2]_b.png"])
    for source in folder, folder / "*.png", [folder / "x[2]_a.png", folder / "x[2]_b.png"]:
        assert pair_names(source) == ["x[2]_a.png + x[2]_b.png"]


def test_links_pair_by_their_own_names(tmp_path):
    folder_of(tmp_path, ["z.png", "y.png"])
    (tmp_path / "run").mkdir()
    for link, target in ("1_a.png", "z.png"), ("1_b.png", "y.png"):
        (tmp_path / "run" / link).symlink_to(tmp_path / target)
    assert pair_names(tmp_path / "run") == ["1_a.png + 1_b.png"]


def test_files_of_two_pages_are_pairs(tmp_path):
    write(tmp_path, ["1.tif", "2.tif"], [drift(), drift()])
    assert pair_names(tmp_path) == ["1.tif[0] + 1.tif[1]", "2.tif[0] + 2.tif[1]"]


def test_a_stack_for_each_pulse_pairs_page_by_page(tmp_path):
    write(tmp_path, ["s_a.tif", "s_b.tif"], [drift(5), drift(5)])
    assert pair_names(tmp_path) == [f"s_a.tif[{page}] + s_b.tif[{page}]" for page in range(5)]


def test_stacks_in_parts_are_joined_but_not_across_a_missing_part(tmp_path):
    for part in 1, 2, 4:
        tifffile.imwrite(tmp_path / f"part{part}.tif", drift(3), photometric="minisblack")
    assert find_source(tmp_path).ticks == [0, 1, 2, 3, 4, 5, 9, 10, 11]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("nowhere", "nowhere does not exist"),
        ("*.tif", "nothing matches"),
        (".", "holds no TIFF, PNG, BMP or JPEG images. Name one of its folders: one"),
        ("run.cine", "run.cine is not a TIFF"),
        ("one", "f.png is a single frame"),
        ("empty.tif", "cannot read empty.tif"),
        ("x" * 300, "too long"),
    ],
)
def test_what_is_no_recording_is_refused(tmp_path, name, cause):
    folder_of(tmp_path / "one", ["f.png"])
    (tmp_path / "run.cine").touch()
    if name == "empty.tif":
        (tmp_path / name).touch()
    with pytest.raises(LumipivError, match=cause):
        lumipiv.open(tmp_path / name)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (FRAME, r"not an array of shape \(96, 128\)"),
        (np.zeros((96, 128, 3)), "not an array"),
        (None, "not this NoneType"),
        ([], "no frames"),
        (np.zeros((0, 96, 128)), "no frames"),
        ((FRAME, "b.png"), "not this tuple"),
        ((FRAME * 1j, FRAME * 1j), "not real numbers"),
        ((FRAME[:20], FRAME[:20]), "at least 32 px"),
        (np.broadcast_to(np.uint8(0), (2, 20000, 20000)), "over the limit"),
        (np.broadcast_to(np.uint8(0), (10**9, 64, 64)), "over the limit"),
    ],
)
def test_arrays_that_are_no_recording_are_refused(source, cause):
    with pytest.raises(LumipivError, match=cause):
        lumipiv.open(source)
