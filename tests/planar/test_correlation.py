import numpy as np
import pytest
from fields import COLUMNS, ROWS, SHAPE, Measured, at_vectors, turbulence

from lumipiv.imaging import flows
from lumipiv.imaging.camera import photograph
from lumipiv.planar.field import Settings, Status


def correlation(*windows, **others):
    return Settings("correlation", windows=windows, **others)


@pytest.mark.parametrize(
    ("settings", "step", "most"),
    [
        (correlation(32), (2.3, -1.2), 0.15),
        (correlation(64, 32, 32, overlap=0.75), (12.6, 7.1), 0.03),
        (correlation(192, 64, 24, 24, overlap=0.5), (48, 0), 0.04),
        (correlation(256, 16, 16, overlap=0), (3, 3), 0.06),
    ],
)
def test_windows_set_the_reach_and_the_grid(settings, step, most):
    truth = flows.uniform(SHAPE, *step)
    result = Measured(photograph(truth), truth, settings)
    side = settings.windows[-1]
    assert result.status.shape == tuple((size - side) // settings.spacing + 1 for size in SHAPE)
    assert result.measured.mean() > 0.8
    assert np.nanmedian(result.errors) < most


def test_deforming_the_windows_resolves_a_vortex():
    truth = flows.vortex(SHAPE, 160, 128, 45, 0.25)
    frames = photograph(truth)
    once, deformed = (Measured(frames, truth, correlation(*windows)) for windows in ((32,), (32, 32, 32)))
    assert deformed.error < once.error / 1.5


def test_the_median_test_rejects_a_vector_unlike_its_neighbours():
    speck = (abs(COLUMNS - 151.5) < 12) & (abs(ROWS - 119.5) < 12)
    truth = flows.uniform(SHAPE, 1, 0)
    frames = np.where(speck, photograph(-2 * truth, seed=1), photograph(truth))
    strict, lax = (correlation(16, overlap=0, median_threshold=threshold) for threshold in (2, 1000))
    place = at_vectors(speck, strict) == 1
    assert Measured(frames, truth, lax).errors[place] > 2
    assert Measured(frames, truth, strict).status[place] == Status.FAILED


@pytest.mark.parametrize("truth", [flows.uniform(SHAPE, 2.4, 1), turbulence(60)], ids=["uniform", "eddies"])
def test_the_stated_error_is_about_the_real_one(truth):
    result = Measured(photograph(truth), truth, Settings("correlation"))
    ratios = (abs(result.miss) / result.fields.std[0])[:, result.measured]
    assert (ratios < 2).mean() > 0.85
    assert np.median(ratios) > 0.35
