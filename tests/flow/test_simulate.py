import json
import tomllib
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import lumipiv
from lumipiv import LumipivError, simulation_run
from lumipiv.flow.case import Case
from lumipiv.flow.forces import summarise
from lumipiv.flow.plan import plan_for

EXAMPLES = Path(__file__).parents[2] / "examples"
SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
WINDOW = -1.5, 5.5, -3, 3


def square(reynolds, **body):
    rig = tomllib.loads((EXAMPLES / "square-300.toml").read_text())
    rig["stream"]["reynolds"] = reynolds
    rig["body"][0] |= body
    return rig


def test_a_circles_wake_has_the_published_forces(command):
    summary = json.loads(command("simulate", EXAMPLES / "circle-100.toml", "--snapshots", 200, "--json").out)
    assert 0.162 <= summary["strouhal"] <= 0.171
    assert 1.30 <= summary["drag"] <= 1.39
    assert 0.215 <= summary["lift_rms"] <= 0.237
    flow = xr.load_dataset("circle-100.nc")
    assert (flow.drag, flow.u.dims, flow.t[0], flow.t[-1]) == (summary["drag"], ("t", "z", "y", "x"), 50.25, 100)
    mean = flow.u.mean(["t", "z"])
    assert mean.interp(x=0.9, y=0) < -0.05 < 1.1 < mean.interp(x=0, y=0.9)
    np.testing.assert_allclose(mean, mean[::-1].values, atol=0.03)
    assert "already exists" in command("simulate", EXAMPLES / "circle-100.toml").err


def test_a_squares_wake_has_the_published_forces():
    flow = lumipiv.simulate(square(100), snapshots=200)
    assert 0.143 <= flow.strouhal <= 0.151
    assert 1.44 <= flow.drag <= 1.53
    assert 0.15 <= flow.lift_rms <= 0.20
    assert flow.u.shape == (200, 1, 120, 140)


def test_a_run_that_is_cut_short_carries_on_to_the_same_file(tmp_path, monkeypatch):
    def interrupt(done, total):
        if done == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(simulation_run, "LEG_SECONDS", 0)
    rig, options = square(100), {"settle": "1,5", "snapshots": 8}
    with pytest.raises(KeyboardInterrupt):
        lumipiv.simulate(rig, output=tmp_path / "flow.nc", progress=interrupt, **options)
    with pytest.raises(LumipivError, match="differs in: rig"):
        lumipiv.simulate(square(90), output=tmp_path / "flow.nc", **options)
    seen = []
    resumed = lumipiv.simulate(rig, output=tmp_path / "flow.nc", progress=lambda *at: seen.append(at), **options)
    assert (seen, [path.name for path in tmp_path.iterdir()]) == ([(4, 4)], ["flow.nc"])
    xr.testing.assert_identical(resumed, lumipiv.simulate(rig, **options))


def test_a_3d_flow_has_three_components_that_vary_along_the_span():
    flow = lumipiv.simulate(EXAMPLES / "staggered-300.toml", settle=0, snapshots=1, planes=4)
    assert (flow.sizes["z"], bool(np.isnan(flow.strouhal))) == (4, True)
    assert abs(flow.w).max() > 0.01 < flow.v.std("z").max()


def test_what_cannot_be_resolved_is_refused_with_what_would():
    case = Case((SQUARE,), 100_000, WINDOW)
    with pytest.raises(LumipivError, match=r"would fit with a Reynolds number of up to (\d+)") as refusal:
        plan_for(case, None, None, "cpu")
    assert plan_for(Case((SQUARE,), int(str(refusal.value).split()[-1]), WINDOW), None, None, "cpu").dimensions == 3
    with pytest.raises(LumipivError, match=r"20 cells a D cannot resolve Re 1200\. 40 would"):
        plan_for(Case((SQUARE,), 1200, WINDOW), 20, None, "cpu")
    with pytest.raises(LumipivError, match="a smaller view"):
        plan_for(Case((SQUARE,), 100, (-1e4, 1e4, -1e4, 1e4)), None, None, "cpu")
    assert plan_for(Case((SQUARE, SQUARE / 10 + 2), 100, WINDOW), None, None, "cpu").resolution == 60


@pytest.mark.parametrize("unit", [0.25, 2])
def test_the_grid_follows_the_bodies_and_not_the_unit_of_length(unit):
    halves = [(SQUARE * [1, 0.5] + [0, side / 4]) / unit for side in (-1, 1)]
    usual = plan_for(Case((SQUARE,), 300, WINDOW), None, None, "cpu").mesh
    other = plan_for(Case(tuple(halves), 300 * unit, tuple(np.divide(WINDOW, unit))), None, None, "cpu").mesh
    assert other.span * unit == usual.span and other.planes >= usual.planes
    assert np.diff(other.y).min() * unit == pytest.approx(np.diff(usual.y).min(), rel=0.2)


def test_a_sweep_that_was_cut_short_passes_over_what_it_finished(command, tmp_path):
    for name, reynolds in ("a", 60), ("b", 70), ("c", 90_000):
        (tmp_path / f"{name}.toml").write_text(
            (EXAMPLES / "circle-100.toml").read_text().replace("= 100", f"= {reynolds}")
        )
    short = "--settle", 0, "--snapshots", 1
    assert "c.toml: " in command("simulate", "a.toml", "c.toml", *short).err
    assert "too short a time" in command("simulate", "a.toml", *short).out
    (run,) = json.loads(command("simulate", "a.toml", "b.toml", *short, "--json").out)["runs"]
    assert (run["reynolds"], run["drag"]) == (70, None)
    assert "already exists" in command("simulate", "a.toml", "b.toml", "--snapshots", 2).err


def test_forces_are_summed_up_without_bias_from_uneven_steps_or_a_broken_period():
    times = np.cumsum(np.random.default_rng(0).uniform(0.02, 0.06, 1100))
    phase = 2 * np.pi * 0.16 * times
    found = summarise(np.column_stack([times, 1.4 + 0.1 * np.sin(2 * phase), 0.5 + 0.3 * np.sin(phase)]))
    assert found == pytest.approx({"drag": 1.4, "lift_rms": 0.3 / np.sqrt(2), "strouhal": 0.16}, rel=3e-3)
    assert np.isnan(summarise(np.column_stack([times, times * 0 + 2, times * 0]))["strouhal"])
