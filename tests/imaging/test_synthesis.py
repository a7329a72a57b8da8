import json
import os
import subprocess
import sys

import numpy as np
import pytest
import tifffile
import xarray as xr

import lumipiv
from lumipiv import LumipivError, synthesis
from lumipiv.imaging.chance import keys_for
from lumipiv.kernels.workspace import Workspace
from lumipiv.options import check_as
from lumipiv.rig import read_rig
from lumipiv.synthesis import Studio
from lumipiv.synthesis_options import EXACT_FLOWS, SynthesisOptions

BODY = {"shape": "square", "column": 63.5, "row": 95.5, "side": "32 px"}
SHADOW = {"shape": "polygon", "column": [95.5, 135.5, 135.5, 95.5], "row": [15.5, 15.5, 55.5, 55.5]}


def rig(direction="right", **tables):
    stream = {"direction": direction, "speed": "4 px/frame", "reynolds": 100}
    return {"camera": {"columns": 224, "rows": 192}, "stream": stream, "body": [BODY]} | tables


def studio(flow, *, rig=None, like=None, **options):
    return Studio(flow, check_as(SynthesisOptions, options), rig=rig, like=like)


def simulation(**tables):
    """As `simulate` lays one out, with u = 1 + t / 10 + y / 20, v = x / 20 and w = z / 10."""
    axes = {"t": np.arange(5) / 4, "z": [0.0, 1], "y": np.linspace(-8, 8, 33), "x": np.linspace(-8, 8, 41)}
    t, z, y, x = np.meshgrid(*axes.values(), indexing="ij")
    parts = {"u": 1 + t / 10 + y / 20, "v": x / 20, "w": z / 10}
    attrs = {"rig": json.dumps(rig(**tables)), "reynolds": 100}
    return xr.Dataset({name: (tuple(axes), values) for name, values in parts.items()}, axes, attrs)


def error(result, truth):
    result, truth = xr.align(result, truth, join="exact")
    assert result.u.dims == truth.u.dims
    assert float(result.u.notnull().mean()) > 0.7
    return float(np.hypot(result.u - truth.u, result.v - truth.v).mean())


@pytest.mark.parametrize("flow", EXACT_FLOWS)
def test_measure_recovers_an_exact_flow(flow):
    truth = lumipiv.synthesize(flow, columns=254, rows=203, step=7)
    assert error(lumipiv.measure(truth.frames.values), truth) < 0.06
    assert float(np.hypot(truth.u, truth.v).max()) == pytest.approx(7, rel=0.1)


@pytest.mark.parametrize(("direction", "turn"), [("right", 1), ("up", 1j), ("210 deg", np.exp(7j * np.pi / 6))])
def test_a_simulation_is_seen_through_its_rig(direction, turn):
    flow = simulation(direction=direction)
    truth = lumipiv.synthesize(flow, start=7, shadow="none")
    assert (truth.snapshot, truth.plane) == (2, 1)
    pixels = read_rig(rig(direction)).pixels
    place = (truth.x.values - 63.5 + 1j * (truth.y.values[:, None] - 95.5)) / turn / pixels
    fluid = truth.u.notnull().values
    assert (~fluid).sum() == 64
    expected = 4 * turn * (1.05 + place.imag / 20 + 1j * place.real / 20)
    np.testing.assert_allclose((truth.u + 1j * truth.v).values[fluid], expected[fluid], atol=1e-4)
    np.testing.assert_allclose(truth.w.values[fluid], 0.4, atol=1e-5)
    assert error(lumipiv.measure(truth.frames.values), truth) < 0.06


def test_a_sequence_moves_on_through_the_snapshots():
    truth = lumipiv.synthesize(simulation(), frames=5, first=1)
    np.testing.assert_allclose(truth.u.diff("t")[:, 0], 4 * (4 / 32) / 10, atol=1e-4)
    assert error(lumipiv.measure(truth.frames.values), truth) < 0.06
    drawn = studio(simulation(), first=1, last=3, shuffle=True, columns=56).samples(0, 40)
    assert set(zip(drawn["snapshot"], drawn["plane"], strict=True)) == {(t, z) for t in (1, 2, 3) for z in (0, 1)}


