"""From a view of an image to a finished sample, by an antialiased bilinear filter."""

import functools
import math
from collections.abc import Callable

import numpy as np
from PIL import Image

from nevel.base import settings
from nevel.engine.array.blocks import address_of
from nevel.engine.native import target
from nevel.imagenet import kernel
from nevel.imagenet.cuts import Span, View
from nevel.imagenet.output import Output


def resampling(output: Output) -> Callable[[View, np.ndarray], None]:
    """The function that writes a view into a sample.

    It is a generated kernel where there can be one, and otherwise Pillow, which is within a level.
    """
    if settings.tier is settings.Tier.NATIVE and target.is_supported() and kernel.can_write(output):
        return functools.partial(_natively, kernel.resampler(output), output)
    return functools.partial(_with_pillow, output)


def _seen(span: Span, size: int, isolated: bool) -> slice:
    """The pixels of one axis that the filter may look at."""
    reach = 0 if isolated else max(span.length / size, 1)
    return slice(max(int(span.start - reach), 0), math.ceil(span.start + span.length + reach))


def _natively(run: Callable[..., None], output: Output, view: View, sample: np.ndarray) -> None:
    pixels, (rows, columns, mirror, isolated) = view
    down, across = _seen(rows, output.height, isolated), _seen(columns, output.width, isolated)
    source = pixels[down, across]
    if source.dtype != np.uint8 or source.shape[2:] != (3,) or not source.size:
        raise ValueError(f"Cannot resample {source.dtype} pixels of shape {source.shape}.")
    if sample.shape != output.shape or sample.dtype != output.dtype or not sample.flags.carray:
        raise ValueError(f"A sample must be a writable, contiguous array that fits {output}.")
    if source.strides[1:] != (3, 1):
        source = source.copy()
    height, width, _ = source.shape
    vertical = _filter(height, rows.start - down.start, rows.length, output.height, False)
    horizontal = _filter(width, columns.start - across.start, columns.length, output.width, mirror)
    scratch = np.empty(kernel.scratch_floats(output, vertical[1], horizontal[1], width), np.float32)
    memory = address_of(source), source.strides[0], address_of(sample), address_of(scratch)
    run(*memory, *vertical, *horizontal)


def _filter(
    available: int, start: float, length: float, size: int, mirror: bool
) -> tuple[int, int, float, float]:
    """The kernel's arguments for one axis."""
    step = length / size
    taps = min(math.ceil(2 * max(step, 1)), available)
    return (available, taps, start + length, -step) if mirror else (available, taps, start, step)


def _with_pillow(output: Output, view: View, sample: np.ndarray) -> None:
    pixels, (rows, columns, mirror, isolated) = view
    down, across = _seen(rows, output.height, isolated), _seen(columns, output.width, isolated)
    image = Image.fromarray(pixels[down, across])
    left, top = columns.start - across.start, rows.start - down.start
    right, bottom = min(left + columns.length, image.width), min(top + rows.length, image.height)
    box = max(left, 0), max(top, 0), right, bottom
    resized = np.asarray(image.resize(output.size[::-1], Image.Resampling.BILINEAR, box))
    output.write(resized[:, ::-1] if mirror else resized, sample)
