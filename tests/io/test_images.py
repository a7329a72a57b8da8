import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from recordings import drift

from lumipiv.io.frames import FileFrames
from lumipiv.io.images import UnreadableFrame, count_pages

FRAME = drift()[0]
DEEP = FRAME.astype(np.uint16) * 15 + 7  # 12 bits, with low bits that matter
INVERTED = np.tile(np.arange(255, -1, -1, dtype=np.uint16) * 257, (3, 1))


def read(path, page=0):
    return FileFrames([path], [count_pages(path) or 1]).read(page)


def colour(frame, *alpha):
    return np.stack([frame] * 3 + [np.full_like(frame, value) for value in alpha], axis=-1)


@pytest.mark.parametrize(
    ("stored", "how", "meant"),
    [
        (FRAME, {}, FRAME),
        (DEEP, {"bitspersample": 12}, DEEP),
        (DEEP, {"byteorder": ">"}, DEEP),
        (DEEP, {"compression": "lzw", "predictor": True}, DEEP),
        (DEEP, {"compression": "zlib", "tile": (32, 32)}, DEEP),
        (FRAME, {"compression": "packbits", "bigtiff": True}, FRAME),
        (FRAME / 256, {}, FRAME / 256),
        (DEEP.astype(np.int16) - 500, {}, DEEP - 500.0),
        (colour(DEEP, 9), {"photometric": "rgb"}, DEEP),
        (np.stack([FRAME] * 3), {"photometric": "rgb", "planarconfig": "separate"}, FRAME),
        (255 - FRAME, {"photometric": "miniswhite"}, FRAME),
        (255 - FRAME, {"photometric": "palette", "colormap": INVERTED}, FRAME * 257.0),
    ],
)
def test_tiffs_keep_every_bit(tmp_path, stored, how, meant):
    tifffile.imwrite(tmp_path / "f.TIF", stored, **how)
    frame = read(tmp_path / "f.TIF")
    assert frame.dtype in (np.uint8, np.uint16, np.float32)
    np.testing.assert_array_equal(frame, meant)


@pytest.mark.parametrize(
    ("stored", "meant"),
    [(FRAME, FRAME), (DEEP, DEEP), (colour(FRAME, 0), FRAME), (colour(DEEP), DEEP), (colour(DEEP)[..., :2], DEEP)],
)
def test_pngs_keep_every_bit(tmp_path, stored, meant):
    (tmp_path / "f.png").write_bytes(imagecodecs.png_encode(np.ascontiguousarray(stored)))
    np.testing.assert_array_equal(read(tmp_path / "f.png"), meant)


@pytest.mark.parametrize("name", ["f.png", "f.bmp"])
def test_a_palette_is_applied(tmp_path, name):
    picture = Image.fromarray(255 - FRAME)
    picture.putpalette([255 - level for level in range(256) for _ in "rgb"])
    picture.save(tmp_path / name)
    np.testing.assert_array_equal(read(tmp_path / name), FRAME)


def test_a_jpeg_is_turned_as_a_viewer_turns_it(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(FRAME)).save(tmp_path / "f.jpeg", quality=100, exif=exif)
    np.testing.assert_allclose(read(tmp_path / "f.jpeg"), FRAME, atol=3)


@pytest.mark.parametrize("how", [{"photometric": "minisblack"}, {"imagej": True}, {"imagej": True, "truncate": True}])
def test_each_page_of_a_stack_is_a_frame(tmp_path, how):
    frames = drift(5)
    tifffile.imwrite(tmp_path / "s.tif", frames, **how)
    assert count_pages(tmp_path / "s.tif") == 5
    np.testing.assert_array_equal([read(tmp_path / "s.tif", page) for page in range(5)], frames)


def test_a_thumbnail_is_no_frame(tmp_path):
    with tifffile.TiffWriter(tmp_path / "f.tif") as file:
        file.write(FRAME)
        file.write(FRAME[::4, ::4], subfiletype=1)
    assert count_pages(tmp_path / "f.tif") == 1


def test_a_stack_that_is_cut_off_keeps_its_whole_pages(tmp_path):
    frames, path = drift(6), tmp_path / "s.tif"
    tifffile.imwrite(path, frames)
    path.write_bytes(path.read_bytes()[: int(3.5 * FRAME.size)])
    np.testing.assert_array_equal(read(path, 2), frames[2])
    with pytest.raises(UnreadableFrame, match=r"s\.tif\[3\]"):
        read(path, 3)


@pytest.mark.parametrize("kept", [0, 0.002, 0.6])
@pytest.mark.parametrize("name", ["f.png", "f.bmp", "f.jpg", "f.tif"])
@pytest.mark.parametrize("pixels", [FRAME, colour(FRAME)])
def test_a_file_that_is_cut_off_is_named(tmp_path, name, kept, pixels):
    path = tmp_path / name
    Image.fromarray(pixels).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(UnreadableFrame, match=name):
        read(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("size", [(9000, 9000), (10000, 10000), (60000, 60000), (40000, 40)])
def test_a_huge_image_is_refused_from_its_header(tmp_path, size):
    data = bytearray(imagecodecs.png_encode(FRAME))
    data[16:24] = struct.pack(">II", *size)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "f.png").write_bytes(data)
    with pytest.raises(UnreadableFrame, match="over the limit of 80 megapixels"):
        read(tmp_path / "f.png")
