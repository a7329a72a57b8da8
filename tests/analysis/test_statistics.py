import json
import tracemalloc

import numpy as np
import pytest
import xarray as xr
from scipy import signal

import lumipiv
from lumipiv import LumipivError
from lumipiv.planar.field import Status

X, Y = np.arange(24) * 2 * np.pi / 24, np.linspace(-1, 1, 9)
GAP = np.s_[:, 2:5, 4:9]


def result_of(u, v, noise=0.0):
    """As `measure` lays one out. What is NaN has failed."""
    u, v = (np.array(one, np.float32) for one in np.broadcast_arrays(u, v))
    status = np.where(np.isnan(u), Status.FAILED, Status.MEASURED).astype(np.uint8)
    values = {"u": u, "v": v, "u_noise": 0 * u + noise, "v_noise": 0 * u + noise}
    variables = {name: (("t", "y", "x"), one, {"units": "m/s"}) for name, one in values.items()}
    x, y = (X, Y) if u.shape[1:] == (9, 24) else map(np.arange, u.shape[:0:-1])
    return xr.Dataset(variables | {"status": (("t", "y", "x"), status)}, {"t": np.arange(len(u)), "y": y, "x": x})


def wave(count=80, stream=3.0):
    """Two travelling waves on a shear, over whole periods. uu is 2.125, vv is 0.5 and uv is 0.5."""
    phase = X - 2 * np.pi * np.arange(count)[:, None, None] / 16
    return result_of(stream + Y[:, None] + 2 * np.cos(phase) + 0.5 * np.cos(3 * phase), np.cos(phase + np.pi / 3))


def with_inferred(result, where):
    result.status.values[where] = Status.INFERRED
    result.u_noise.values[where] = result.v_noise.values[where] = np.nan
    return result


@pytest.mark.parametrize("stream", [3, 1e4])
def test_the_mean_and_stresses_of_a_wave_are_exact_around_gaps(stream):
    result = wave(stream=stream)
    result.u[:32, 2:5] = result.u[:, 0, 0] = np.nan
    result.status[:16, 7] = Status.FAILED  # whatever numbers it holds
    found = lumipiv.statistics(result)
    assert found["count"][:, 1].values.tolist() == [80, 80, 48, 48, 48, 80, 80, 64, 80]
    assert found["count"][0, 0] == 0 and all(np.isnan(found[name][0, 0]) for name in found if name != "count")
    found = found.isel(x=slice(1, None))
    np.testing.assert_allclose(found.u - stream - found.y, 0, atol=1e-3)
    for name, exact in ("uu", 2.125), ("vv", 0.5), ("uv", 0.5):
        np.testing.assert_allclose(found[name] * (1 - 1 / found["count"]), exact, rtol=5e-4)
    assert found.uv.units == "(m/s)^2" and "comment" not in found.attrs


def test_the_stated_noise_is_taken_out():
    result, rng = wave(800), np.random.default_rng(0)
    for name in "uv":
        result[f"{name}_noise"].values[:] = noise = rng.uniform(0.2, 0.8, result.u.shape)
        result[name].values[:] += rng.normal(0, noise)
    found = lumipiv.statistics(result).mean()
    assert [found.uu, found.vv] == pytest.approx([2.125 + 0.28, 0.5 + 0.28], rel=0.01)
    assert [found.uu_denoised, found.vv_denoised, found.uv] == pytest.approx([2.125, 0.5, 0.5], rel=0.01)


@pytest.mark.parametrize("memory", [0, 0.8])
def test_standard_errors_match_the_scatter_even_if_neighbouring_fields_are_alike(memory):
    rng = np.random.default_rng(1)
    u, other = signal.lfilter([1], [1, -memory], rng.normal(size=(2, 1000, 20, 30)), axis=1)
    found = lumipiv.statistics(result_of(np.where(rng.random(u.shape) < 0.3, np.nan, 5 + u), u + other))
    for name in "u", "v", "uu", "vv", "uv":
        assert np.sqrt(np.square(found[f"{name}_error"].values).mean()) == pytest.approx(
            found[name].values.std(), rel=0.12
        )
    assert lumipiv.statistics(wave(4)).u_error.isnull().all()


def test_a_long_file_takes_no_more_memory_than_a_short_one(tmp_path, monkeypatch):
    monkeypatch.setattr("lumipiv.analysis.ensemble.CHUNK_VECTORS", 2**13)
    peaks = []
    for count in 40, 200:
        result = result_of(*np.random.default_rng(0).normal(size=(2, count, 64, 64)))
        lumipiv.save(result, tmp_path / f"{count}.nc")
        tracemalloc.start()
        found = lumipiv.statistics(tmp_path / f"{count}.nc")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
    np.testing.assert_allclose(found.uv, xr.cov(result.u, result.v, "t"), atol=1e-5)