def test_a_measured_field_is_filmed_again_in_its_own_units():
    units = {"dt": "200us", "scale": "20px/mm"}
    frames = lumipiv.synthesize("vortices", columns=202, rows=150).frames.values
    result = lumipiv.measure(frames, mask=np.indices((150, 202)).max(0) < 30, **units)
    truth = lumipiv.synthesize(result, seed=1, **units)
    assert truth.frames.shape == frames.shape
    assert error(result, truth) < 1e-5
    assert truth.u.where(result.u.isnull()).count() == 0
    assert error(lumipiv.measure(truth.frames.values, **units), truth) < 0.04 * 0.25


def test_a_users_field_may_lie_any_way_round():
    x, y = np.arange(20) + 0.5, np.arange(10)[::-1] + 0.5
    u = xr.DataArray(np.tile(y / 10, (20, 1)), {"x": x, "y": y}, attrs={"units": "m s-1"})
    field = xr.Dataset({"u": u, "v": xr.full_like(u, -0.2)})
    field.x.attrs["units"] = "mm"
    truth = lumipiv.synthesize(field, dt="500us", scale="8px/mm")
    assert truth.frames.shape == (2, 80, 160)
    np.testing.assert_allclose(truth.u[1:-1, 0], (truth.y[1:-1] + 0.5 / 8000) * 100, atol=1e-5)
    np.testing.assert_allclose(truth.v, -0.2, atol=1e-5)
    unitless = lumipiv.synthesize(field, step=3)
    assert float(np.hypot(unitless.u, unitless.v).max()) == pytest.approx(3, rel=1e-4)


def test_the_papers_recipe_is_equations_3_and_4_summed_and_lacked():
    full, lacked = (studio(simulation(shadow=[SHADOW]), recipe="paper", shadow=way) for way in ("none", "rig"))
    field = np.array([full.scene.field(5, None)[0]])
    spots = full.film.follow(Workspace("cpu"), field, full.scene.placing, keys_for(0, range(5, 6)))[0].astype(float)
    x, y, share = spots[:, :3].T
    expected = (0.06 * share * np.exp(-((np.arange(120)[:, None] - y) ** 2) / 1.5**2)) @ np.exp(
        -((np.arange(140) - x[:, None]) ** 2) / 1.5**2
    )
    image, sample = full.samples(5, 1)["frames"][0, 0], lacked.samples(5, 1)
    np.testing.assert_allclose(image, expected * ~full.mask, atol=1e-5)
    # By equation 4 with σ = 2 px, these are distances from the sheet's middle, and w is 0.1 px a frame.
    before, after = 2 * np.sqrt(-np.log(share.reshape(2, -1)))
    np.testing.assert_allclose(abs(after - before)[before > 0.2], 0.1, atol=1e-3)
    assert image[~full.mask].mean() == pytest.approx(2 * 0.41 * 0.06 * np.pi * 1.5**2 * (np.pi / 8) ** 0.5, rel=0.03)
    assert lacked.shadow.sum() == 25 * 25
    np.testing.assert_array_equal(sample["frames"][0, 0], image * ~lacked.shadow)
    np.testing.assert_array_equal(sample["hidden"][0, ::-1], lacked.shadow)


def test_shadow_glare_and_uneven_light_fall_where_they_should():
    quiet = {"rig": rig(), "read_noise": 0, "shot_noise": 0, "ambient": 0, "bits": 0, "light": "right", "density": 0.3}
    plain, glaring, uneven = (
        lumipiv.synthesize("uniform", **quiet, **more) for more in ({}, {"glare": 2}, {"uneven": 0.6})
    )
    assert not plain.frames[:, 80:112, :80].any()
    assert plain.frames[:, 80:112, 80:].mean() > 0.2
    assert int(plain.hidden.sum()) == 8 * 12
    glare = (glaring.frames - plain.frames)[0].values
    assert glare[85:107, 79:81].min() > 1.6
    assert abs(glare[:, :60]).max() < 1e-5
    ratio = uneven.frames / plain.frames
    assert [float(ratio.min()), float(ratio.max())] == pytest.approx([0.4, 1], abs=0.02)


