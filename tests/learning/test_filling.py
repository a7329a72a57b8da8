import json

import numpy as np
import pytest
from recordings import LABORATORY, needs_laboratory

import lumipiv
from lumipiv.imaging import flows
from lumipiv.imaging.camera import photograph
from lumipiv.learning.filling import fill
from lumipiv.learning.model import read_model
from lumipiv.planar.field import Fields, Status


def street(shape, spacing):
    """A row of vortices of alternate sense in a stream of 1, one of them near the middle."""
    flow = flows.uniform(shape, 1, 0)
    for index, column in enumerate(shape[1] / 2 + spacing * np.arange(-2.9, 3)):
        sense = (-1) ** index
        flow += flows.vortex(shape, column, shape[0] / 2 + sense * spacing / 8, spacing / 4, sense * 3 / spacing)
    return flow


def strip(shape, width):
    return abs(np.indices(shape)[1] - shape[1] / 2) < width / 2


def filled(flow, hidden, noise=0.003, masked=None):
    status = np.where(hidden, Status.HIDDEN, Status.MEASURED).astype(np.uint8)
    if masked is not None:
        status[masked] = Status.MASKED
    seen = np.where(status == Status.MEASURED, flow, np.nan).astype(np.float32)[None]
    std = 0 * seen + np.float32(noise)
    fields = Fields(seen, std, std.copy(), std[:, 0].copy(), status[None])
    fill(fields, 0, read_model("general"), None, "cpu")
    return fields.displacement[0], fields.std[0], fields.status[0]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def across(flow, hidden):
    """Linear interpolation along the rows."""
    columns, seen = np.arange(flow.shape[2]), ~hidden[0]
    return np.array([[np.interp(columns, columns[seen], row[seen]) for row in part] for part in flow])


@pytest.mark.parametrize("zoom", [0.6, 1, 2.5, 6])
def test_vortices_are_filled_at_any_size_far_better_than_by_interpolation(zoom):
    shape = int(90 * zoom), int(130 * zoom)
    flow, hidden = street(shape, 46 * zoom), strip(shape, 20 * zoom)
    found, std, status = filled(flow, hidden)
    miss = (found - flow)[:, hidden]
    assert (status[hidden] == Status.INFERRED).all()
    assert rms(miss) < 0.5 * rms((across(flow, hidden) - flow)[:, hidden])
    assert np.mean(abs(miss) < 2 * std[:, hidden]) > 0.85


@pytest.mark.parametrize(("quarters", "speed"), [(0, 1e-3), (1, 40), (2, 1), (3, 0.2)])
def test_the_direction_and_the_speed_make_no_difference(quarters, speed):
    flow, hidden = street((80, 112), 40), strip((80, 112), 18)
    expected, expected_std, _ = filled(flow, hidden)

    def turn(planes, sign=-1):
        for _ in range(quarters):
            right, down = np.rot90(planes, 1, (1, 2))
            planes = np.array([down, sign * right])
        return planes

    found, std, _ = filled(speed * turn(flow), np.rot90(hidden, quarters), noise=0.003 * speed)
    np.testing.assert_allclose(found / speed, turn(expected), atol=0.01)  # bfloat16's rounding
    np.testing.assert_allclose(std / speed, turn(expected_std, 1), rtol=0.1)


def test_a_flow_unlike_any_that_it_learned_gets_a_deviation_to_match():
    rows, columns = np.indices((96, 128))
    flow = np.array([1 + 0.4 * np.sign(np.sin(columns / 2.3 + rows / 7)), 0.4 * np.sign(np.sin(columns / 3.1))])
    hidden = strip(rows.shape, 16)
    found, std, _ = filled(flow, hidden)
    assert np.mean(abs(found - flow)[:, hidden] < 2 * std[:, hidden]) > 0.85


def test_nothing_is_inferred_from_too_little():
    flow, hidden = street((60, 60), 30), np.ones((60, 60), bool)
    hidden[:7, :7] = False
    found, _, status = filled(flow, hidden)
    assert np.isnan(found[:, hidden]).all() and (status[hidden] == Status.HIDDEN).all()


@pytest.mark.parametrize("method", ["dense", "correlation"])
def test_measure_fills_a_shadow_that_it_finds_and_changes_nothing_else(method):
    shape = 240, 400
    flow, hidden, mask = 5 * street(shape, 160), strip(shape, 60), np.zeros(shape, bool)
    mask[:30, :50] = True
    frames = tuple(photograph(flow, lighting=~hidden))
    options = {"mask": mask, "method": method, "scale": "1mm/px", "dt": "1ms"}
    bare, result = lumipiv.measure(frames, **options), lumipiv.measure(frames, **options, model="general")
    gaps = bare.status.isin([Status.HIDDEN, Status.FAILED])
    assert gaps.mean() > 0.1 and (result.status == bare.status.where(~gaps, Status.INFERRED)).all()
    assert result.where(~gaps).equals(bare.where(~gaps))
    assert result.u_noise.where(gaps).isnull().all()
    rows, columns = shape[0] - 1 - (1e3 * result.y.values).round().astype(int), (1e3 * result.x.values).astype(int)
    truth = flow[:, rows][:, :, columns]
    assert rms(np.hypot(result.u - truth[0], result.v + truth[1]).values[gaps]) < 0.06 * 5
    assert json.loads(result.settings)["model_sha256"] == read_model("general").sha256


def test_a_failed_pair_is_not_invented():
    pair = photograph(flows.uniform((96, 128), 3, 0))
    frames = np.array([pair, [pair[0], 0 * pair[1]]])
    result = lumipiv.measure(frames, hidden=strip((96, 128), 40), model="general", background=False)
    assert (result.status[0] == Status.INFERRED).any() and (result.status[1] == Status.FAILED).all()


@needs_laboratory
@pytest.mark.parametrize("column", [200, 400, 560])
def test_a_strip_of_a_real_wake_is_filled_within_its_stated_deviation(column):
    files = sorted((LABORATORY / "karman").glob("*.bmp"))[:2]
    whole = lumipiv.measure(files)
    hidden = abs(np.indices((whole.image_rows, whole.image_columns))[1] - column) < 30
    result = lumipiv.measure(files, hidden=hidden, model="general")
    scored = ((whole.status == Status.MEASURED) & (result.status == Status.INFERRED)).values
    for name in "uv":
        miss, std = (result[name] - whole[name]).values[scored], result[f"{name}_std"].values[scored]
        assert np.mean(abs(miss) < 2 * np.hypot(std, whole[f"{name}_std"].values[scored])) > 0.85
        assert rms(miss) < 0.6 * whole[name].values[scored].std()
