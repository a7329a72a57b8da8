"""Faults that users of PIV software have met, each tried through the command line."""

import numpy as np
import pytest
import tifffile
import xarray as xr
from recordings import LABORATORY, SHAPE, ab_names, assert_moves, bursts, drift, needs_laboratory, write

from lumipiv.analysis.derivatives import vorticity
from lumipiv.imaging import camera, flows
from lumipiv.planar.field import Status


@pytest.fixture
def measured(command):
    """The result of a command that must succeed, and what it said on stderr."""

    def run(*words):
        ran = command("measure", *words, "-o", "out.nc", "--overwrite")
        assert ran.code == 0, ran.err
        return xr.load_dataset("out.nc"), ran.err

    return run


@pytest.mark.parametrize("scale", ["25px/mm", "0.04 mm/px"])
def test_a_scale_means_the_same_either_way_up(measured, tmp_path, scale):
    result, _ = measured(write(tmp_path, ab_names(1), drift(right=2, down=-3)), "--dt", "200us", "--scale", scale)
    assert_moves(result, 0.4, 0.6, within=0.01)
    assert result.x.units == "m" and result.x.max() == pytest.approx(125.5 / 25e3)


@pytest.mark.parametrize(("option", "form"), [("--scale", "20px/mm"), ("--dt", "100us"), ("--rate", "15Hz")])
def test_a_bare_number_is_refused_with_the_forms(command, tmp_path, option, form):
    ran = command("measure", write(tmp_path, ab_names(1), drift()), option, "25")
    assert ran.code == 1 and form in ran.err and not list(tmp_path.glob("*.nc*"))


def test_a_vortex_that_looks_anticlockwise_has_positive_vorticity(measured, tmp_path):
    frames = camera.photograph(flows.vortex(SHAPE, column=40, row=30, core=1e4, turn=0.015))
    result, _ = measured(write(tmp_path, ab_names(1, ".bmp"), frames))
    values = vorticity(*(result[name].values for name in "uvxy"))
    assert np.nanmedian(values) == pytest.approx(0.03, rel=0.15)


def test_numbers_without_leading_zeros_are_in_order(measured, tmp_path):
    result, _ = measured(write(tmp_path, [f"f{n}.tif" for n in range(7, 13)], drift(6)))
    assert result.sizes["t"] == 5
    assert_moves(result, 2, 0)


def test_a_frame_without_its_partner_is_named_and_shifts_nothing(measured, tmp_path):
    write(tmp_path, ab_names(4), drift(8))
    for name in "p0_b.png", "p2_a.png":
        (tmp_path / name).unlink()
    result, said = measured(tmp_path)
    assert "p0_a.png, p2_b.png" in said
    assert list(result.second_frame.values) == ["p1_b.png", "p3_b.png"] and list(result.t) == [1, 3]
    assert_moves(result, 2, 0)


@pytest.mark.parametrize(
    "form",
    [
        lambda frames: frames.astype(np.uint16) * 16,
        lambda frames: frames.astype(np.uint16) * 257,
        lambda frames: frames / np.float32(1000),
        lambda frames: np.stack([0 * frames, frames, 0 * frames], axis=-1),
    ],
    ids=["12 bits", "16 bits", "float", "green"],
)
def test_depth_and_colour_do_not_change_the_velocity(measured, tmp_path, form):
    write(tmp_path, ab_names(1, ".tif"), form(drift(right=1.7, down=0.6)))
    assert_moves(measured("p0_a.tif", "p0_b.tif")[0], 1.7, -0.6)


@pytest.mark.parametrize("pages", [3, 4])
def test_a_short_stack_is_not_taken_for_colour(measured, pages):
    tifffile.imwrite("short.tif", drift(pages), photometric="minisblack")
    result, _ = measured("short.tif")
    assert result.sizes["t"] == pages - 1
    assert_moves(result, 2, 0)


def test_a_masked_wall_does_not_slow_the_flow_beside_it(measured, tmp_path):
    frames, wall = drift(right=3), np.zeros(SHAPE, np.uint8)
    wall[64:] = 1
    frames[:, 64:] = np.random.default_rng(0).integers(120, 255, (32, SHAPE[1]))
    write(tmp_path, [*ab_names(1), "wall.png"], [*frames, wall])
    result, _ = measured(tmp_path, "--mask", "wall.png")
    assert result.u.sel(y=slice(0, 30)).isnull().all()
    assert_moves(result.sel(y=slice(35, 43)), 3, 0)


def test_blank_and_unrelated_pairs_fail_alone(measured, tmp_path):
    frames = bursts(4)
    frames[:2], frames[5] = 0, drift(seed=9)[0]
    result, said = measured(write(tmp_path, ab_names(4), frames))
    assert (result.status[[0, 2]] == Status.FAILED).all()
    assert "pair 0 failed (p0_a.png" in said and "pair 2 failed (p2_a.png" in said
    assert_moves(result.isel(t=[1, 3]), 2, 0)


@pytest.mark.parametrize("shape", [(40, 300), (300, 40), (67, 101)])
def test_narrow_and_odd_sizes(measured, tmp_path, shape):
    assert_moves(measured(write(tmp_path, ab_names(1), drift(right=1.5, down=2, shape=shape)))[0], 1.5, -2)


def test_a_long_step_is_found_even_in_numbered_double_pulses(measured, tmp_path):
    result, _ = measured(write(tmp_path, [f"{n}.png" for n in range(4)], bursts(2, right=-48, shape=(320, 448))))
    assert result.sizes["t"] == 2
    assert_moves(result, -48, 0)


def test_a_run_whose_only_pair_is_cut_off_names_the_file(command, tmp_path):
    damaged = write(tmp_path, ab_names(1), drift()) / "p0_b.png"
    damaged.write_bytes(damaged.read_bytes()[:900])
    ran = command("measure", tmp_path)
    assert ran.code == 1 and "cannot read p0_b.png" in ran.err and not list(tmp_path.glob("*.nc*"))


@needs_laboratory
@pytest.mark.parametrize(
    ("name", "pairs"), [("bubbles", 1), ("fisheye", 1), ("glare", 1), ("jet", 3), ("karman", 3), ("tutorial", 1)]
)
def test_every_laboratory_folder_measures_as_it_is(measured, name, pairs):
    result, said = measured(LABORATORY / name, "--preset", "fast")
    assert result.sizes.get("t", 1) == pairs and "failed" not in said
