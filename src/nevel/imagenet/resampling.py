"""From a view of an image to a finished sample, by an antialiased bilinear filter."""

import functools
import math
from collections.abc import Callable

import numpy as np
from PIL import Image

from nevel.array.storage import address_of
from nevel.base import settings
from nevel.engine.native import target
from nevel.imagenet.cuts import Span, View
from nevel.imagenet.output import Output

Resample = Callable[[View, np.ndarray], None]
"""Writes a view into a sample."""


def resampling(output: Output) -> Resample:
    """A generated kernel where there can be one, and otherwise Pillow, which is within a level."""
    if settings.tier is settings.Tier.NATIVE and target.SUPPORTED:
        from nevel.imagenet import kernel

        if kernel.can_write(output):
            return functools.partial(_natively, kernel.resampler(output), output)
    return functools.partial(_with_pillow, output)


class Taps:
    """How the `size` results along one axis are blended from `available` source pixels.

    Result `i` is the sum over `k` of `weights[k, i] * source[used][firsts[i] + k]`. Every such
    index lies within `used`, whatever the span: the kernel relies on that.
    """

    def __init__(self, available: int, span: Span, size: int, reverse: bool) -> None:
        step = span.length / size
        radius = max(step, 1)
        centres = span.start + (np.arange(size) + 0.5) * step - 0.5
        centres = centres.clip(-0.5, available - 0.5)[:: -1 if reverse else 1]
        firsts = np.floor(centres - radius) + 1
        count = min(int((np.ceil(centres + radius) - firsts).max()), available)
        firsts = firsts.clip(0, available - count).astype(np.int64)
        weights = np.maximum(radius - abs(firsts + np.arange(count)[:, None] - centres), 0)
        self.used = slice(int(firsts.min()), int(firsts.max()) + count)
        self.firsts = firsts - self.used.start
        self.weights = (weights / weights.sum(0)).astype(np.float32, order="C")
        self.arguments = address_of(self.firsts), address_of(self.weights), count


_taps = functools.lru_cache(maxsize=1024)(Taps)  # crops are of a few hundred lengths


def _cropped(view: View) -> tuple[np.ndarray, Span, Span]:
    """The pixels that the filter may see, and the cut's place within them."""
    pixels, (rows, columns, _, isolated) = view
    if not isolated:
        return pixels, rows, columns
    top, left = int(rows.start), int(columns.start)
    seen = pixels[top : math.ceil(rows.end), left : math.ceil(columns.end)]
    return seen, Span(rows.start - top, rows.length), Span(columns.start - left, columns.length)


def _natively(kernel: Callable[..., None], output: Output, view: View, sample: np.ndarray) -> None:
    pixels, rows, columns = _cropped(view)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (4,) or not pixels.size:
        raise ValueError(f"Cannot resample {pixels.dtype} pixels of shape {pixels.shape}.")
    if (sample.shape, sample.dtype) != (output.shape, output.dtype) or not sample.flags.carray:
        raise ValueError(f"A sample must be a writable, contiguous array that fits {output}.")
    down = _taps(pixels.shape[0], rows, output.height, False)
    across = _taps(pixels.shape[1], columns, output.width, view.cut.mirror)
    source = pixels[down.used, across.used]
    if source.strides[1:] != (4, 1):
        source = source.copy()
    line = np.empty(source.shape[1:], np.float32)
    memory = address_of(source), source.strides[0], len(line), address_of(line), address_of(sample)
    kernel(*memory, *down.arguments, *across.arguments)


def _with_pillow(output: Output, view: View, sample: np.ndarray) -> None:
    pixels, rows, columns = _cropped(view)
    height, width = pixels.shape[:2]
    image = Image.frombuffer("RGBX", (width, height), np.ascontiguousarray(pixels).data)
    box = max(columns.start, 0), max(rows.start, 0), min(columns.end, width), min(rows.end, height)
    resized = np.asarray(image.resize(output.size[::-1], Image.Resampling.BILINEAR, box))
    output.write(resized[:, ::-1] if view.cut.mirror else resized, sample)