def test_a_sample_depends_only_on_the_seed_and_its_index(monkeypatch):
    options = {"columns": 96, "frames": 3, "exposure": 0.4, "jitter": 0.1, "uneven": 0.3, "bits": 0}
    made = studio("eddies", **options)
    together = made.samples(2**40, 5)
    assert sum(values.nbytes for values in together.values()) == 5 * made.sample_bytes
    monkeypatch.setattr(synthesis, "BATCH_VALUES", {"cpu": 1, "cuda": 1})
    for name, values in studio("eddies", **options).samples(2**40 + 3, 2).items():
        np.testing.assert_array_equal(values, together[name][3:])
    others = together["frames"][1], studio("eddies", seed=1, **options).samples(2**40, 1)["frames"]
    assert all(abs(np.corrcoef(other.ravel(), together["frames"][0].ravel())[0, 1]) < 0.1 for other in others)


def test_threads_do_not_change_a_sample(tmp_path):
    words = [sys.executable, "-m", "lumipiv", "synthesize", "ring", "-n", "3", "--bits", "0", "-o", tmp_path / "run"]
    threads = "1" if os.environ.get("NUMBA_NUM_THREADS", "2") != "1" else "3"
    subprocess.run(words, env=os.environ | {"NUMBA_NUM_THREADS": threads}, check=True, capture_output=True)
    expected = lumipiv.synthesize("ring", start=2, bits=0).frames[1]
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "run" / "pair_000002_b.tif"), expected)


@pytest.mark.parametrize(("count", "frames"), [(1, 2), (3, 2), (1, 5)])
def test_what_the_command_writes_is_measured_with_no_options(command, monkeypatch, count, frames):
    monkeypatch.setattr(synthesis, "WRITTEN_BYTES", 400_000)
    assert command("synthesize", "vortices", "-n", count, "--frames", frames).code == 0
    with xr.open_dataset("synthetic/truth.nc") as truth:
        assert error(lumipiv.measure("synthetic"), truth) < 0.05
        xr.testing.assert_identical(
            truth, lumipiv.synthesize("vortices", count=count, frames=frames).drop_vars("frames")
        )
        assert json.loads(truth.sources)["flow"] == "vortices"


def test_each_sequence_has_its_own_folder(tmp_path):
    truth = lumipiv.synthesize("shear", count=2, frames=4, columns=128, output=tmp_path / "run")
    assert error(lumipiv.measure(tmp_path / "run" / "sequence_000001"), truth.isel(sample=1)) < 0.05


def test_the_command_matches_a_histogram_and_reports_its_moments(command):
    real = np.random.default_rng(0).gamma(2, 200, (90, 70)).astype(np.uint16) + 100
    tifffile.imwrite("real.tif", real)
    lumipiv.save(simulation(shadow=[SHADOW]), "flow.nc")
    words = "synthesize", "flow.nc", "--recipe", "paper", "--like", "real.tif", "-n", 2
    moments = json.loads(command(*words, "--json").out)["moments"]
    assert moments["after"] == pytest.approx(moments["like"], rel=0.03)
    assert moments["before"]["mean"] < 1
    image = tifffile.imread("synthetic/image_000001.tif")
    assert (image == 0).sum() == 25**2 + 20**2
    assert image[image > 0].mean() == pytest.approx(real.mean(), rel=1e-3)
    assert "excess kurtosis" in command(*words, "--overwrite").out


def test_a_folder_appears_whole_and_replaces_only_samples(tmp_path):
    def make(flow="uniform", **options):
        lumipiv.synthesize(flow, columns=32, output=tmp_path / "run", **options).close()

    def interrupt(done, total):
        raise KeyboardInterrupt

    make(count=2)
    with pytest.raises(LumipivError, match="already exists"):
        make()
    with pytest.raises(KeyboardInterrupt):
        make(overwrite=True, progress=interrupt)
    assert len(list(tmp_path.rglob("*"))) == 6
    with pytest.raises(LumipivError, match="one of the inputs"):
        make(tmp_path / "run" / "truth.nc", overwrite=True)
    make(overwrite=True)
    assert len(list(tmp_path.rglob("*"))) == 4
    (tmp_path / "run" / "notes.txt").touch()
    with pytest.raises(LumipivError, match=r"holds notes\.txt"):
        make(overwrite=True)


