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
    fill(fields, 0, read_model("general"), None, hidden, 4, "cpu")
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


def test_eddies_much_smaller_than_a_huge_hole_count_toward_its_deviation_but_not_a_thin_one_that_joins_it():
    rows, columns = np.indices((300, 420))
    flow = np.array([4 + np.sin(rows / 5) * np.cos(columns / 5), -np.cos(rows / 5) * np.sin(columns / 5)])
    huge, thin = columns > 300, abs(rows - 150) < 4
    found, std, _ = filled(flow, huge | thin)
    assert np.mean(abs(found - flow)[:, huge] < 2 * std[:, huge]) > 0.85
    assert rms((found - flow)[:, thin & (columns < 250)]) < 0.5 * rms(flow[1])


def test_fluid_behind_a_wall_is_not_taken_to_move_with_that_in_front():
    rows, columns = np.indices((80, 100))
    flow = np.array([5.0 * (rows < 50), 0 * rows])
    assert (filled(flow, rows > 50, masked=abs(rows - 50) < 3)[2][54:] == Status.HIDDEN).all()
    cavity = (rows >= 50) & (abs(columns - 50) < 15)
    found, std, _ = filled(flow, cavity, masked=(rows >= 50) & ~cavity)
    assert np.mean(abs(found - flow)[0, cavity] < 2 * std[0, cavity]) > 0.85


def test_a_jet_that_is_lit_but_too_steep_to_measure_is_not_painted_over():
    flow = flows.uniform((200, 300), 1, 0)
    flow[0] += 14 * np.exp(-(((np.arange(200)[:, None] - 100) / 8) ** 2))
    result = lumipiv.measure(tuple(photograph(flow)), hidden=np.indices((200, 300))[0] < 30, model="general")
    assert (result.status.sel(y=slice(95, 105)) == Status.FAILED).mean() > 0.5
    assert (result.status.sel(y=slice(175, None)) == Status.INFERRED).all()


def test_nothing_is_inferred_from_too_little():
    flow, hidden = street((60, 60), 30), np.ones((60, 60), bool)
    hidden[:7, :7] = False
    found, _, status = filled(flow, hidden)
    assert np.isnan(found[:, hidden]).all() and (status[hidden] == Status.HIDDEN).all()


@pytest.mark.parametrize("method", ["dense", "correlation"])
def test_measure_fills_a_shadow_that_it_finds_and_changes_nothing_beyond_its_edge(method):
    shape = 240, 400
    flow, hidden, mask = 5 * street(shape, 160), strip(shape, 60), np.zeros(shape, bool)
    mask[:30, :50] = True
    frames = tuple(photograph(flow, lighting=~hidden))
    options = {"mask": mask, "method": method, "scale": "1mm/px", "dt": "1ms"}
    bare, result = lumipiv.measure(frames, **options), lumipiv.measure(frames, **options, model="general")
    gaps = result.status == Status.INFERRED
    assert gaps.mean() > 0.08 and gaps.values[bare.status == Status.HIDDEN].all()
    replaced = (gaps & (bare.status == Status.MEASURED)).values
    assert (abs(result.x - 0.2).broadcast_like(gaps).values[replaced] < 0.055).all()  # only at the shadow's edge
    assert (np.hypot(result.u_std, result.v_std) < np.hypot(bare.u_std, bare.v_std)).values[replaced].all()
    assert result.where(~gaps).equals(bare.where(~gaps))
    assert result.u_noise.where(gaps).isnull().all()
    rows, columns = shape[0] - 1 - (1e3 * result.y.values).round().astype(int), (1e3 * result.x.values).astype(int)
    truth = flow[:, rows][:, :, columns]
    miss = np.array([result.u - truth[0], result.v + truth[1]])[:, gaps]
    assert rms(miss) < 0.3 * rms(truth[:, gaps] - [[5], [0]])
    assert np.mean(abs(miss) < 2 * np.array([result.u_std, result.v_std])[:, gaps]) > 0.85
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
    seen, found, std = (
        np.array([one[f"u{end}"], one[f"v{end}"]]) for one, end in [(whole, ""), (result, ""), (result, "_std")]
    )
    assert np.mean(abs(found - seen)[:, scored] < 2 * np.hypot(std, [whole.u_std, whole.v_std])[:, scored]) > 0.85
    assert rms((found - seen)[:, scored]) < 0.6 * np.hypot(*seen[:, scored].std(1)) / 2**0.5
