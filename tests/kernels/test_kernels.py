import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from lumipiv.errors import LumipivError
from lumipiv.kernels import devices
from lumipiv.kernels.filters import blur, totals
from lumipiv.kernels.kernel import kernel
from lumipiv.kernels.source import fingerprint, rebound
from lumipiv.kernels.team import ZERO, inline, lanes, rough_exp2, rough_log2
from lumipiv.kernels.workspace import Workspace, borrow

GAIN = np.float32(2)


@inline
def amplified(value):
    return GAIN * value


def amplify_and_sum(n, row, left, width, scratch, values):
    total = ZERO
    for i in lanes(width):
        values[n, row, left + i] = amplified(values[n, row, left + i])
        total += values[n, row, left + i]
    return total


AMPLIFY = kernel(tile=32)(amplify_and_sum)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 3), st.integers(1, 90), st.integers(1, 700))
def test_every_element_is_visited_once_and_summed(planes, rows, columns):
    values, sums = np.ones((planes, rows, columns), np.float32), totals(Workspace("cpu"), "sums", planes, 2)
    AMPLIFY.sum(sums, 1, values.shape, values)
    assert (values == 2).all()
    assert (sums == [0, 2 * rows * columns]).all()


def test_a_constant_that_a_helper_reads_is_never_stale_in_the_cache():
    changed = rebound(amplify_and_sum, amplified=inline(rebound(amplified, GAIN=np.float32(3))))
    assert fingerprint(changed) != fingerprint(amplify_and_sum) == fingerprint(rebound(amplify_and_sum))
    values = np.ones((1, 2, 3), np.float32)
    AMPLIFY(values.shape, values)
    kernel(tile=32)(changed)(values.shape, values)
    assert (values == 6).all()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 40), st.integers(1, 600), st.sampled_from([1, 2, 3, 8]))
def test_blur_is_a_binomial_filter_that_repeats_the_edges(rows, columns, gap):
    planes = np.random.default_rng(0).random((2, 2, rows, columns), np.float32)
    taps = np.zeros(4 * gap + 1)
    taps[::gap] = np.array([1, 4, 6, 4, 1]) / 16
    expected = ndimage.convolve1d(ndimage.convolve1d(planes, taps, 2, mode="nearest"), taps, 3, mode="nearest")
    np.testing.assert_allclose(blur(planes, np.empty_like(planes), gap), expected, atol=1e-6)


@pytest.mark.parametrize("value", [1e-7, 0.3, 1, 6, 4096])
def test_the_rough_logarithm_is_close_and_can_be_undone(value):
    assert 0 <= np.log2(value) - rough_log2(value) + 1e-5 < 0.09
    assert rough_exp2(rough_log2(value)) == pytest.approx(value, rel=1e-4)


def test_a_workspace_is_reused_only_by_the_same_job_and_by_one_at_a_time():
    with borrow("cpu", "a") as first:
        pass
    with borrow("cpu", "a") as again, borrow("cpu", "a") as meanwhile:
        assert again is first is not meanwhile
    with borrow("cpu", "b") as other:
        assert other is not first


@pytest.mark.parametrize(
    ("gpus", "name", "chosen"),
    [(0, None, "cpu"), (2, None, "cuda:0"), (2, "auto", "cuda:0"), (2, " CPU", "cpu"), (2, "cuda:1", "cuda:1")],
)
def test_a_gpu_is_the_default_where_there_is_one(monkeypatch, gpus, name, chosen):
    monkeypatch.setattr(devices, "gpu_count", lambda: gpus)
    monkeypatch.setattr(devices, "find_spec", lambda name: True)
    assert devices.choose_device(name) == chosen


@pytest.mark.parametrize(
    ("extra", "name", "cause"), [(True, "tpu", "must be"), (True, "cuda:1", "reports 1"), (None, "cuda", "cuda extra")]
)
def test_a_device_that_is_not_there_is_refused(monkeypatch, extra, name, cause):
    monkeypatch.setattr(devices, "gpu_count", lambda: 1)
    monkeypatch.setattr(devices, "find_spec", lambda name: extra)
    with pytest.raises(LumipivError, match=cause):
        devices.choose_device(name)
