import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from lumipiv import LumipivError
from lumipiv.rig import read_rig
from lumipiv.rig.geometry import signed_area

EXAMPLES = Path(__file__).parents[2] / "examples"
VIEW = {"columns": 120, "rows": 90}
SQUARE = {"column": 29.5, "row": 44.5, "side": "20px"}
CALIBRATED = VIEW | {"scale": "10px/mm", "dt": "1ms"}


def rig(**tables):
    return read_rig({"camera": VIEW, "stream": {"reynolds": 100}, "body": [SQUARE]} | tables)


def from_mask(path, pixels):
    Image.fromarray(pixels).save(path)
    return {"mask": str(path)}


def again(original):
    return read_rig(json.loads(json.dumps(original.record())))


@pytest.mark.parametrize(
    ("name", "reynolds", "length", "centres"),
    [
        ("square-300", 300, 0.003, [(0, 0)]),
        ("staggered-300", 300, 0.003, [(0, 0), (3, 2)]),
        ("circle-100", 100, None, [(0, 0)]),
    ],
)
def test_the_examples_are_the_papers_rigs(name, reynolds, length, centres):
    example = read_rig(EXAMPLES / f"{name}.toml")
    case = example.case()
    assert (case.window, case.reynolds, example.length, example.step) == ((-1.5, 5.5, -3, 3), reynolds, length, 10)
    np.testing.assert_allclose([corners.mean(axis=0) for corners in case.outlines], centres, atol=1e-12)
    np.testing.assert_allclose([np.ptp(corners, axis=0) for corners in case.outlines], 1)
    assert again(example) == example


def test_importing_loads_nothing_heavy():
    script = "import sys, lumipiv.rig; assert not {'numba', 'torch', 'matplotlib'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("direction", "ahead", "left", "window"),
    [
        ("right", (20, 0), (0, -20), (-1.5, 4.5, -2.25, 2.25)),
        ("Left", (-20, 0), (0, 20), (-4.5, 1.5, -2.25, 2.25)),
        ("up", (0, -20), (-20, 0), (-2.25, 2.25, -4.5, 1.5)),
        ("-90°", (0, 20), (20, 0), (-2.25, 2.25, -1.5, 4.5)),
    ],
)
def test_x_is_downstream_and_y_to_its_left(direction, ahead, left, window):
    turned = rig(stream={"reynolds": 100, "direction": direction})
    columns, rows = (np.array([ahead, left]) + np.array([29.5, 44.5])).T
    np.testing.assert_allclose(turned.to_flow(columns, rows), np.eye(2))
    np.testing.assert_allclose(turned.to_image([1, 0], [0, 1]), [columns, rows])
    assert turned.case().window == window


def test_d_is_the_width_across_the_stream_unless_named():
    diamond = [SQUARE | {"angle": "45deg"}]
    assert rig(body=diamond).pixels == pytest.approx(20 * 2**0.5)
    assert rig(body=diamond, stream={"reynolds": 9, "length": "20px"}).pixels == 20
    assert rig(body=[SQUARE | {"angle": "30deg"}], stream={"reynolds": 9, "direction": "30deg"}).pixels == 20


@pytest.mark.parametrize("order", [1, -1])
def test_a_polygon_turns_anticlockwise_about_its_centroid(order):
    wedge = {"column": [20, 20, 20, 80, 20][::order], "row": [30, 35, 50, 40, 30][::order], "angle": "90 degrees"}
    turned = rig(body=wedge)
    (corners,) = turned.case().outlines
    assert turned.pixels == 60 and len(corners) == 4 and signed_area(corners) == pytest.approx(1 / 6)
    np.testing.assert_allclose(corners[corners[:, 1].argmax()], (0, 2 / 3), atol=1e-12)


