"""Operators that move, repeat, cut or pad elements, or tell their shape."""

import itertools
import math

import numpy as np

from nevel.convert.errors import Refusal
from nevel.convert.onnx.importing.rules.table import rule
from nevel.convert.onnx.importing.values import INDEX, Value, apply, concatenate, constant

_BORDERS = {"reflect": "reflect", "edge": "repeat"}

rule("Identity", direct=True)(lambda x: x)
rule("Shape", direct=True)(lambda x, *, start=0, end=None: constant(x.shape[start:end], INDEX))
rule("Size", direct=True)(lambda x: constant(x.size, INDEX))
rule("Concat", direct=True)(lambda *x, axis: concatenate(x, axis))
rule("Flatten", direct=True)(
    lambda x, *, axis: x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
)


@rule("Transpose", direct=True)
def transpose(x: Value, *, perm: list[int] | None = None) -> Value:
    return x.transpose(*(reversed(range(x.ndim)) if perm is None else perm))


@rule("Reshape", direct=True)
def reshape(x: Value, shape: list[int], *, allowzero: int = 0) -> Value:
    return x.reshape(*(size if size or allowzero else x.shape[i] for i, size in enumerate(shape)))


@rule("Squeeze", direct=True)
def squeeze(x: Value, axes: list[int] | None = None) -> Value:
    blank = np.broadcast_to(False, x.shape)
    return x.reshape(
        *blank.squeeze(None if axes is None else tuple(np.ravel(axes).astype(int))).shape
    )


@rule("Unsqueeze", direct=True)
def unsqueeze(x: Value, axes: list[int]) -> Value:
    return x.reshape(*np.expand_dims(np.broadcast_to(False, x.shape), axes).shape)


@rule("Expand", direct=True)
def expand(x: Value, shape: list[int]) -> Value:
    return x.expand(shape)


@rule("Tile")
def tile(x: Value, repeats: list[int]) -> Value:
    pairs = list(zip(x.shape, repeats, strict=True))
    if 0 in repeats:
        return constant(np.zeros([size * count for size, count in pairs], x.dtype))
    if all(1 in pair for pair in pairs):  # Broadcast can follow the batch size
        return x.expand([size * count for size, count in pairs])
    return apply("Tile", x, reps=repeats)


@rule("Slice", direct=True)
def slice_(
    x: Value,
    starts: list[int],
    ends: list[int],
    axes: list[int] | None = None,
    steps: list[int] | None = None,
) -> Value:
    key = [slice(None)] * x.ndim
    bounds = zip(axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True)
    for axis, start, end, step in bounds:
        # Going down from before the first element, Python takes nothing and ONNX takes that one.
        key[x.axis(axis)] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(key)]


@rule("Split", direct=True)
def split_(
    x: Value, split: list[int] | None = None, *, axis: int, n_outputs: int, num_outputs: int = 0
) -> list[Value]:
    size, count = x.shape[x.axis(axis)], num_outputs or n_outputs
    if split is not None and sum(split) != size:
        raise Refusal(f"the parts {split} do not add up to the size {size}")
    ends = list(itertools.accumulate(split or [-(-size // count)] * count, initial=0))
    return [x.cut(axis, start, stop) for start, stop in itertools.pairwise(ends)]


@rule("Pad")
def pad(
    x: Value,
    pads: list[int],
    value: float | list[float] = 0,
    axes: list[int] | None = None,
    *,
    mode: str,
) -> Value:
    margins = np.zeros((2, x.ndim), int)
    margins[:, slice(None) if axes is None else axes] = np.reshape(pads, (2, -1))
    if mode == "constant":
        return x.pad(margins[0].tolist(), margins[1].tolist(), np.asarray(value).item())
    x, margins = x.pad(*np.minimum(margins, 0).tolist()), np.maximum(margins, 0).T
    if mode in _BORDERS:
        return apply("Pad", x, pad_width=margins.ravel().tolist(), mode=_BORDERS[mode])
    if mode != "wrap":
        raise Refusal(f"the mode {mode!r} is unknown")
    for axis, pair in enumerate(margins):
        if pair.any():
            x = apply(
                "Gather", x, constant(np.pad(np.arange(x.shape[axis]), pair, "wrap")), axis=axis
            )
    return x


@rule("DepthToSpace")
def depth_to_space(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    (n, _, height, width), b = x.shape, blocksize
    if mode == "DCR":
        blocks = x.reshape(n, b, b, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(n, -1, b, b, height, width).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(n, -1, height * b, width * b)


@rule("SpaceToDepth")
def space_to_depth(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    (n, channels, height, width), b = x.shape, blocksize
    blocks = x.reshape(n, channels, height // b, b, width // b, b)
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return blocks.transpose(*order).reshape(n, -1, height // b, width // b)
