"""Each step of the `mxnet` back end against its definition. `test_peers.py` has MXNet's own."""

import colorsys
import itertools
import math
from argparse import Namespace
from random import Random

import numpy as np
import pytest

from nevel.imagenet import colors
from nevel.imagenet.augmentation import Augmentation, CenterCrop
from nevel.imagenet.errors import FlagError, PictureError
from nevel.imagenet.flags import with_defaults
from nevel.imagenet.picture import Picture
from tests.imagenet.helpers import encoded, largest_gap, scene

PIXELS = scene(20, 30)
GRAY = PIXELS @ [0.114, 0.587, 0.299]
NO_CROP = {"random_resized_crop": 0, "min_random_aspect_ratio": 1, "max_random_aspect_ratio": 1}


def augmentation(size=(8, 8), **flags):
    return Augmentation.from_flags(with_defaults(Namespace(**flags)), size)


def coordinates(height, width):
    """An image whose red is each pixel's row, and whose green is its column."""
    return np.dstack(np.mgrid[:height, :width, :1]).astype(np.float32)


def spy(monkeypatch, *names):
    calls = []
    for name in names:
        monkeypatch.setattr(colors, name, lambda x, by, name=name: calls.append((name, by)) or x)
    return calls


class Scripted(Random):
    def __init__(self, *draws):
        self.draws, self.ranges = iter(draws), []

    def uniform(self, least, most):
        self.ranges.append((least, most))
        return next(self.draws)

    randint = uniform


def test_the_warp_is_the_stated_matrix_about_the_center():
    flags = {"max_random_shear_ratio": 0.3, "max_random_rotate_angle": 40, "max_random_scale": 2}
    m, t, k, r = draws = 0.2, 25, 1.5, 1.2
    warper, random = augmentation(random_resized_crop=0, **flags), Scripted(*draws)
    warped = warper.warp(coordinates(40, 60), random)
    assert random.ranges == [(-0.3, 0.3), (-40, 40), (1, 2), (0.75, 1.33)]
    assert warped.shape == (60, 90, 3) and (warped[0, 0] == 255).all()
    p, cos, sin = 2 * k / (1 + r), math.cos(math.radians(t)), math.sin(math.radians(t))
    q = r * p
    matrix = np.array([[p * cos - m * q * sin, p * sin + m * q * cos], [-q * sin, q * cos]])
    for x, y in [(45, 30), (60, 25), (35, 40)]:
        source = warped[y, x, 1::-1]
        np.testing.assert_allclose(matrix @ (source - (30, 20)) + (45, 30), (x, y), atol=0.06)


def test_there_is_a_warp_only_if_a_flag_asks_for_one():
    assert augmentation().warp(PIXELS, Random(0)) is PIXELS
    assert augmentation(**NO_CROP).warp(PIXELS, Random(0)) is PIXELS
    assert not np.array_equal(augmentation(random_resized_crop=0).warp(PIXELS, Random(0)), PIXELS)
    augmentation(max_random_rotate_angle=5).warp(PIXELS, random := Scripted(0, 0, 1, 1))
    assert random.ranges[2:] == [(1, 1), (1, 1)]
    assert augmentation(min_random_aspect_ratio=None, max_random_aspect_ratio=0.25).ratios == (
        0.75,
        1.25,
    )


def windows(cropper, height, width, count):
    """The top, left, height and width of crops, as read off their pixels."""
    image, random = coordinates(height, width), Random(0)
    crops = np.array([cropper.crop(image, random)[..., :2] for _ in range(count)])
    steps = crops[:, 4, 4] - crops[:, 3, 3]
    return np.rint(np.hstack([crops[:, 3, 3] + 0.5 - 3.5 * steps, 8 * steps])).T


def test_resized_crops_have_the_stated_distribution():
    top, left, rows, columns = windows(augmentation(), 90, 120, 3000)
    random = np.random.default_rng(0)
    area, ratio = random.uniform(0.05, 1, 50_000) * 90 * 120, random.uniform(0.75, 1.33, 50_000)
    sides = random.permuted(np.rint(np.sqrt([area * ratio, area / ratio])), axis=0)
    high, wide = sides[:, (sides[0] <= 90) & (sides[1] <= 120)].astype(int)
    expected = random.integers(91 - high), random.integers(121 - wide), high * wide, high / wide
    for ours, theirs in zip((top, left, rows * columns, rows / columns), expected, strict=True):
        assert largest_gap(ours, theirs) < 0.035


def test_where_no_crop_fits_the_middle_is_cut_unresized():
    assert windows(augmentation(min_random_area=0.9), 9, 100, 1).ravel().tolist() == [0, 46, 8, 8]