@pytest.mark.parametrize(
    ("flow", "options", "words"),
    [
        ("vortex", {}, "Did you mean 'vortices'"),
        ("missing.nc", {}, "does not exist"),
        (np.zeros((2, 9, 9)), {}, "a file or a Dataset"),
        ("ring", {"densty": 1}, "Did you mean 'density'"),
        ("ring", {"light": "tpo"}, "Did you mean 'top'"),
        ("ring", {"count": 0}, "count must be"),
        ("ring", {"count": 10**5}, "2 GB at once"),
        ("ring", {"columns": 8192, "frames": 9}, "pixels and velocities"),
        ("ring", {"columns": 2048, "exposure": 1, "step": 200}, "spots"),
        ("ring", {"diameter": 30, "size_spread": 0.5}, "largest particle"),
        ("ring", {"glare": 1}, "need a rig"),
        ("ring", {"like": np.ones((9, 9))}, "not all the same"),
        ("ring", {"like": "missing.png"}, "like: .*does not exist"),
        (simulation(), {"frames": 40}, "span 20 snapshots"),
        (simulation(), {"last": 5}, "only 5 snapshots"),
        (simulation(), {"columns": 100, "rows": 200}, "stretch"),
        (simulation(), {"rig": rig(body=[BODY | {"angle": "30 deg"}])}, "not those that were simulated"),
        (simulation().sel(x=slice(-3, 3)), {}, "reaches beyond"),
        (simulation().drop_vars("v"), {}, "u and v"),
        (simulation(shadow=[{"mask": "other.png"}]), {}, "record of its rig is damaged"),
        (simulation().drop_attrs().isel(x=[0, 1, 5]), {}, "evenly spaced"),
        (simulation().drop_attrs() * np.nan, {}, "no vectors"),
    ],
)
def test_bad_input_is_refused(flow, options, words):
    with pytest.raises(LumipivError, match=words):
        lumipiv.synthesize(flow, **options)


def test_a_rigs_scale_and_delay_hold_or_the_contradiction_is_named():
    rig = {
        "camera": {"columns": 64, "rows": 64, "scale": "0.1 mm/px", "dt": "1 ms"},
        "stream": {"speed": "0.2 m/s", "reynolds": 100},
        "body": [{"shape": "circle", "column": 30, "row": 30, "diameter": "8 px"}],
    }
    axis = np.arange(16) * 0.4
    field = xr.Dataset(
        {name: (("y", "x"), np.full((16, 16), speed), {"units": "m/s"}) for name, speed in (("u", 0.2), ("v", 0.0))},
        {name: (name, axis, {"units": "mm"}) for name in "xy"},
    )
    assert lumipiv.synthesize(field, rig=rig).u.median() == pytest.approx(2, rel=1e-3)
    assert json.loads(lumipiv.synthesize("uniform", rig=rig, dt="2ms").attrs["settings"])["step"] == pytest.approx(4)
    for flow, options in (field, {"columns": 128}), ("uniform", {"columns": 128}), ("uniform", {"step": 7}):
        with pytest.raises(LumipivError, match=r"scale|but step is 7"):
            lumipiv.synthesize(flow, rig=rig, scale="0.1mm/px", dt="1ms", **options)


def test_the_papers_recipe_uses_a_sensors_levels_and_files_bear_their_index(tmp_path):
    assert lumipiv.synthesize("uniform", recipe="paper", bits=8).frames.mean() > 30
    lumipiv.synthesize("uniform", start=7, columns=32, output=tmp_path / "shard").close()
    assert (tmp_path / "shard" / "pair_000007_a.tif").exists()
