from dataclasses import replace
from random import Random

import numpy as np
import pytest

from nevel.imagenet import kernel
from nevel.imagenet.cuts import CentralCut, Cut, Span, View
from nevel.imagenet.output import Output
from nevel.imagenet.picture import Picture
from nevel.imagenet.resampling import resampling
from tests.imagenet.helpers import encoded, scene

PLAIN = Output(3, 12, 16, "NCHW", np.dtype("f4"), (0.0, 0.0, 0.0), (1.0, 1.0, 1.0))
NORMAL = replace(PLAIN, mean=(120.0, 110.0, 100.0), std=(58.0, 57.0, 56.0))
OUTPUTS = [
    NORMAL,
    replace(NORMAL, channels=4, height=5, width=19, dtype=np.dtype("f2")),
    replace(NORMAL, height=1, width=3, layout="NHWC", dtype=np.dtype("f2")),
    replace(NORMAL, channels=4, width=13, layout="NHWC"),
]


def filter_matrix(available, span, size, isolated):
    step, pixels = span.length / size, np.arange(available)
    centers = span.start + (np.arange(size)[:, None] + 0.5) * step
    weights = np.maximum(1 - abs(pixels + 0.5 - centers) / max(step, 1), 0)
    if isolated:
        weights *= (pixels + 1 > span.start) & (pixels < span.end)
    return weights / weights.sum(1, keepdims=True)


def by_definition(view, output):
    pixels, (rows, columns, mirror, isolated) = view
    down = filter_matrix(pixels.shape[0], rows, output.height, isolated)
    across = filter_matrix(pixels.shape[1], columns, output.width, isolated)
    return (down @ pixels.transpose(2, 0, 1) @ across.T)[..., :: -1 if mirror else 1]


def random_view(random):
    def span(side):
        length = random.uniform(min(side, 1), side)
        fractional = Span(random.uniform(0, side - length), length)
        return random.choice([Span(0, side), Span(*map(int, fractional)), fractional])

    height, width = (random.choice([1, 2, 21, 22, random.randint(1, 150)]) for _ in "hw")
    pixels = np.frombuffer(random.randbytes(height * width * 3), np.uint8).reshape(height, width, 3)
    return View(pixels, Cut(span(height), span(width), *random.choices([False, True], k=2)))


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("tier, tolerance", [("native", 0.58), ("interpret", 1.1)])
def test_random_cuts_follow_the_definition(use_tier, output, tier, tolerance):
    use_tier(tier)
    resample = resampling(output)
    for seed in range(60):
        view = random_view(Random(seed))
        fenced = np.full((3, *output.shape), np.nan, output.dtype)
        resample(view, fenced[1])
        assert np.isnan(fenced[::2]).all()
        planes = fenced[1] if output.layout == "NCHW" else fenced[1].transpose(2, 0, 1)
        levels = planes[:3] * np.reshape(output.std, (3, 1, 1)) + np.reshape(output.mean, (3, 1, 1))
        np.testing.assert_allclose(levels, by_definition(view, output), atol=tolerance)
        assert not planes[3:].any()


def test_the_kernel_stays_within_its_memory_whatever_the_cut():
    """Outside the image lie levels that the result would show. Around the scratch lie NaNs."""
    run, random = kernel.resampler(PLAIN), Random(0)
    for _ in range(100):
        height, width = random.randint(1, 40), random.randint(1, 40)
        around = np.full((height + 2, width + 2, 3), 255, np.uint8)
        (source := around[1:-1, 1:-1])[...] = 7
        axes = [
            (side, random.randint(1, side), random.uniform(-99, 99), random.uniform(-9, 9))
            for side in (height, width)
        ]
        floats = kernel.scratch_floats(PLAIN, axes[0][1], axes[1][1], width)
        scratch, sample = np.full(floats + 16, np.nan, "f4"), np.zeros(PLAIN.shape, "f4")
        memory = source.ctypes.data, source.strides[0], sample.ctypes.data, scratch[8:].ctypes.data
        run(*memory, *axes[0], *axes[1])
        assert np.isnan(scratch[:8]).all() and np.isnan(scratch[-8:]).all()
        assert (np.isnan(sample) | (sample == 7)).all()  # NaN where no pixel is under the filter


def test_memory_that_does_not_fit_is_refused(use_tier):
    use_tier("native")
    pixels, sample = scene(9, 9), np.zeros(PLAIN.shape, "f4")
    for bad in (pixels[..., :2], pixels.astype(int), pixels[:0]):
        with pytest.raises(ValueError, match="Cannot resample"):
            resampling(PLAIN)(View.whole(bad), sample)
    for bad in (sample[:2], sample.astype("f2"), sample[::-1]):
        with pytest.raises(ValueError, match="A sample must be"):
            resampling(PLAIN)(View.whole(pixels), bad)


@pytest.mark.parametrize("side, shape", [(31, (31, 41)), (35, (18, 23)), (130, (17, 18))])
def test_halving_stops_while_the_cut_is_as_large_as_the_sample(side, shape):
    ramps = np.dstack(np.mgrid[:side, : side + 10, :1]).astype(np.uint8)
    views = [
        CentralCut(PLAIN.size, halving, 16)(Picture(encoded(ramps, quality=100)), Random())
        for halving in (True, False)
    ]
    assert views[0].pixels.shape[:2] == shape
    assert abs(by_definition(views[0], PLAIN) - by_definition(views[1], PLAIN)).mean() < 1.5
