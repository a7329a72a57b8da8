import numpy as np
import pytest
from fields import COLUMNS, ROWS, SHAPE, Measured
from scipy import ndimage

from lumipiv.imaging import flows
from lumipiv.imaging.camera import Camera, photograph
from lumipiv.planar.background import still_background

FLOW = flows.uniform(SHAPE, 2.5, 0)
FAINT = Camera(gain=50, crossing=0.02)
DIRT = 8 * abs(ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(SHAPE), 0.8))


def background_of(frames):
    return still_background(frames, [frames[:2]])


@pytest.mark.parametrize("count", [4, 16])
@pytest.mark.parametrize("dirty", [COLUMNS >= 0, COLUMNS < 130], ids=["everywhere", "in part"])
def test_still_texture_no_longer_holds_the_flow_back(dirty, count):
    pairs = np.array([photograph(FLOW, FAINT, seed=seed, glare=DIRT * dirty) for seed in range(count)])
    background = np.array([still_background(pairs[:, pulse], pairs) for pulse in (0, 1)])
    assert Measured(pairs[0], FLOW).error > 0.5
    result = Measured(pairs[0], FLOW, background=background)
    assert result.measured.mean() > 0.9
    assert result.error < 0.06


def test_a_flash_that_failed_does_not_decide_the_background():
    frames = photograph(FLOW, FAINT, frames=12, glare=DIRT)
    frames[3] = np.random.default_rng(0).integers(0, 3, SHAPE)
    assert Measured(frames[:2], FLOW, background=np.array([background_of(frames)] * 2)).error < 0.06


def test_too_few_frames_give_no_background():
    assert background_of(photograph(FLOW, glare=DIRT)) is None


@pytest.mark.parametrize("count", [3, 4, 16])
@pytest.mark.parametrize("step", [0, 0.03, 0.1, 0.2, 0.4, 1, 3])
def test_slow_or_resting_particles_are_not_taken_for_background(step, count):
    truth = flows.uniform(SHAPE, step, 0)
    frames = photograph(truth, Camera(crossing=0), frames=count)
    found = background_of(frames)
    result = Measured(frames[:2], truth, background=None if found is None else np.array([found] * 2))
    assert result.measured.mean() > 0.95
    assert result.error < 0.015


def test_slow_particles_survive_beside_glare_and_fast_flow():
    truth = flows.shear_layer(SHAPE, 4, 50) + flows.uniform(SHAPE, 2.1, 0)
    frames = photograph(truth, Camera(crossing=0, gain=80), frames=6, glare=DIRT * (COLUMNS < 40) / 3)
    result = Measured(frames[:2], truth, background=np.array([background_of(frames)] * 2))
    assert result.measured[:, 20:].mean() > 0.97
    assert np.nanmean(result.errors[:, 20:]) < 0.03


def assert_recovered(frames, flow=FLOW):
    result = Measured(frames[:2], flow, background=np.array([background_of(frames)] * 2))
    assert result.measured.mean() > 0.9
    assert result.error < 0.08


@pytest.mark.parametrize(("count", "drift"), [(3, 0), (8, 0.3), (16, 0.5)])
def test_a_background_that_creeps_is_still_removed(count, drift):
    creeping = [ndimage.shift(20 * DIRT, (0, shift), mode="reflect") for shift in np.linspace(0, drift, count)]
    assert_recovered((photograph(2 * FLOW, FAINT, frames=count) + np.array(creeping)).astype(np.float32), 2 * FLOW)


def test_a_fading_laser_fades_the_background_too():
    fade = np.linspace(1, 0.5, 8, dtype=np.float32)[:, None, None]
    assert_recovered(photograph(FLOW, FAINT, frames=8, glare=DIRT) * fade + 20)


@pytest.mark.parametrize("count", [3, 8])
def test_fluid_at_rest_beside_a_jet_is_kept(count):
    truth = flows.uniform(SHAPE, 5, 0) * np.exp(-(((ROWS - 128) / 25) ** 2))
    frames = photograph(truth, Camera(crossing=0), frames=count)
    result = Measured(frames[:2], truth, background=np.array([background_of(frames)] * 2))
    assert result.measured.mean() > 0.95
    assert result.error < 0.04


def test_a_textured_body_is_hidden():
    body = abs(COLUMNS - 160) < 50
    frames = photograph(FLOW, FAINT, frames=6, lighting=~body, glare=DIRT * body)
    result = Measured(frames[:2], FLOW, background=np.array([background_of(frames)] * 2))
    assert not result.measured[:, 32:48].any()
    assert result.measured[:, :22].mean() > 0.95


def test_a_bright_spot_of_glare_in_still_fluid_is_removed():
    spot = 1.5 * np.exp(-((COLUMNS - 160) ** 2 + (ROWS - 120) ** 2) / 50)
    frames = photograph(0 * FLOW, Camera(crossing=0), frames=3, glare=spot, seed=1)
    frames[:, 190:] = photograph(2 * FLOW, frames=3)[:, 190:]
    left = frames[0] - background_of(frames)
    assert abs(left[116:125, 156:165]).max() < 20
    assert left[20:80, 20:80].max() > 80  # the particles at rest are kept


def test_shadows_of_particles_have_a_bright_background():
    assert_recovered(255 - photograph(FLOW, FAINT, frames=8, glare=DIRT))
