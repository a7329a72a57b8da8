import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from fields import DENSE, EVERY_ESTIMATOR, SHAPE, Measured, turbulence
from hypothesis import given, settings
from hypothesis import strategies as st

from lumipiv.imaging import flows
from lumipiv.imaging.camera import Camera, photograph
from lumipiv.planar.estimator import estimate
from lumipiv.planar.field import Settings

PAIRS = np.array([photograph(turbulence(seed=seed), seed=seed) for seed in range(3)])


def assert_same(one, other, pair=slice(None), within=0.0):
    for name, values in vars(one).items():
        np.testing.assert_allclose(values[pair], getattr(other, name), rtol=within, atol=within, err_msg=name)


@pytest.mark.parametrize("estimator", EVERY_ESTIMATOR.values(), ids=EVERY_ESTIMATOR)
def test_a_pair_gives_the_same_field_alone_as_in_a_batch(estimator):
    together = estimate(PAIRS, estimator)
    for index in range(len(PAIRS)):
        alone = np.s_[index : index + 1]
        assert_same(together, estimate(PAIRS[alone], estimator), alone, 0 if estimator.method == "dense" else 1e-4)


def test_nothing_is_left_over_from_the_pair_before():
    first = estimate(PAIRS[:1], DENSE)
    wild = np.full_like(PAIRS[:1], np.nan, np.float32)
    wild[..., :99] = np.random.default_rng(0).standard_cauchy((1, 2, SHAPE[0], 99))
    estimate(wild, Settings(preset="fast"), mask=np.eye(*SHAPE, dtype=bool)[None, None])
    assert_same(first, estimate(PAIRS[:1], DENSE))


def test_the_number_of_threads_changes_nothing():
    many = estimate(PAIRS[:1], DENSE)
    threads = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        assert_same(many, estimate(PAIRS[:1], DENSE))
    finally:
        numba.set_num_threads(threads)


def measure_one(index):
    return estimate(PAIRS[index % 3][None], DENSE)


def test_threads_may_measure_at_once():
    with ThreadPoolExecutor(4) as pool:
        for index, fields in enumerate(list(pool.map(measure_one, range(9)))):
            assert_same(fields, measure_one(index))


def test_a_forked_process_may_measure():
    expected = measure_one(0)
    if numba.threading_layer() != "tbb":
        pytest.skip("only TBB's threads survive a fork")
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(measure_one(0)))
    child.start()
    assert_same(results.get(timeout=120), expected)
    child.join()


@pytest.mark.parametrize(("gain", "offset"), [(1e-6, 0), (1e9, 0), (1, 30_000), (1 / 255, -0.5)])
def test_the_scale_of_the_grey_values_does_not_matter(gain, offset):
    changed = estimate(PAIRS[:1].astype(np.float32) * np.float32(gain) + np.float32(offset), DENSE)
    assert np.nanmean(abs(changed.displacement - measure_one(0).displacement)) < 0.005
    assert (changed.status != measure_one(0).status).mean() < 0.005


def test_a_dimmer_second_pulse_does_not_matter():
    frames = PAIRS[0] * np.array([1, 0.3], np.float32)[:, None, None]
    assert Measured(frames, turbulence()).error < 1.05 * Measured(PAIRS[0], turbulence()).error


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(32, 150), st.integers(32, 1200), st.booleans(), st.sampled_from(list(EVERY_ESTIMATOR.values())))
def test_any_size_is_measured(short, long, upright, estimator):
    shape = (long, short) if upright else (short, long)
    truth = flows.uniform(shape, 1.5, -2.25)
    result = Measured(photograph(truth, Camera(density=0.06)), truth, estimator)
    assert result.status.shape == tuple(len(estimator.centres(size)) for size in shape)
    assert result.measured.mean() > 0.6
    assert np.nanmedian(result.errors) < (0.2 if estimator.preset == "fast" else 0.08)
