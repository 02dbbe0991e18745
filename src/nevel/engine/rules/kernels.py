"""The words that the rules which choose kernels are written in."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from nevel.engine.actions import Native, Use
from nevel.engine.formula import FLOAT, Formula, identity
from nevel.engine.native import vector
from nevel.engine.native.axes import Axes, Axis, axes_of, count, extent, merged, split
from nevel.engine.native.kernel import Kernel
from nevel.engine.native.loop import Loop
from nevel.engine.native.rows import Rows
from nevel.engine.primitives import Ints, Permute, Shape, Slice, View, strides_of
from nevel.engine.sizes import is_open
from nevel.engine.values import Step, Value, Writer

_TERMS_PER_SUM = 128  # longer sums go in stages: more tasks, and less rounding error


def is_native(formula: Formula) -> bool:
    return all(vector.computes(each.operation, each.dtype) for each in formula.code)


def is_ordinary(step: Step) -> bool:
    """Whether kernels can hold its values: they are not empty, and of types that it can load."""
    values = *step.inputs, *step.outputs
    return all(value.size and _can_load(value.dtype) for value in values)


@functools.cache
def _can_load(dtype: np.dtype) -> bool:
    return vector.computes("input", dtype.name)


def is_float(step: Step) -> bool:
    return is_ordinary(step) and step.output.dtype == FLOAT


def native(
    w: Writer,
    kernels: Sequence[Kernel],
    inputs: Sequence[Value],
    shape: Shape,
    dtype: np.dtype | None = None,
) -> Value:
    """The one output of kernels that all take `inputs`. By default it has the first one's type."""
    operands = (*range(len(inputs)), -1)
    uses = tuple(Use(kernel, operands) for kernel in kernels)
    return w.emit(Native(uses), inputs, shape, dtype or inputs[0].dtype)


def strided(w: Writer, value: Value, transposed: bool = True) -> tuple[Value, Ints]:
    """A value and strides in it that spell `value`, so that no slice or transposition is made."""
    action = value.step.action
    if isinstance(action, Permute) and transposed:
        base, strides = strided(w, value.step.inputs[0])
        return base, tuple(strides[axis] for axis in action.axes)
    if not isinstance(action, Slice) or any(walk.step < 0 for walk in action.walks):
        return value, strides_of(value.shape)
    base, whole = strided(w, value.step.inputs[0], transposed)
    own = tuple(s * (size != 1) for s, size in zip(action.strides(whole), value.shape, strict=True))
    reach = extent(axes_of(value.shape, own), 0)
    return w.emit(View(action.offset(whole)), [base], (reach,), value.dtype), own


def reduced(
    w: Writer,
    formula: Formula,
    inputs: Sequence[Value],
    kept: Axes,
    dropped: Axes,
    offsets: Ints,
    shape: Shape,
    combine: str = "add",
    again: bool = False,
) -> Value:
    """A `Loop` that combines the `dropped` axes into the whole of a new value.

    An open number of terms takes two stages, of which the second is marked `again`.
    """
    kept = kept or (Axis(1, (0,) * len(inputs) + (1,)),)
    size, (stages, inner) = math.prod(shape), split(dropped, _TERMS_PER_SUM)

    def loops(shape: Shape, *nests: tuple[Axes, Axes, Ints]) -> Value:
        operands = (*range(len(inputs)), -1)
        uses = tuple(Use(Loop(formula, *nest, combine), operands) for nest in nests)
        return w.emit(Native(uses), inputs, shape, formula.dtype)

    if is_open(terms := count(dropped)):
        has_no_divisor = len(dropped) == 1 and not again
        stages, inner = dropped[: not again], dropped[1:]
    else:
        has_no_divisor = (
            len(dropped) == 1 and terms > 8 * _TERMS_PER_SUM and not 8 < count(inner) < 1024
        )
    if has_no_divisor:  # so the last stage is a short one, with a kernel of its own
        (axis,), whole = dropped, (terms - 1) // _TERMS_PER_SUM
        rest = terms - whole * _TERMS_PER_SUM
        (stage,) = apart((axis.every(_TERMS_PER_SUM, whole),), size)
        beyond = tuple(start + whole * s for start, s in zip(offsets, stage.strides, strict=True))
        first = (stage, *kept), (axis.every(1, _TERMS_PER_SUM),), offsets
        parts = loops((whole + 1, size), first, (kept, (axis.every(1, rest),), beyond))
    elif not stages or count(inner) == 1:
        return loops(shape, (kept, dropped, offsets))
    else:
        parts = loops((count(stages), size), ((*apart(stages, size), *kept), inner, offsets))
    return total_of_parts(w, parts, shape, combine)


def apart(axes: Axes, size: int) -> Axes:
    """Summed axes, changed so that each of their trips has an output of `size` to itself."""
    strides = strides_of([*(axis.size for axis in axes), size])
    return tuple(Axis(a.size, (*a.strides[:-1], s)) for a, s in zip(axes, strides, strict=False))


def total_of_parts(w: Writer, parts: Value, shape: Shape, combine: str = "add") -> Value:
    kept = merged([Axis(math.prod(shape), (1, 1))])
    dropped = (Axis(parts.shape[0], (math.prod(shape), 0)),)
    return reduced(w, identity(parts.dtype), [parts], kept, dropped, (0, 0), shape, combine, True)


def along_rows(
    w: Writer, formula: Formula, inputs: Sequence[Value], shape: Shape
) -> Sequence[Value]:
    """`formula`, which may combine along the last axis, of inputs that broadcast to `shape`."""
    bases, strides = zip(*(strided(w, value, transposed=False) for value in inputs), strict=True)
    *outer, columns = axes_of(shape, *strides)
    return rows_kernel(w, Rows(formula, merged(outer), columns), bases, shape[:-1])


def rows_kernel(w: Writer, kernel: Rows, inputs: Sequence[Value], outer: Shape) -> Sequence[Value]:
    types = [
        ((*outer, kernel.width_of(result)), kernel.formula.type_of(result))
        for result in kernel.formula.results
    ]
    use = Use(kernel, (*range(len(inputs)), *range(-len(types), 0)))
    return w.emit_all(Native((use,)), inputs, types)