def test_squares_and_plain_crops_take_every_size_and_place():
    squares = augmentation(**NO_CROP, min_crop_size=9, max_crop_size=11, random_crop=1)
    top, left, rows, columns = windows(squares, 11, 13, 200)
    assert (set(rows), set(top), set(left)) == ({9, 10, 11}, {0, 1, 2}, {0, 1, 2, 3, 4})
    assert (rows == columns).all()
    places = windows(augmentation(**NO_CROP, random_crop=1), 9, 10, 100)
    assert set(zip(*places, strict=True)) == set(itertools.product((0, 1), (0, 1, 2), [8], [8]))
    with pytest.raises(PictureError, match="at 30x10, it is smaller than --max-crop-size 11"):
        squares.crop(PIXELS[:10], Random(0))


@pytest.mark.parametrize("factor", [0.6, 1.7])
def test_brightness_contrast_and_saturation(factor):
    for jitter, anchor in [
        (colors.brightness, 0),
        (colors.contrast, GRAY.mean()),
        (colors.saturation, GRAY[..., None]),
    ]:
        expected = (factor * PIXELS + (1 - factor) * anchor).clip(0, 255)
        np.testing.assert_allclose(jitter(PIXELS, factor), expected, atol=0.9)


def test_they_come_in_any_order_with_uniform_factors(monkeypatch):
    limits = {"brightness": 0.1, "contrast": 0.2, "saturation": 0.4}
    calls, jitter, random = spy(monkeypatch, *limits), augmentation(**limits), Random(0)
    for _ in range(1000):
        jitter.recolor(PIXELS, random)
    orders = np.reshape([name for name, _ in calls], (-1, 3))
    assert set(map(tuple, orders)) == set(itertools.permutations(limits))
    for name, most in limits.items():
        factors = [factor for called, factor in calls if called == name]
        assert largest_gap(factors, np.linspace(1 - most, 1 + most, 1000)) < 0.06


@pytest.mark.parametrize("shifts", [(40, 20, -60), (-70, -30, 200)])
def test_hue_lightness_and_saturation_are_shifted_and_clamped(shifts):
    def shifted(rgb):
        hls = np.add(colorsys.rgb_to_hls(*rgb / 255), np.divide(shifts, (180, 255, 255)))
        return colorsys.hls_to_rgb(*hls.clip(0, 1))

    expected = 255 * np.apply_along_axis(shifted, 2, PIXELS[:8])
    assert abs(colors.shift_hls(PIXELS[:8], shifts) - expected).mean() < 1


def test_lighting_adds_the_principal_components():
    first = 55.46 * np.array([-0.5675, -0.5808, -0.5836])
    second = 4.794 * np.array([0.7192, -0.0045, -0.6948])
    third = 1.148 * np.array([0.4009, -0.8140, 0.4203])
    expected = np.floor(PIXELS + 2 * first - 3 * second + 9 * third).clip(0, 255)
    np.testing.assert_array_equal(colors.lighting(PIXELS, [2, -3, 9]), expected)


def test_shifts_and_lighting_are_drawn_as_stated(monkeypatch):
    calls, random = spy(monkeypatch, "shift_hls", "lighting"), Random(0)
    jitter = augmentation(max_random_h=10, max_random_l=50, max_random_s=90, pca_noise=0.1)
    for _ in range(2000):
        jitter.recolor(PIXELS, random)
    shifts, amounts = (np.array([by for _, by in calls[i::2]]) for i in (0, 1))
    u = np.random.default_rng(0).random((20_000, 2)) @ [0.2, 0.8]
    for drawn, most in zip(shifts.T, (10, 50, 90), strict=True):
        assert largest_gap(drawn, np.trunc(most * (2 * u - 1))) < 0.035
    np.testing.assert_allclose(np.cov(amounts.T), 0.01 * np.eye(3), atol=0.001)


@pytest.mark.parametrize("flag, share", [(0, 0), (1, 0.5)])
def test_half_are_mirrored(flag, share):
    mirror, picture = augmentation(random_mirror=flag), Picture(encoded(PIXELS))
    mirrored = [mirror(picture, Random(i)).cut.mirror for i in range(400)]
    assert np.mean(mirrored) == pytest.approx(share, rel=0.15)


def test_a_sliver_is_not_enlarged_without_bound():
    with pytest.raises(PictureError, match="would grow to 512000x256"):
        CenterCrop((224, 224), 256)(Picture(encoded(scene(1, 2000))), Random())


@pytest.mark.parametrize(
    "flags, message",
    [
        ({"random_crop": 1}, "need --random-resized-crop 0"),
        ({"max_random_scale": 2}, "need --random-resized-crop 0"),
        ({"min_crop_size": 5, "max_crop_size": 9}, "need --random-resized-crop 0"),
        ({"max_crop_size": 9}, "--min-crop-size and --max-crop-size give the range -1 to 9"),
        ({"min_random_area": 2}, "--min-random-area and"),
        ({"min_random_aspect_ratio": None}, "--min-random-aspect-ratio and"),
        ({"contrast": math.nan}, "--contrast is nan"),
        ({"max_random_h": -3}, "--max-random-h is -3"),
    ],
)
def test_flags_that_make_no_sense_are_refused(flags, message):
    with pytest.raises(FlagError, match=message):
        augmentation(**flags)
