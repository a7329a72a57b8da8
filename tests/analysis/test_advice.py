import re
import subprocess
import sys

import numpy as np
import pytest
from recordings import LABORATORY, needs_laboratory

import lumipiv
from lumipiv import units
from lumipiv.analysis.advice import advise, assess
from lumipiv.imaging import camera, flows
from lumipiv.options import Options
from lumipiv.results import Grid, failed_field

SHAPE = (192, 256)


def pair(right=4.0, *, flow=None, lighting=1.0, **optics):
    flow = flows.uniform(SHAPE, right, 0) if flow is None else flow
    return camera.photograph(flow, camera.Camera(**optics), lighting=lighting)


def advised(frames, **options):
    return lumipiv.advise(frames, lumipiv.measure(frames, **options))


def faults(advice):
    return {name: finding.verdict for name, finding in advice._asdict().items() if finding.verdict != "good"}


def test_a_good_rig_is_left_alone():
    advice = advised(pair(), dt="100us", scale="20px/mm")
    assert faults(advice) == {}
    assert advice.step.value == pytest.approx(4, abs=0.05)
    assert re.search(r"largest step +4\.\d px +good", str(advice))


@pytest.mark.parametrize(
    ("density", "diameter"),
    [(0.003, 2.6), (0.015, 1.5), (0.015, 2), (0.04, 2.6), (0.08, 2), (0.02, 4), (0.005, 6), (0.002, 12)],
)
def test_seeding_and_diameter_are_the_generators(density, diameter):
    advice = advise(pair(density=density, diameter=diameter, gain=80))
    assert advice.seeding.value == pytest.approx(density, rel=0.25)
    assert advice.diameter.value == pytest.approx(diameter, rel=0.15)


@pytest.mark.parametrize(
    ("optics", "expected"),
    [
        ({"density": 0.006}, {"seeding": "low"}),
        ({"diameter": 1.2, "gain": 200}, {"diameter": "low"}),
        ({"diameter": 8, "density": 0.03, "gain": 40}, {"diameter": "high"}),  # too crowded to count, and not sparse
        ({"gain": 700}, {"saturation": "high", "brightness": "unknown"}),
        ({"gain": 8}, {"brightness": "low"}),
        (
            {"read_noise": 0.2, "ambient": 0.6, "gain": 60},
            {"brightness": "low", "seeding": "unknown", "diameter": "unknown"},
        ),
    ],
)
def test_each_fault_is_named_and_no_other(optics, expected):
    assert faults(advised(pair(**optics))) == expected


@pytest.mark.parametrize(("right", "name"), [(0.5, "step"), (24, "largest_step")])
def test_the_advised_delay_puts_the_step_right(right, name):
    finding = getattr(advised(pair(right), dt="2ms"), name)
    delay = units.seconds(re.search(r"from 2ms to about (\w+)\.", finding.advice)[1])
    assert faults(advised(pair(right * delay / 2e-3))) == {}


def test_a_jet_in_still_fluid_keeps_its_delay():
    flow = flows.uniform(SHAPE, 11, 0) * np.exp(-(((np.arange(SHAPE[0]) - 96) / 28) ** 2))[:, None]
    advice = advised(pair(flow=flow))
    assert advice.step.value < 2
    assert advice.largest_step.value == pytest.approx(11, abs=0.5)
    assert (advice.step.verdict, advice.largest_step.verdict) == ("good", "good")


STORED = {
    "as recorded": lambda frames, bits: frames,
    "shifted": lambda frames, bits: frames.astype(np.uint16) << (16 - bits),
    "floats": lambda frames, bits: frames / np.float32(2**bits - 1),
    "less an offset": lambda frames, bits: frames.astype(np.int16) - np.int16(100),
}


@pytest.mark.parametrize("store", STORED.values(), ids=STORED)
@pytest.mark.parametrize("bits", [8, 10, 12])
def test_clipping_and_dimness_are_seen_however_the_pixels_are_stored(bits, store):
    dim, good, clipped = (
        advise(store(pair(bits=bits, gain=gain), bits)) for gain in (8, 0.25 * 2**bits, 2.5 * 2**bits)
    )
    assert (dim.brightness.verdict, good.brightness.verdict) == ("low", "good")
    assert dim.saturation.value == good.saturation.value == 0
    assert 0.55 < clipped.saturation.value < 0.8


