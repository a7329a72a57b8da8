import random
from pathlib import Path

import pytest

from lumipiv import LumipivError
from lumipiv.io.names import families


def sort(names):
    shuffled = random.Random(0).sample(names, len(names))
    return families([Path("/lab") / name for name in shuffled])


@pytest.mark.parametrize(
    ("form", "marks"),
    [
        ("run_{n}_{p}.tif", "ab"),
        ("Jet_{n:04}{p}.JPG", "AB"),
        ("img{n}-{p}.png", "aB"),
        ("{n}.{p}.bmp", "ab"),
        ("shot{n}Frame{p}.png", "AB"),
        ("{p}_{n}.tif", "ab"),
        ("frame{p}_{n:03}.tif", "AB"),
        ("{p}/{n}.tif", "AB"),
        ("Cam1_{n:04}{p}.tif", "AB"),
        ("run{n:06}.T000.D000.P000.H000.L{p}.TIF", "AB"),
        ("B{n:03}_{p}.tif", "12"),
        ("x_{n}_{p}.tif", "01"),
        ("pulse{p}_{n}.tif", "12"),
        ("data_{n}_{p}_raw.tif", "ab"),
    ],
)
def test_pulse_suffixes_in_their_usual_spellings(form, marks):
    names = [form.format(n=n, p=p) for n in (8, 9, 10) for p in marks]
    (family,) = sort(names)
    assert family.files == [Path("/lab") / name for name in names]
    assert family.pulses == [0, 1] * 3
    assert family.ticks == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("names", "ticks"),
    [
        (["8.tif", "9.TIF", "10.tiff", "11.tif"], [0, 1, 2, 3]),
        (["f1.png", "f2.png", "f5.png", "f6.png"], [0, 1, 4, 5]),
        (["f0.png", "f10.png", "f20.png", "f40.png"], [0, 1, 2, 4]),
        (["cam1.png", "cam2.png", "cam3.png"], [0, 1, 2]),
        (["1_a.png", "2_a.png", "3_a.png"], [0, 1, 2]),
        (["s1000.png", "s1033.png", "s1067.png", "s1100.png", "s1167.png"], [0, 1, 2, 3, 5]),
        (["f1_500.png", "f2_533.png", "f3_600.png"], [0, 1, 2]),
        (["t0.5.png", "t0.75.png", "t1.0.png", "t1.25.png"], [0, 1, 2, 3]),
        (["2024-05-01_12-00-59.800.png", "2024-05-01_12-00-59.900.png", "2024-05-01_12-01-00.000.png"], [0, 1, 2]),
        (["20240501_120058.png", "20240501_120059.png", "20240501_120100.png"], [0, 1, 2]),
    ],
)
def test_numbered_frames_come_in_order_and_gaps_show(names, ticks):
    (family,) = sort(names)
    assert [file.name for file in family.files] == names
    assert (family.ticks, family.pulses) == (ticks, None)


@pytest.mark.parametrize(
    ("form", "which"),
    [
        ("cam{w}_{n}.tif", "12"),
        ("{n}_cam{w}.tif", "12"),
        ("camera{w}_{n}.tif", "AB"),
        ("run{w}_{n}.tif", "12"),
        ("run{w}/{n}.tif", "37"),
        ("{w}_{n}.tif", ["left", "right"]),
        ("{n}.{w}", ["tif", "png"]),
        ("20240501_{w}_{n}.tif", ["120000", "130000"]),
    ],
)
def test_cameras_and_runs_are_kept_apart(form, which):
    runs = [[Path("/lab") / form.format(w=w, n=n) for n in range(1, 5)] for w in which]
    found = sort([file for run in runs for file in run])
    assert sorted(family.files for family in found) == sorted(runs)


def test_two_files_with_one_number_are_refused():
    with pytest.raises(LumipivError, match="same number"):
        sort(["1.tif", "01.tif", "2.tif"])


def test_a_pause_does_not_make_a_clocks_milliseconds_a_counter():
    names = [
        f"cam_20270102_{time}.png" for time in ("115958_153", "115958_186", "115958_219", "120004_170", "120004_203")
    ]
    (family,) = sort(names)
    assert [file.name for file in family.files] == names
    assert family.ticks[:3] == [0, 1, 2] < [family.ticks[3] - 100]
