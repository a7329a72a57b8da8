import json

import numpy as np
import pytest
from PIL import Image
from recordings import SHAPE, ab_names, bursts, drift, write

import lumipiv
from lumipiv import LumipivError
from lumipiv.analysis.derivatives import vorticity
from lumipiv.imaging import camera, flows


@pytest.fixture(scope="module")
def turning():
    frames = camera.photograph(flows.vortex(SHAPE, column=64, row=48, core=1e4, turn=0.02))
    return lumipiv.measure(frames, dt="1ms", scale="10px/mm")


def test_vorticity_is_exact_up_to_the_edge_of_a_gap():
    x, y = np.arange(9.0), np.arange(7.0) * 2
    u, v = -3 * y[:, None] + 0 * x, 2 * x + 0 * y[:, None]
    u[3, 4] = v[3, 4] = np.nan
    np.testing.assert_array_equal(vorticity(u, v, x, y), np.where(np.isnan(u), np.nan, 5))


def test_panels_have_true_aspect_units_and_the_right_values(turning, tmp_path):
    figure = lumipiv.plot(turning, "all", output=tmp_path / "all.png")
    assert [(axes.get_aspect(), axes.get_xlabel()) for axes in figure.axes] == [(1, "x (mm)")] * 5
    assert figure.axes[0].get_xlim() == pytest.approx((-0.05, 12.75))
    labels = [axes.child_axes[0].get_ylabel() for axes in figure.axes]
    assert labels[0] == "speed (m/s)" and labels[1].startswith("vorticity (1/s)") and labels[4] == "status"
    assert np.ma.median(figure.axes[1].collections[0].get_array()) == pytest.approx(40, rel=0.15)
    arrows = figure.axes[2].collections[0]
    assert np.median(arrows.V[arrows.X > 9]) > 0 > np.median(arrows.U[arrows.Y > 7])
    with Image.open(tmp_path / "all.png") as picture:
        assert "10px/mm" in json.loads(picture.info["Description"])["settings"]


def test_the_image_lies_under_its_own_vectors(tmp_path):
    frames, mask = drift(5), np.zeros(SHAPE, bool)
    mask[:32, :32] = True
    frames[2:, mask] = 255
    result = lumipiv.measure(write(tmp_path, ["s.tif"], [frames]), mask=mask, scale="10px/mm", region="row=0:80")
    figure = lumipiv.plot(result, "vectors", pair=2, over_image=True, output=tmp_path / "over.png")
    figure.savefig(tmp_path / "whole.png")
    picture = np.asarray(Image.open(tmp_path / "whole.png").convert("L"))
    (corner, below) = figure.axes[0].transData.transform([(1.5, 8), (1.5, 3)]).astype(int)
    patches = [picture[::-1][y - 20 : y + 20, x - 20 : x + 20] for x, y in (corner, below)]
    assert patches[0].min() == 255 and patches[1].mean() < 150


def test_the_first_usable_pair_is_drawn_and_a_failed_one_says_so(tmp_path):
    frames = bursts(3)
    frames[0] = 0
    result = lumipiv.measure(write(tmp_path, ab_names(3), frames))
    assert "p1_a.png" in lumipiv.plot(result, output=tmp_path / "good.svg").get_suptitle()
    assert "failed: a frame is blank" in lumipiv.plot(result, "all", pair=0, output=tmp_path / "bad.pdf").get_suptitle()


def test_a_plot_replaces_nothing_unasked_and_never_a_frame(tmp_path):
    result = lumipiv.measure(write(tmp_path, ab_names(3), bursts(3)), range="0:2")
    for name in "p1_b.png", "p2_a.png":
        with pytest.raises(LumipivError, match="one of the inputs"):
            lumipiv.plot(result, output=tmp_path / name, overwrite=True)
    for _ in range(2):
        lumipiv.plot(result, "status", output=tmp_path / "view.png", overwrite=True)
    with pytest.raises(LumipivError, match="already exists"):
        lumipiv.plot(result, output=tmp_path / "view.png")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"show": "vortcity"}, "Did you mean 'vorticity'"),
        ({"pair": 3}, "no pair 3"),
        ({"over_image": True}, "names no file"),
        ({"image": np.zeros((50, 60))}, "60 x 50 px, but the frames were 128 x 96 px"),
        ({"output": "picture.gif"}, "must end in .png"),
    ],
)
def test_refusals_name_the_cause(turning, options, cause):
    with pytest.raises(LumipivError, match=cause):
        lumipiv.plot(turning, **options)