@pytest.mark.parametrize(
    ("camera", "stream", "expected"),
    [
        (VIEW, {"reynolds": 80}, (80, None, None)),
        (VIEW, {"reynolds": 80, "speed": "6 px/frame"}, (80, None, 6)),
        (VIEW, {"reynolds": 80, "speed": "3.6 km/h"}, (80, 1, None)),
        (CALIBRATED, {"speed": "50mm/s", "viscosity": "1e-6 m²/s"}, (100, 0.05, 0.5)),
        (CALIBRATED, {"speed": "5px/frame", "viscosity": "10 cSt"}, (100, 0.5, 5)),
        (CALIBRATED, {"reynolds": 100, "viscosity": "1 mm^2/s"}, (100, 0.05, 0.5)),
        (CALIBRATED, {"speed": "1m/s", "fluid": "Water"}, (2e-3 / 1.004e-6, 1, 10)),
        (CALIBRATED, {"speed": "1m/s", "fluid": "water", "temperature": "140 °F"}, (2e-3 / 0.474e-6, 1, 10)),
        (CALIBRATED, {"speed": "1m/s", "fluid": "air", "temperature": "0 C"}, (2e-3 / 1.33e-5, 1, 10)),
    ],
)
def test_the_reynolds_number_speed_and_step_follow(camera, stream, expected):
    made = rig(camera=camera, stream=stream)
    assert (made.reynolds, made.speed, made.step) == tuple(value and pytest.approx(value, 0.01) for value in expected)
    assert again(made) == made


def test_shadows_cover_their_pixels_but_no_body():
    glare, strut = SQUARE | {"side": "30px"}, {"column": [69.5, 94.5, 94.5, 69.5], "row": [-9, -9, 200, 200]}
    made = rig(body=[SQUARE, SQUARE | {"column": -500}, SQUARE | {"row": -0.5}], shadow=[glare, strut])
    solid, hidden = np.zeros((2, 90, 120), bool)
    solid[35:55, 20:40] = solid[:10, 20:40] = hidden[30:60, 15:45] = hidden[:, 70:95] = True
    np.testing.assert_array_equal(made.mask(), solid)
    np.testing.assert_array_equal(made.shadow(), hidden & ~solid)
    assert len(made.case().outlines) == 3


@pytest.mark.parametrize("seed", range(4))
def test_mask_images_are_traced_exactly_and_inlined(tmp_path, seed):
    rng = np.random.default_rng(seed)
    blobs = (ndimage.gaussian_filter(rng.normal(size=(90, 120)), 5) > 0) ^ (rng.random((90, 120)) < 0.003)
    table = from_mask(tmp_path / "blobs.png", blobs)
    solid, shaded = rig(body=table), rig(body=SQUARE | {"column": -50}, shadow=table)
    (tmp_path / "blobs.png").unlink()
    assert again(solid) == solid and again(shaded) == shaded
    np.testing.assert_array_equal(solid.mask(), ndimage.binary_fill_holes(blobs))
    np.testing.assert_array_equal(shaded.shadow(), blobs)