def test_inferred_vectors_go_in_only_when_asked_and_then_everything_says_so(tmp_path):
    result = with_inferred(with_inferred(wave(), GAP), np.s_[:16, 7])
    plain, asked = lumipiv.statistics(result), lumipiv.statistics(result, inferred=True)
    assert plain.u[GAP[1:]].isnull().all() and plain.inferred_left_out == 80 * 15 + 16 * 24
    assert plain.inferred_overall == 0 and "comment" not in plain.attrs
    np.testing.assert_allclose(asked.inferred_share[:, 5], [0, 0, 1, 1, 1, 0, 0, 0.2, 0])
    assert np.isfinite(asked.uu).all() and (asked.uu_denoised.isnull() == (asked.inferred_share == 1)).all()
    modes = lumipiv.pod(result, inferred=True)
    line = lumipiv.profile(asked, (X[5], -1), (X[5], 1))
    np.testing.assert_allclose(line.inferred_share, asked.inferred_share[:, 5])
    for found in asked, modes, lumipiv.pdf(result, inferred=True):
        assert found.inferred_overall == pytest.approx(plain.inferred_left_out / result.u.size) and found.comment
    for drawn, show in (asked, "uv,uncertainty"), (modes.sel(mode=1), "vorticity"), (result, "speed,status"):
        figure = lumipiv.plot(drawn, show, output=tmp_path / "marked.png", overwrite=True)
        for axes in figure.axes:
            assert axes.get_title().startswith("hatched: inferred by a model")
            (hatched,) = (one.get_paths()[0] for one in axes.collections if getattr(one, "hatches", 0) == ["//"])
            assert hatched.contains_point((X[6], Y[3])) and not hatched.contains_point((X[15], Y[3]))


@pytest.mark.parametrize(
    "work",
    [lumipiv.statistics, lumipiv.pod, lumipiv.pdf, lambda one, **asked: lumipiv.profile(one, (0, 0), (1, 0), **asked)],
)
def test_a_result_with_nothing_measured_is_refused_unless_asked(work):
    result = with_inferred(wave(), ...)
    with pytest.raises(LumipivError, match=r"no vector here was measured.*inferred=True"):
        work(result)
    assert work(result, inferred=True).inferred_overall == 1
    with pytest.raises(LumipivError, match="every one is masked, hidden or failed"):
        work(result.assign(u=result.u * np.nan), inferred=True)


def test_the_command_says_what_was_inferred_and_so_does_its_plot(command, tmp_path):
    lumipiv.save(with_inferred(wave(), GAP), tmp_path / "run.nc")
    lumipiv.save(with_inferred(wave(), ...), tmp_path / "single.nc")
    assert "1,200 inferred vectors were left out" in command("stats", "run.nc").out
    assert "already exists" in command("stats", "run.nc").err
    assert "one of the inputs" in command("stats", "run.nc", "-o", "run.nc", "--overwrite").err
    assert "6.9% of the vectors were inferred" in command("stats", "run.nc", "--inferred", "--overwrite").out
    assert "--inferred" in command("stats", "single.nc").err and not (tmp_path / "single-stats.nc").exists()
    summary = json.loads(command("stats", "single.nc", "--inferred", "--json").out)
    assert summary["inferred_overall"] == 1 and summary["mean_u"] == pytest.approx(3)
    for name in "single.nc", "single-stats.nc":
        figure = lumipiv.plot(tmp_path / name, output=tmp_path / f"{name}.png")
        assert figure.axes[0].get_title() == "every vector is inferred by a model"
    assert "It can show speed" in command("plot", "run.nc", "--show", "uv").err


def test_truths_and_simulations_are_taken_and_planes_are_pooled():
    truth = lumipiv.synthesize("uniform", count=6, columns=32)
    np.testing.assert_allclose(lumipiv.statistics(truth).vv, truth.v.var("t", ddof=1), rtol=1e-5)
    flat = wave()[["u", "v"]]
    copies = flat.expand_dims(z=3, axis=1)
    one, pooled = lumipiv.statistics(flat), lumipiv.statistics(copies)
    assert (pooled["count"] == 240).all() and "uu_denoised" not in pooled
    np.testing.assert_allclose(pooled.u_error, one.u_error, rtol=1e-5)  # copies tell nothing new
    assert lumipiv.pod(copies).coefficient.dims == ("mode", "t", "z")


def test_a_profile_is_exact_in_a_linear_field_and_stops_at_a_gap():
    result = result_of(np.arange(1, 4)[:, None, None] * (2 * X + 3 * Y[:, None]), 0)
    line = lumipiv.profile(result, (0.3, -0.9), (4.3, 0.7), points=7)
    np.testing.assert_allclose(line.u, (line.t + 1) * (2 * line.x + 3 * line.y), atol=1e-5)
    assert line.distance[-1] == pytest.approx(np.hypot(4, 1.6)) and line.u.units == "m/s"
    result.u[GAP] = np.nan
    beside, across = (lumipiv.profile(result.isel(t=0), (0, y), (X[-1], y)) for y in (Y[1], Y[1] + 0.01))
    assert beside.u.notnull().all() and np.flatnonzero(across.u.isnull()).tolist() == [4, 5, 6, 7, 8]


