import numpy as np
import pytest
from fields import COLUMNS, EVERY_ESTIMATOR, INSIDE, ROWS, SHAPE, Measured, at_vectors, turbulence

from lumipiv.imaging import flows
from lumipiv.imaging.camera import Camera, photograph
from lumipiv.planar.field import Settings

SCENES = {  # the flow, the camera, and the most that the mean error may be
    "uniform": (flows.uniform(SHAPE, 3.3, -1.6), Camera(), 0.012),
    "vortex": (flows.vortex(SHAPE, 150, 120, 20, 0.2), Camera(), 0.022),
    "shear layer": (flows.shear_layer(SHAPE, 16, 60, 0.4), Camera(), 0.025),
    "fine eddies": (turbulence(20, 0), Camera(density=0.07, crossing=0), 0.06),
    "through the sheet": (turbulence(40, 0.27), Camera(crossing=0.15), 0.1),
    "sparse": (turbulence(70), Camera(density=0.008), 0.1),
    "small particles": (turbulence(), Camera(diameter=1.4), 0.09),
    "large particles": (turbulence(60), Camera(diameter=7, density=0.012), 0.08),
    "noisy": (turbulence(60), Camera(read_noise=0.08, shot_noise=0.1, ambient=0.25), 0.18),
}


@pytest.mark.parametrize("name", SCENES)
def test_error_is_small_and_honestly_stated(name):
    truth, camera, most = SCENES[name]
    result = Measured(photograph(truth, camera), truth)
    assert result.measured[INSIDE].mean() > 0.97
    assert result.error < most
    ratios = (abs(result.miss) / result.fields.std[0])[:, result.measured]
    assert (ratios < 2).mean() > 0.85
    assert np.median(ratios) > 0.25


def test_slower_presets_are_no_worse_and_all_beat_correlation():
    truth = turbulence(30)
    frames = photograph(truth)
    errors = {name: Measured(frames, truth, settings).error for name, settings in EVERY_ESTIMATOR.items()}
    assert errors["best"] < 1.03 * errors["balanced"]
    assert errors["balanced"] < errors["fast"] < errors["correlation"]
    assert errors["balanced"] < errors["correlation"] / 3


@pytest.mark.parametrize("preset", ["fast", "balanced"])
@pytest.mark.parametrize("step", [(0, 0), (0.1, 0), (0.5, -0.25), (13.7, 9.2), (-48, 0), (0, 48), (57, -57)])
def test_steps_from_nothing_to_the_reach(step, preset):
    truth = flows.uniform(SHAPE, *step)
    result = Measured(photograph(truth), truth, Settings(preset=preset))
    assert result.measured.mean() > 0.6
    assert np.nanmedian(result.errors) < (0.08 if preset == "fast" else 0.015)
    assert np.nanmax(result.errors) < 1


def test_a_step_beyond_the_reach_is_not_measured():
    truth = flows.uniform(SHAPE, 90, 0)
    assert Measured(photograph(truth), truth).measured.mean() < 0.01


@pytest.mark.parametrize("across", [ROWS - 130, COLUMNS - 150], ids=["along rows", "along columns"])
def test_a_jet_in_still_fluid_is_found(across):
    speed = 14 / np.cosh(across / 36) ** 2
    truth = np.array([speed, 0 * speed] if across[0, 0] == across[0, 1] else [0 * speed, speed])
    result = Measured(photograph(truth), truth)
    assert result.measured[INSIDE].mean() > 0.97
    assert result.error < 0.05


def test_smoothness_varies_over_the_image():
    truth = turbulence(20, 0) * (0.5 + 0.5 * np.tanh((COLUMNS - 200) / 15)) + 2
    result = Measured(photograph(truth), truth)
    calm, busy = at_vectors(COLUMNS) < 110, at_vectors(COLUMNS) > 230
    assert np.nanmean(result.errors[calm]) < 0.02 < np.nanmean(result.errors[busy]) < 0.12
    resolution = result.fields.resolution[0]
    assert np.nanmedian(resolution[calm]) > 2 * np.nanmedian(resolution[busy])


@pytest.mark.parametrize("smallest", [20, 30, 60])
def test_noise_is_what_differs_between_two_recordings_of_one_flow(smallest):
    truth = turbulence(smallest)
    one, other = (Measured(photograph(truth, seed=seed), truth).fields for seed in (1, 2))
    scatter = np.sqrt(np.nanmean((one.displacement - other.displacement)[INSIDE] ** 2) / 2)
    assert np.sqrt(np.nanmean(one.noise[INSIDE] ** 2)) == pytest.approx(scatter, rel=0.45)
    assert not (one.noise > one.std).any()


@pytest.mark.parametrize("preset", ["fast", "balanced"])
def test_waves_are_kept_above_the_stated_resolution_and_lost_below_it(preset):
    truth, settings = turbulence(25, 0), Settings(preset=preset)
    result = Measured(photograph(truth), truth, settings)
    exact = np.array([at_vectors(part) for part in truth])
    taper = np.outer(*map(np.hanning, exact.shape[1:]))
    wanted, found = (np.fft.fft2((field - 1.5) * taper) for field in (exact, exact + np.nan_to_num(result.miss)))
    waves = np.hypot(*np.meshgrid(*(np.fft.fftfreq(size, 4) for size in exact.shape[1:]), indexing="ij"))

    def kept(wavelength):
        band = abs(waves * wavelength - 1) < 0.1
        return (found * wanted.conj()).real[:, band].sum() / (abs(wanted[:, band]) ** 2).sum()

    stated = np.nanmedian(result.fields.resolution)
    assert kept(stated * 1.4) > 0.5 > kept(stated / 1.3)
