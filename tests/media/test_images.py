import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from nevel.media.images import MAX_PIXELS, ImageError, read_image, write_image
from nnabla.utils.image_utils import imsave


def png(width, height, depth, color_type, scanlines):
    """A PNG file made from its specification, since Pillow cannot write 16-bit color."""

    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + zlib.crc32(kind + body).to_bytes(4)

    header = struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0)
    body = zlib.compress(b"".join(b"\0" + line for line in scanlines))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", body) + chunk(b"IEND", b"")
    )


def rgb_tiff(pixels, order, deflate):
    height, width, _ = pixels.shape
    strip = pixels.astype(order + "u2").tobytes()
    strip = zlib.compress(strip) if deflate else strip
    tags = {256: width, 257: height, 258: 16, 259: 8 if deflate else 1, 262: 2, 273: 122, 277: 3}
    tags |= {278: height, 279: len(strip)}
    head = (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, len(tags))
    entries = [struct.pack(order + "HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items()]
    return head + b"".join(entries) + bytes(4) + strip


def noise(shape, dtype):
    return np.random.RandomState(0).randint(np.iinfo(dtype).max + 1, size=shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize(("color_type", "channels"), [(0, 1), (4, 2), (2, 3), (6, 4)])
def test_png_keeps_its_depth_and_channels(tmp_path, dtype, color_type, channels):
    pixels = noise((4, 6, channels), dtype)
    lines = [line.astype(">" + dtype).tobytes() for line in pixels]
    (tmp_path / "a.png").write_bytes(png(6, 4, 8 * pixels.itemsize, color_type, lines))
    read = read_image(tmp_path / "a.png")
    np.testing.assert_array_equal(read, pixels.transpose(2, 0, 1), strict=True)


@pytest.mark.parametrize("deflate", [False, True])
@pytest.mark.parametrize("order", "<>")
def test_16_bit_color_tiff_keeps_both_bytes(tmp_path, order, deflate):
    pixels = noise((4, 6, 3), "u2")
    (tmp_path / "a.tif").write_bytes(rgb_tiff(pixels, order, deflate))
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), pixels.transpose(2, 0, 1))


def test_one_bit_white_is_255(tmp_path):
    (tmp_path / "a.png").write_bytes(png(3, 1, 1, 0, [bytes([0b10100000])]))
    assert read_image(tmp_path / "a.png").tolist() == [[[255, 0, 255]]]


@pytest.mark.parametrize(("options", "alpha"), [({}, []), ({"transparency": 1}, [[255, 0]])])
def test_palette_is_looked_up(tmp_path, options, alpha):
    image = Image.frombytes("P", (2, 1), bytes([0, 1]))
    image.putpalette([10, 20, 30, 40, 50, 60])
    image.save(tmp_path / "a.png", **options)
    assert read_image(tmp_path / "a.png")[:, 0].tolist() == [[10, 40], [20, 50], [30, 60], *alpha]


def test_cmyk_becomes_rgb(tmp_path):
    Image.new("CMYK", (8, 8), (255, 0, 0, 0)).save(tmp_path / "cyan.jpg")
    np.testing.assert_allclose(read_image(tmp_path / "cyan.jpg")[:, 0, 0], [0, 255, 255], atol=2)


def test_exif_orientation_applies_only_on_request(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned clockwise
    Image.fromarray(noise((4, 6), "u1")).save(tmp_path / "a.jpg", exif=exif)
    stored = read_image(tmp_path / "a.jpg")
    assert stored.shape == (1, 4, 6)
    turned = np.rot90(stored, -1, axes=(1, 2))
    np.testing.assert_array_equal(read_image(tmp_path / "a.jpg", upright=True), turned)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [8193, 10_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    (tmp_path / "big.png").write_bytes(png(side, side, 8, 0, []))
    with pytest.raises(ImageError, match=rf"big\.png.*{MAX_PIXELS:,} pixels"):
        read_image(tmp_path / "big.png")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp", "a.gif", "a.tif"])
def test_a_cut_file_is_named(tmp_path, name):
    write_image(tmp_path / name, noise((3, 16, 16), "u1"))
    whole = (tmp_path / name).read_bytes()
    for length in range(0, len(whole) - 40, 29):
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(ImageError, match=name):
            read_image(tmp_path / name)


@pytest.mark.parametrize(("channels", "dtype"), [(1, "u1"), (2, "u1"), (4, "u1"), (1, "u2")])
def test_what_is_written_is_read_back(tmp_path, channels, dtype):
    pixels = noise((channels, 4, 6), dtype)
    write_image(tmp_path / "a.PNG", pixels)
    np.testing.assert_array_equal(read_image(tmp_path / "a.PNG"), pixels, strict=True)


@pytest.mark.parametrize("pixels", [np.zeros((1, 2, 2)), np.zeros((5, 2, 2), "u2")])
def test_an_array_that_would_lose_data_is_not_written(tmp_path, pixels):
    with pytest.raises(ImageError, match=str(pixels.dtype)):
        write_image(tmp_path / "a.png", pixels)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("pixels", "options", "expected"),
    [
        (np.array([[0.1, 0.999]]), {}, [[25, 254]]),
        (np.array([[False, True]]), {"as_uint16": True}, [[0, 65535]]),
        (np.uint8([[1, 255]]), {"as_uint16": True}, [[256, 65280]]),
        (np.uint8([[1, 255]]), {"as_uint16": True, "auto_scale": False}, [[1, 255]]),
        (np.uint8([[[1, 2, 3]]]), {}, [[[1, 2, 3]]]),
        (np.uint8([[[1, 2, 3]]]), {"channel_first": True}, [[1, 2, 3]]),
    ],
)
def test_imsave(tmp_path, pixels, options, expected):
    imsave(tmp_path / "a.png", pixels, **options)
    assert np.array(Image.open(tmp_path / "a.png")).tolist() == expected


def test_imsave_refuses_floats_beyond_one(tmp_path):
    with pytest.raises(ValueError, match=r"a\.png: float64 pixels"):
        imsave(tmp_path / "a.png", np.array([[0.0, 255]]))
