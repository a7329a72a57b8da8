import numpy as np
import pytest
from scipy import special, stats

from lumipiv.errors import LumipivError
from lumipiv.imaging import flows, histogram
from lumipiv.imaging.camera import Camera
from lumipiv.imaging.chance import keys_for
from lumipiv.imaging.film import Film
from lumipiv.imaging.lighting import Beam
from lumipiv.imaging.spots import paint
from lumipiv.kernels.workspace import Workspace

SHAPE = 70, 90
CLEAN = {"crossing": 0, "read_noise": 0, "shot_noise": 0, "ambient": 0, "gain": 1, "bits": 0}


def follow(film, flow, through=0):
    """(frames x flashes, particles, 4)"""
    field = np.full((1, film.intervals, 3, *film.shape), through, np.float32)
    field[:, :, :2] = flow
    spots = film.follow(Workspace("cpu"), field, np.eye(2, 3), keys_for(0, range(1)))
    return spots.reshape(-1, film.particles, 4)


def painted(spots, largest, **options):
    images = np.full((1, *SHAPE), np.nan, np.float32)
    return paint(Workspace("cpu"), np.array([spots], np.float32), images, largest, **options)[0]


@pytest.mark.parametrize("diameters", [(0.6, 1.5), (2, 5), (20, 44)])
def test_spots_are_the_integral_of_a_gaussian_over_each_pixel(diameters):
    low, high = np.transpose([(-30, 120), (-30, 100), (0.5, 2), diameters])
    spots = np.random.default_rng(0).uniform(low, high, (400, 4)).astype(np.float32)
    column, row, peak, sigma = (spots / [1, 1, 1, 4]).T[..., None]
    down, across = (
        np.diff(special.ndtr((np.arange(side + 1) - 0.5 - centre) / sigma))
        for side, centre in zip(SHAPE, (row, column), strict=True)
    )
    expected = (2 * np.pi * sigma**2 * peak * down).T @ across
    np.testing.assert_allclose(painted(spots, diameters[1], tails=5.5), expected, atol=1e-4 * expected.max())


def test_lost_spots_are_left_out_and_huge_ones_refused():
    assert not painted([[np.nan, 5, 1, 3], [5, np.inf, 1, 3], [-1e30, 5, 1, 3], [5, 5, 1, 0]], 3).any()
    with pytest.raises(LumipivError, match="44 px"):
        painted([[5, 5, 1, 50]], 50)


def test_a_streak_has_a_spots_light_spread_along_its_path():
    film = Film(SHAPE, Camera(size_spread=0, **CLEAN), 20, frames=1, exposure=0.6)
    still = follow(Film(SHAPE, film.camera, 20, frames=1), 0)[0]
    spots = follow(film, flows.uniform(SHAPE, 20, 0))
    one = np.argmin(np.hypot(spots[0, : len(still), 0] - 40, spots[0, : len(still), 1] - 35))
    image, (rows, columns) = painted(spots[:, one], film.largest), np.indices(SHAPE)
    variances = np.diag(np.cov(columns.ravel(), rows.ravel(), aweights=image.ravel(), ddof=0))
    assert image.sum() == pytest.approx(still[one, 2] * 2 * np.pi * 0.65**2, rel=1e-3)
    assert variances == pytest.approx([12**2 / 12 + 0.65**2 + 1 / 12, 0.65**2 + 1 / 12], rel=0.01)
    assert np.sort(image.sum(0))[-8] > 0.99 * image.sum(0).max()  # and no beads


def test_particles_go_round_in_a_rotation():
    down, right = np.indices(SHAPE) - np.array([35, 45])[:, None, None]
    spots = follow(Film(SHAPE, Camera(**CLEAN), 20, frames=5), 0.3 * np.array([-down, right]))
    places = spots[..., 0] - 45 + 1j * (spots[..., 1] - 35)
    near = (abs(places[0]) < 30) & (spots[0, :, 2] > 0.05)
    assert near.sum() > 50
    assert abs(places[4, near] - places[0, near] * np.exp(1.2j)).max() < 0.03


@pytest.mark.parametrize(("flat", "half_lit"), [(False, 0.589), (True, 0.876)])
def test_the_seeding_has_its_density_profile_and_spreads(flat, half_lit):
    even, spread = (
        follow(Film((300, 300), Camera(0.2, 3, 0.2, brightness, **CLEAN), 0, flat=flat), 0)[0]
        for brightness in (0, 0.4)
    )
    within = (abs(even[:, :2] - 149.5) < 150).all(1) & (even[:, 2] > np.exp(-2))
    assert within.sum() / 300**2 == pytest.approx(0.2, rel=0.03)
    assert (even[within, 2] > 0.5).mean() == pytest.approx(half_lit, abs=0.015)
    assert np.log(spread[within, 3]).std() == pytest.approx(0.2, rel=0.03)
    assert np.log(spread[within, 2] / even[within, 2]).std() == pytest.approx(0.4, rel=0.03)


