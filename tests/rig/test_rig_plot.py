import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lumipiv
from lumipiv.rig import read_rig

SQUARE = Path(__file__).parents[2] / "examples" / "square-300.toml"


def test_the_rig_is_drawn_where_the_image_has_it(tmp_path):
    rig = read_rig(SQUARE).record()
    rig["stream"]["direction"], rig["body"][0]["row"] = "up", 100
    rig["body"].append(rig["body"][0] | {"column": 700})
    image = np.zeros((480, 560))
    image[:240] = 1
    figure = lumipiv.plot(rig, image=image, output=tmp_path / "rig.png")
    assert figure.get_suptitle() == "D = 3 mm = 80 px,  Re = 300,  U = 1.5 m/s,  step = 10 px/frame"
    figure.savefig(tmp_path / "whole.png")
    picture, axes = np.asarray(Image.open(tmp_path / "whole.png"), int)[::-1], figure.axes[0]
    places = axes.transData.transform([(400, 100), (400, 400), (140, 120), (720, 120), (120, 400)]).astype(int)
    top, bottom, body, outside, shadow = (picture[y, x, :3] for x, y in places)
    assert top.min() == 255 and bottom.max() == 0 and places[0, 1] > places[1, 1]
    assert body[0] > body[2] + 20 and outside[0] > outside[2] + 20 and shadow[2] > shadow[0] + 20
    arrow = next(text for text in axes.texts if text.arrow_patch)
    assert arrow.xy[0] == pytest.approx(arrow.xyann[0]) and arrow.xy[1] < arrow.xyann[1]


def test_the_command_draws_over_an_image_and_never_replaces_it(command, tmp_path):
    shutil.copy(SQUARE, tmp_path / "$a^$.toml")
    Image.new("L", (560, 480)).save(tmp_path / "frame.png")
    assert command("plot", "$a^$.toml", "--over", "frame.png").code == 0
    with Image.open(tmp_path / "$a^$.png") as picture:
        assert read_rig(json.loads(picture.info["Description"])["rig"]) == read_rig(SQUARE)
    assert "one of the inputs" in command("plot", SQUARE, "--image", "frame.png", "-o", "frame.png", "--overwrite").err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"image": np.zeros((480, 640))}, "640 x 480 px, but .* 560 x 480 px"),
        ({"over_image": True}, "--over IMAGE"),
        ({"show": "vorticity"}, "only one picture"),
    ],
)
def test_refusals_name_the_cause(options, cause):
    with pytest.raises(lumipiv.LumipivError, match=cause):
        lumipiv.plot(SQUARE, **options)