def test_dark_particles_are_judged_like_bright_ones():
    frames = pair(gain=80)
    bright, dark = advise(frames), advise(255 - frames)
    assert dark.seeding.value == pytest.approx(bright.seeding.value, rel=0.01)
    assert dark.diameter.value == pytest.approx(bright.diameter.value, rel=0.01)


def test_a_shadow_does_not_thin_the_seeding():
    lighting = np.ones(SHAPE)
    lighting[:96] = 0
    frames = pair(lighting=lighting)
    advice = advised(frames)
    assert faults(advice) == {"measured": "low"}
    assert "shadow" in advice.measured.advice
    assert [advice.seeding.value, advise(frames).seeding.value] == pytest.approx([0.04, 0.04], rel=0.2)


@pytest.mark.parametrize("options", [{"region": "row=100:192"}, {"mask": np.indices(SHAPE)[0] < 100}])
def test_only_the_region_and_the_unmasked_count(options):
    frames = pair()
    frames[:, :100] = pair(diameter=7, gain=900)[:, :100]
    assert faults(advised(frames)) != {}
    assert faults(advised(frames, **options)) == {}


def test_frames_that_do_not_match_are_still_judged():
    frames, grid = np.array([pair()[0], pair()[0, ::-1]]), Grid(Options(), SHAPE)
    assert faults(advise(frames)) == dict.fromkeys(["step", "largest_step", "measured"], "unknown")
    advice = assess(frames, failed_field(np.zeros(grid.shape, bool)), grid, Options())
    assert faults(advice) == {"step": "unknown", "largest_step": "unknown", "measured": "low"}
    assert "do not match" in advice.measured.advice


def test_a_missing_pulse_is_named():
    frames = pair()
    frames[1] = 7
    advice = advise(frames)
    assert "second frame is blank" in advice.brightness.advice
    assert advice.seeding.value == pytest.approx(0.04, rel=0.2)


@pytest.mark.parametrize(
    "frames",
    [pair(density=0), np.zeros((2, 32, 32), np.uint16), np.full((2, *SHAPE), np.nan)],
    ids=["noise", "black", "not numbers"],
)
def test_no_particles_are_invented(frames):
    advice = advise(frames)
    assert (advice.seeding.value, advice.diameter.value, advice.brightness.verdict) == (None, None, "low")


def test_a_white_frame_is_saturated():
    assert advise(np.full((2, *SHAPE), 4095, np.uint16)).saturation[:3] == (1, "100% of pixels", "high")


def test_what_does_not_fit_is_refused():
    frames = camera.photograph(flows.uniform(SHAPE, 3, 0), frames=3)
    series = lumipiv.measure(frames)
    assert lumipiv.advise(frames[:2], series.isel(t=0)).step.value == pytest.approx(3, abs=0.05)
    for given, field, message in [
        (frames[:2], series, "is a series"),
        (frames, series.isel(t=0), "the two frames"),
        (frames[:2], series.isel(t=0, x=slice(9)), "whole"),
        (frames[:2, :64], series.isel(t=0), "256 x 64 px"),
        (frames[:2], series.u, "what measure returned"),
    ]:
        with pytest.raises(lumipiv.LumipivError, match=message):
            lumipiv.advise(given, field)


def test_it_loads_nothing_heavy():
    heavy = "{'numba', 'torch', 'matplotlib', 'xarray'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", f"import sys, lumipiv; lumipiv.advise; assert not {heavy}"], check=True)


@needs_laboratory
def test_a_jpegs_ripples_are_not_counted_as_particles():
    from PIL import Image

    frames = np.array([Image.open(LABORATORY / "jet" / f"Jet_0001{pulse}.jpg").convert("L") for pulse in "AB"])
    assert advise(frames).seeding.verdict == "low"