def test_a_mask_lies_beside_its_rig_and_its_largest_piece_comes_first(tmp_path):
    pixels = np.zeros((90, 120), bool)
    pixels[5:9, 5:9] = pixels[35:55, 20:40] = True
    (tmp_path / "masks").mkdir()
    from_mask(tmp_path / "masks" / "body.png", pixels)
    text = "[Camera]\nColumns =\xa0120\nrows = '90 px'\n[stream]\nreynolds = 9\n[body]\nmask = 'masks\\body.png'"
    (tmp_path / "rig.toml").write_text(text, "utf-8-sig", newline="\r")
    assert read_rig(tmp_path / "rig.toml").case().window == pytest.approx(rig().case().window)


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (np.zeros((90, 120), bool), "all black"),
        (~np.pad(np.ones((10, 40), bool), 40), "fluid must be black"),
        (np.ones((9, 12), bool), "12 x 9 px, but the frames are 120 x 90 px"),
        (np.random.default_rng(0).random((90, 120)) < 0.1, "pieces and holes, and the limit is 100"),
    ],
)
def test_useless_masks_are_refused(tmp_path, pixels, cause):
    with pytest.raises(LumipivError, match=f"body 1: mask: .*{cause}"):
        rig(body=from_mask(tmp_path / "mask.png", pixels))


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"bodies": []}, "Did you mean 'body'"),
        ({"body": []}, "there is no body"),
        ({"reynolds": 3}, r"reynolds belongs under \[stream\]"),
        ({"camera": {"width": 120}}, "camera: unknown key 'width'. Did you mean 'columns'"),
        ({"camera": VIEW | {"rows": 90.5}}, "whole number"),
        ({"camera": {"columns": 10**5, "rows": 9}}, "over the limit"),
        ({"camera": CALIBRATED | {"exposure": "2ms"}}, "exposure is longer than dt"),
        ({"body": SQUARE | {"side": 20}}, "body 1: side: 20 has no unit"),
        ({"body": SQUARE | {"side": "2mm"}}, "needs a scale"),
        ({"body": SQUARE | {"side": "0.1px"}}, "sizes must be from"),
        ({"body": SQUARE | {"angle": 30}}, "angle: 30 has no unit"),
        ({"body": SQUARE | {"row": "3mm"}}, "counts pixels"),
        ({"body": SQUARE | {"row": float("nan")}}, "not a number"),
        ({"body": SQUARE | {"shape": "circle"}}, "a circle has no side"),
        ({"body": SQUARE | {"shape": "sqare"}}, "Did you mean 'square'"),
        ({"body": {"shape": "circle", "column": 1, "row": 2}}, "diameter is missing"),
        ({"body": {"mask": "masks\body.png"}}, "single quotes"),
        ({"body": [SQUARE] * 101}, "body 101: it is over the limit of 100"),
        ({"body": {"column": [0] * 10_001, "row": [0] * 10_001}}, "limit of 10000 corners"),
        ({"body": {"column": [0, 9, 0, 9], "row": [0, 0, 9, 9]}}, "corners 2 and 4 cross"),
        ({"body": {"column": [0, 5, 9], "row": [0, 5, 9]}}, "encloses next to nothing"),
        ({"shadow": {"column": [0, 5, 9], "row": [0, 5]}}, "shadow 1: .*as many numbers"),
        ({"stream": {"reynold": 3}}, "Did you mean 'reynolds'"),
        ({"stream": {"reynolds": "1,000"}}, "ambiguous"),
        ({"stream": {"reynolds": 0}}, "above zero"),
        ({"stream": {"reynolds": 3, "direction": "right to left"}}, "where the stream goes"),
        ({"stream": {"speed": "1m/s"}}, "nothing gives the Reynolds number"),
        ({"stream": {"speed": "1m/s", "fluid": "air"}}, "Add a scale"),
        ({"stream": {"fluid": "oil"}}, "give its viscosity"),
        ({"stream": {"fluid": "air", "viscosity": "1cSt"}}, "not both"),
        ({"stream": {"fluid": "water", "temperature": "20K"}}, "known from 0 to 100"),
        ({"stream": {"reynolds": 3, "temperature": "20C"}}, "Add fluid"),
        ({"camera": VIEW | {"scale": "1mm/px"}, "stream": {"speed": "6px/frame", "fluid": "air"}}, "Add dt"),
        ({"camera": CALIBRATED, "stream": {"reynolds": 9, "speed": "1m/s", "viscosity": "1cSt"}}, "9, but .* it 2000"),
    ],
)
def test_refusals_name_the_cause(tables, cause):
    with pytest.raises(LumipivError, match=cause):
        rig(**tables)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "it is empty"),
        (b"[[body]]\nside = 3mm\n", "line 2.*side = 3mm.*straight quotes"),
        (b"[body]\n[body]\n", "double brackets"),
        (b"[[body]]\nrow = 3,5\n", "decimal point"),
        ("[camera]".encode("utf-16"), "not UTF-8"),
        (b"a = " + b"[" * 5000, "not valid TOML"),
        (b"#" * (2**20 + 1), "limit of 1 MB"),
    ],
    ids=range(7),
)
def test_faults_in_the_file_are_named(tmp_path, data, cause):
    (tmp_path / "rig.toml").write_bytes(data)
    with pytest.raises(LumipivError, match=f"rig.toml: .*{cause}"):
        read_rig(tmp_path / "rig.toml")
