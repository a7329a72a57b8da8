import json

import numpy as np
import pytest
import tifffile
from recordings import SHAPE, ab_names, bursts, drift, write

import lumipiv
from lumipiv import LumipivError
from lumipiv.io.masks import Exclusion
from lumipiv.io.sources import Pair
from lumipiv.planar.field import Status

CORNER = np.zeros(SHAPE, bool)
CORNER[:32, :48] = True  # the top left, as seen
WHITE = CORNER.astype(np.uint8) * 255
OUTLINE = {"column": [0, 47, 47, 0], "row": [0, 0, 31, 31]}


def test_every_form_of_a_mask_excludes_the_same_pixels(tmp_path):
    black, opaque = np.zeros_like(WHITE), np.full_like(WHITE, 255)
    pictures = {
        "ones.png": CORNER.astype(np.uint8),
        "bits.png": CORNER,
        "bits.tif": CORNER,
        "red.png": np.dstack([WHITE, black, black, opaque]),
        "black on a clear layer.png": np.dstack([black, black, black, WHITE]),
        "lossy.jpg": WHITE,
    }
    write(tmp_path, pictures, pictures.values())
    np.save(tmp_path / "array.npy", CORNER)
    (tmp_path / "outline.json").write_text(json.dumps(OUTLINE))
    for given in CORNER, WHITE, CORNER * 0.5, CORNER.tolist(), CORNER[None], OUTLINE, [OUTLINE], *tmp_path.iterdir():
        exclusion = Exclusion("mask", given)
        exclusion.fit(SHAPE, 2, [Pair(0, 1, 0)])
        np.testing.assert_array_equal(exclusion.of_pair(Pair(0, 1, 0)), CORNER[None], err_msg=str(given))


@pytest.mark.parametrize(("option", "status"), [("mask", Status.MASKED), ("hidden", Status.HIDDEN)])
@pytest.mark.parametrize("region", [None, "column=16:,row=8:"])
def test_the_top_left_of_the_image_is_at_low_x_and_high_y(option, status, region):
    result = lumipiv.measure(drift(), region=region, **{option: OUTLINE})
    inside = result.sel(x=slice(0, 45), y=slice(66, None))
    assert (inside.status == status).all() and inside.u.isnull().all()
    assert result.u.sel(y=slice(0, 55)).notnull().mean() > 0.9


@pytest.mark.parametrize("form", ["array", "folder", "stack", "one for each pair"])
def test_a_moving_mask_follows_its_frames_through_a_range(tmp_path, form):
    masks = np.zeros((6, *SHAPE), np.uint8)
    for index, mask in enumerate(masks):
        mask[:, 32 * (index // 2) :][:, :32] = 255
    write(tmp_path / "masks", [f"m{index + 7}.png" for index in range(6)], masks)
    tifffile.imwrite(tmp_path / "masks.tif", masks)
    given = {"array": masks, "folder": tmp_path / "masks", "stack": tmp_path / "masks.tif"}.get(form, list(masks[::2]))
    result = lumipiv.measure(write(tmp_path / "run", ab_names(3), bursts(3)), mask=given, range="1:")
    middles = result.x.where(result.status == Status.MASKED).mean(["x", "y"])
    np.testing.assert_allclose(middles, [47.5, 79.5], atol=3)


def test_a_mask_numbered_like_the_frames_is_not_taken_for_one(tmp_path):
    write(tmp_path, ["1.png", "2.png", "3.png"], [*drift(), WHITE])
    assert "t" not in lumipiv.measure(tmp_path, mask=tmp_path / "3.png").dims


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (CORNER.T, "mask: .*it is 96 x 128 px, but the frames are 128 x 96 px"),
        (np.ones(SHAPE), "excludes every pixel"),
        ([CORNER] * 5, "5 images for 2 frames in 1 pair"),
        ([(0, 0), (40, 0), (0, 40)], "polygons like"),
        (True, "give an"),
        ({"column": [500, 600, 600], "row": [0, 0, 50]}, "covers no pixel"),
        ("absent.png", "mask: absent.png does not exist"),
    ],
)
def test_refusals_name_the_cause(mask, cause):
    with pytest.raises(LumipivError, match=cause):
        lumipiv.measure(drift(), mask=mask)


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "m.npy", np.array([OUTLINE], object))
    with pytest.raises(LumipivError, match=r"cannot read m\.npy"):
        lumipiv.measure(drift(), mask=tmp_path / "m.npy")