def test_particles_fade_as_they_cross_the_sheet():
    film = Film(SHAPE, Camera(brightness_spread=0, **CLEAN), 0, 3, sheet=12)
    before, after = np.sqrt(-np.log(follow(film, 0, through=3)[..., 2]) / 8)  # distances from the sheet's middle
    crossed = np.isclose(before + after, 0.25, atol=1e-3)
    assert (crossed | np.isclose(abs(after - before), 0.25, atol=1e-3)).all()


def test_a_long_sequence_keeps_its_density_and_its_particles():
    film = Film(SHAPE, Camera(density=0.5, **CLEAN), 6, 1, frames=80)
    spots = follow(film, flows.uniform(SHAPE, 5, -3), through=1)
    seen = (abs(spots[..., :2] - [44.5, 34.5]) < [45, 35]).all(-1) & (spots[..., 2] > 0.1)
    assert seen[-20:].sum() == pytest.approx(20 * seen[0].sum(), rel=0.05)
    assert abs(np.diff(spots[..., :2], axis=0)[seen[:-1]] - [5, -3]).max() < 1e-3


def test_particles_do_not_gather_where_a_3d_flow_converges():
    down, right = np.indices(SHAPE) - np.array([35, 45])[:, None, None]
    spots = follow(Film(SHAPE, Camera(density=0.5, **CLEAN), 3, 2, frames=20), -0.03 * np.array([right, down]))
    seen = (abs(spots[..., :2] - [45, 35]) < 25).all(-1) & (spots[..., 2] > 0.1)
    assert seen[-1].sum() == pytest.approx(seen[0].sum(), rel=0.1)


def test_noise_has_its_variance_and_is_independent():
    film = Film((200, 200), Camera(read_noise=0.02, shot_noise=0.05, ambient=0.2, gain=1000, bits=12), 0)
    lamp = np.zeros((2, 200, 200), np.float32)
    lamp[1, 100:], lamp[1, -1] = 1.8, 9
    frames = film.record(Workspace("cpu"), np.zeros((4, 1, 4), np.float32), lamp, keys_for(3, range(2)))
    assert frames.dtype == np.uint16
    assert (frames[..., -1, :] == 4095).all()
    for values, light in (frames[..., :100, :], 0.2), (frames[..., 100:-1, :], 2):
        assert values.mean() == pytest.approx(1000 * light, abs=0.005 * values.std() * 3)
        assert values.std() == pytest.approx(1000 * np.sqrt(0.02**2 + 0.05**2 * light), rel=0.01)
        assert abs(stats.kurtosis(values, axis=None)) < 0.06
        for axis in range(4):
            assert abs(np.corrcoef(values.ravel(), np.roll(values, 1, axis).ravel())[0, 1]) < 0.02


def test_matching_gives_the_histogram_and_keeps_the_order():
    rng = np.random.default_rng(0)
    image, wanted = rng.random(SHAPE), np.sort(rng.gamma(2, 15, 9000).astype(np.uint8))
    counted = np.indices(SHAPE)[1] > 20
    image[~counted] = 0
    matched = histogram.match(image, counted, wanted)
    expected = wanted.mean(), wanted.var(), stats.skew(wanted), stats.kurtosis(wanted)
    assert histogram.moments(wanted) == pytest.approx(expected)
    assert histogram.moments(matched[counted]) == pytest.approx(expected, rel=0.05)
    assert (np.diff(matched.ravel()[np.argsort(image, axis=None)].astype(int)) >= 0).all()


def test_a_body_outside_the_view_casts_its_shadow_into_it():
    square = np.array([[-30.0, -30], [-20, -30], [-20, -20], [-30, -20]])
    rows, columns = np.indices(SHAPE)
    shadow = Beam(SHAPE, 3 * np.pi / 4).beyond([square]) > 0
    assert shadow[abs(rows - columns) < 10].all()
    assert not shadow[abs(rows - columns) > 10].any()


def test_a_vortex_ring_has_no_divergence_and_its_speed_on_the_axis():
    places, step = np.random.default_rng(0).uniform(-2, 2, (3, 200)), 1e-5 * np.eye(3)[..., None]
    slopes = [
        flows.vortex_ring(*places + step[k], 1, 0.3)[k] - flows.vortex_ring(*places - step[k], 1, 0.3)[k]
        for k in range(3)
    ]
    assert abs(sum(slopes)).max() < 1e-5 * np.abs(slopes).max()
    assert flows.vortex_ring(*np.zeros((3, 1)), 1, 0.3)[:, 0] == pytest.approx([0.5 / 1.09**1.5, 0, 0], abs=1e-6)
