import numpy as np
import pytest
from fields import COLUMNS, EVERY_ESTIMATOR, ROWS, SHAPE, Measured, at_vectors
from scipy import ndimage

from lumipiv.imaging import flows
from lumipiv.imaging.camera import Camera, photograph
from lumipiv.planar.field import Status

FLOW = flows.uniform(SHAPE, 4, 1.5)
BLOCK = (ROWS > 100) & (abs(COLUMNS - 160) < 45)
DEPTH = ndimage.distance_transform_edt(BLOCK) - ndimage.distance_transform_edt(~BLOCK)  # negative outside
SENSOR_PATTERN = 0.04 * ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(SHAPE), 0.7)

every_estimator = pytest.mark.parametrize("settings", EVERY_ESTIMATOR.values(), ids=EVERY_ESTIMATOR)


@every_estimator
@pytest.mark.parametrize(
    "scene",
    [
        {"lighting": ~BLOCK},
        {"lighting": ~BLOCK, "camera": Camera(density=0.01)},
        {"lighting": ~BLOCK, "glare": SENSOR_PATTERN, "camera": Camera(read_noise=0.003, ambient=0.08)},
        {"glare": 3.0 * BLOCK},
    ],
    ids=["shadow", "sparse shadow", "shadow with a fixed pattern", "saturated glare"],
)
def test_what_cannot_be_seen_is_found_and_not_measured(scene, settings):
    result, depth = Measured(photograph(FLOW, **scene), FLOW, settings), at_vectors(DEPTH, settings)
    assert not result.measured[depth > 14].any()
    assert (result.status[depth > 14] == Status.HIDDEN).mean() > 0.8
    assert result.measured[depth < -20].mean() > 0.9
    assert (result.errors > 1).mean() < (0.003 if settings.method == "dense" else 0.02)


def test_dim_particles_are_still_measured():
    result = Measured(photograph(FLOW, Camera(read_noise=0.004), lighting=0.1 + COLUMNS / 300), FLOW)
    assert result.measured.mean() > 0.98


@every_estimator
@pytest.mark.parametrize(("option", "status"), [("mask", Status.MASKED), ("hidden", Status.HIDDEN)])
def test_an_excluded_wall_does_not_drag_the_flow(option, status, settings):
    wall = np.random.default_rng(0).integers(0, 256, SHAPE, np.uint8)
    frames = np.where(BLOCK, wall, photograph(FLOW))
    result, depth = Measured(frames, FLOW, settings, **{option: BLOCK[None, None]}), at_vectors(DEPTH, settings)
    assert (result.status[depth > 0] == status).all()
    assert np.isnan(result.fields.std[0][:, depth > 0]).all()
    beside = (depth < -4) & (depth > -14)
    assert result.measured[beside].mean() > 0.85
    assert abs(np.nanmean(result.miss[:, beside], axis=1)).max() < (0.05 if settings.preset == "fast" else 0.03)


def test_a_mask_for_each_frame_follows_a_moving_body():
    bodies = np.array([np.hypot(COLUMNS - column, ROWS - 120) < 30 for column in (140, 165)])
    frames = np.where(bodies, 255, photograph(FLOW))
    result = Measured(frames, FLOW, mask=bodies[None])
    assert (result.status[at_vectors(bodies.any(0)) == 1] == Status.MASKED).all()
    assert result.measured[at_vectors(bodies.any(0)) == 0].mean() > 0.97
    assert np.nanmax(result.errors) < 0.15


@every_estimator
@pytest.mark.parametrize(
    "camera", [Camera(), Camera(density=0.005), Camera(density=0.15)], ids=["usual", "sparse", "dense"]
)
def test_unrelated_frames_are_not_measured(camera, settings):
    frames = np.array([photograph(FLOW, camera, seed=seed)[0] for seed in (1, 2)])
    assert Measured(frames, FLOW, settings).measured.mean() < (0.01 if settings.method == "dense" else 0.03)


@every_estimator
@pytest.mark.parametrize("value", [0, 255, np.nan])
@pytest.mark.parametrize("blank", [[1], [0, 1]], ids=["one", "both"])
def test_blank_frames_are_not_measured(blank, value, settings):
    frames = photograph(FLOW).astype(np.float32)
    frames[blank] = value
    result = Measured(frames, FLOW, settings)
    assert not result.measured.any()
    assert np.isnan(result.fields.displacement).all()


def test_dead_pixels_spoil_nothing():
    frames = photograph(FLOW).astype(np.float32)
    places = np.random.default_rng(0).integers(0, frames.size, 60)
    frames.ravel()[places] = [np.nan, np.inf, -np.inf, 3e38] * 15
    result = Measured(frames, FLOW)
    assert result.measured.mean() > 0.98
    assert result.error < 0.015


def test_hot_pixels_and_columns_do_not_hold_the_flow_back():
    rng = np.random.default_rng(0)
    hot = (rng.random(SHAPE) < 0.005) * rng.uniform(200, 4000, SHAPE) + 3000 * (COLUMNS % 97 == 50)
    result = Measured((photograph(FLOW) + hot).astype(np.uint16), FLOW)
    assert result.measured.mean() > 0.95
    assert result.error < 0.05


def test_scattered_masked_pixels_are_bridged():
    result = Measured(photograph(FLOW), FLOW, mask=np.random.default_rng(0).random((1, 1, *SHAPE)) < 0.01)
    assert result.measured.mean() > 0.94
    assert result.error < 0.03


def test_a_narrow_channel_between_masks_is_measured():
    flow, channel = flows.uniform(SHAPE, 3, 0), abs(ROWS - 127.5) < 8
    result = Measured(photograph(flow), flow, mask=~channel[None, None])
    assert result.measured[at_vectors(channel) == 1].mean() > 0.9
    assert np.nanmean(result.errors) < 0.05


@every_estimator
def test_dark_particles_on_a_bright_ground_are_measured_alike(settings):
    frames = photograph(FLOW, Camera(diameter=4, density=0.01))
    bright, dark = (Measured(each, FLOW, settings) for each in (frames, 255 - frames))
    assert dark.measured.mean() > 0.9
    assert dark.error == pytest.approx(bright.error, rel=0.05)


def test_very_large_particles_are_not_taken_for_glare():
    result = Measured(photograph(FLOW, Camera(diameter=13, density=0.003)), FLOW)
    assert result.measured.mean() > 0.9
    assert result.error < 0.1
