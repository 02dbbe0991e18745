"""A graph for any batch size, from graphs for three.

Rules know only fixed shapes. So the network is translated for several batch sizes, and the few
constants that come out differently are computed in the graph instead, from the size of an input.
"""

from collections.abc import Sequence

import numpy as np

from nevel.convert.errors import ConversionError, UnsupportedError
from nevel.convert.onnx.exporting.draft import Draft, Entry, Sizes
from nevel.convert.onnx.exporting.source import Source
from nevel.convert.onnx.exporting.tensors import Tensor, constant, ints, node
from nevel.convert.onnx.exporting.walk import translate

BATCH = "batch"
_TRIED = (211, 223, 233)
"""Two fix a line and the third checks it. As large primes, they match no other axis by chance."""


def for_any_batch(source: Source, opset: int) -> Draft:
    fault = f"The batch size of {source.place} cannot be left open"
    if not any(-1 in source.variables[name].shape.dim for name in source.inputs):
        raise ConversionError(f"{fault}: its inputs were saved with fixed shapes.")
    drafts = [translate(source, opset, size) for size in _TRIED]
    draft = drafts[0]
    for entry, *others in zip(*(each.entries for each in drafts), strict=False):
        if any(other != entry for other in others):
            raise UnsupportedError(f"{fault}: {entry.outputs[0]!r} depends on it.")
    draft.inputs = {name: _sizes([each.inputs[name] for each in drafts]) for name in draft.inputs}
    draft.outputs = {name: _sizes([d.outputs[name] for d in drafts]) for name in draft.outputs}

    shapes = {entry.inputs[1] for entry in draft.entries if _may_infer_a_size(entry)}
    body, draft.entries, size = draft.entries, [], _batch_size(draft)
    for name, values in list(draft.literals.items()):
        tried = [each.literals[name] for each in drafts]
        if all(np.array_equal(values, other, equal_nan=True) for other in tried):
            continue
        if (line := _line(tried)) is None:
            raise UnsupportedError(f"{fault}: {name!r} is not in proportion to it.")
        slope, offset = line
        if name in shapes and np.count_nonzero(slope) == 1:
            draft.literals[name] = np.where(slope, -1, values)
        else:
            del draft.literals[name]
            count = size.as_float() if values.dtype.kind == "f" else size
            draft.add({name: count * constant(slope) + constant(offset)}, name)
    draft.entries += body
    return draft


def _sizes(shapes: Sequence[Sizes]) -> Sizes:
    axes = zip(*shapes, strict=True)
    return tuple(BATCH if s == _TRIED else s[0] if len(set(s)) == 1 else None for s in axes)


def _may_infer_a_size(entry: Entry) -> bool:
    return entry.kind == "Reshape" and not entry.attributes


def _batch_size(draft: Draft) -> Tensor:
    name, sizes = next(item for item in draft.inputs.items() if BATCH in item[1])
    return node("Shape", (len(sizes),), draft.input(name)).take(ints(sizes.index(BATCH)), 0)


def _line(tried: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray] | None:
    """The slope and offset by which these values follow the batch size, if they do."""
    if len({each.shape for each in tried}) > 1:
        return None
    slope = (tried[1] - tried[0]) // (_TRIED[1] - _TRIED[0])
    offset = tried[0] - slope * _TRIED[0]
    fits = all(np.array_equal(slope * n + offset, y) for n, y in zip(_TRIED, tried, strict=True))
    return (slope, offset) if fits else None
