import numpy as np
import pytest

from lumipiv.imaging import flows
from lumipiv.imaging.camera import Camera, photograph, render

SHAPE = 64, 80


def test_a_spot_has_its_light_centre_and_width():
    image = render(SHAPE, np.array([[30.3], [20.8]]), np.array([2.0]), np.array([4.0]))
    rows, columns = np.indices(SHAPE)
    assert image.sum() == pytest.approx(2 * 2 * np.pi, rel=1e-4)
    assert [np.average(axis, weights=image) for axis in (columns, rows)] == pytest.approx([30.3, 20.8], abs=1e-4)
    assert np.average((columns - 30.3) ** 2, weights=image) == pytest.approx(1 + 1 / 12, rel=1e-3)


def test_spots_out_of_view_leave_no_light():
    assert not render(SHAPE, np.array([[-50.0, 10, 200], [10, 500, -7]]), np.ones(3), np.full(3, 3.0)).any()


def test_frames_move_by_the_displacement():
    frames = photograph(flows.uniform(SHAPE, 3, -2), Camera(crossing=0, read_noise=0, shot_noise=0), frames=3)
    np.testing.assert_allclose(frames[2, :-4, 6:], frames[0, 4:, :-6], atol=1)
    assert frames.max() > 100


def test_a_vortex_turns_anticlockwise_on_the_image():
    flow = flows.vortex(SHAPE, 40, 32, 30, 0.1)
    assert flow[:, 32, 41] == pytest.approx([0, -0.1], abs=1e-3)


@pytest.mark.parametrize("divergent", [0, 0.3])
def test_eddies_have_the_share_of_divergence_asked_for(divergent):
    right, down = flows.eddies((256, 256), np.random.default_rng(0), 2, 30, 40, divergent)
    divergence, curl = (
        np.gradient(right, axis=1) + np.gradient(down, axis=0),
        np.gradient(down, axis=1) - np.gradient(right, axis=0),
    )
    assert divergence.var() / (divergence.var() + curl.var()) == pytest.approx(divergent, abs=0.05)