def test_the_pdf_of_a_sine_is_the_arcsine_law():
    u = np.cos(np.random.default_rng(0).uniform(0, 2 * np.pi, (2000, 9, 24)))
    u[GAP] = np.nan
    whole, middle = lumipiv.pdf(result_of(u, 0)), lumipiv.pdf(result_of(u, 0), bins=10, limits=(-0.5, 0.5))
    np.testing.assert_allclose(middle.density, 1 / (np.pi * np.sqrt(1 - middle.u**2)), rtol=0.03)
    assert whole["count"].sum() == np.isfinite(u).sum() and whole.density.sum() * 0.02 == pytest.approx(1, rel=1e-3)
    assert lumipiv.pdf(result_of(0 * u + 3, 4), "speed", bins=3).density.idxmax() == 5


@pytest.mark.parametrize("gaps", ["none", "scattered", "patches"])
def test_pod_finds_two_travelling_waves_through_gaps(gaps):
    whole, result, rng = wave(), wave(), np.random.default_rng(0)
    result.u[GAP] = result.u[:16] = np.nan
    if gaps == "scattered":
        result.u.values[rng.random(result.u.shape) < 0.25] = np.nan
    if gaps == "patches":
        result.u[20:40, :, 12:18] = result.u[50:55, 5:] = np.nan
    found = lumipiv.pod(result, modes=5)
    pairs = found.energy.values[:4].reshape(2, 2).sum(1)
    np.testing.assert_allclose(pairs, np.array([2.5, 0.125]) / 2.625, atol=1e-3)
    assert found.fields_left_out == 16 and (found.gaps_filled > 0.05) == (gaps != "none")
    rebuilt = (found.u_mean + (found.u * found.coefficient).sum("mode", skipna=False)).transpose(*whole.u.dims)
    assert rebuilt.isnull().sum() == 16 * 216 + 64 * 15 and abs(rebuilt - whole.u).max() < 0.03
    np.testing.assert_allclose(found.coefficient[:4].std("t"), 1, rtol=1e-3)


def test_pod_of_vorticity_has_its_size_sign_and_unit(tmp_path):
    turning = np.sin(np.arange(32) * np.pi / 8)[:, None, None] * 2**0.5 + 4
    result = result_of(-turning * Y[:, None], turning * X)
    result.u[GAP] = np.nan
    found = lumipiv.pod(result, "vorticity", modes=1)
    np.testing.assert_allclose(
        [found.vorticity.min(), found.vorticity.max(), found.vorticity_mean.mean()], [2, 2, 8], 1e-4
    )
    np.testing.assert_allclose(found.coefficient[0], turning.ravel() - 4, atol=1e-4)
    figure = lumipiv.plot(found.sel(mode=1), "all", output=tmp_path / "mode.png")
    assert "mode 1 with 100.0%" in figure.get_suptitle() and found.vorticity.units == "1/s"


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (lambda one: lumipiv.statistics(one.isel(t=0)), "at least two fields"),
        (lambda one: lumipiv.statistics(one.u), "not a DataArray"),
        (lambda one: lumipiv.statistics(one.drop_vars("v")), "not a planar result"),
        (lambda one: lumipiv.statistics(one.sel(y=slice(1, -1))), "selection is empty"),
        (lambda one: lumipiv.statistics(one, inferred="no"), "True or False"),
        (lambda one: lumipiv.profile(one, (0, 0), (7, 0)), "x runs from 0 to 6.02"),
        (lambda one: lumipiv.profile(one, "0,0", (1, 0)), "start is two numbers"),
        (lambda one: lumipiv.profile(with_inferred(one, GAP), (X[5], Y[3]), (X[7], Y[3])), "wholly in a gap"),
        (lambda one: lumipiv.pdf(one, "sped"), "Did you mean 'speed'"),
        (lambda one: lumipiv.pdf(one, limits=(1, 0)), "the least comes first"),
        (lambda one: lumipiv.pod(one, modes=80), "at most 79"),
        (lambda one: lumipiv.pod(one.isel(t=[0, 0, 0]), modes=1), "all the same"),
        (lambda one: lumipiv.pod(one.isel(x=[0, 1, 3])), "evenly spaced"),
        (lambda one: lumipiv.pod(one.isel(t=np.zeros(5001, int))), "at most 5,000 fields"),
        (lambda one: lumipiv.pod(one.where(one.t % 24 == one.x.argsort())), "too many gaps"),
        (lambda one: lumipiv.plot(lumipiv.pod(one)), "one mode"),
    ],
)
def test_refusals_name_the_cause(work, cause):
    with pytest.raises(LumipivError, match=cause):
        work(wave())
