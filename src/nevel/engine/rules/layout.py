"""Reshapes and transpositions. A transposition is put off until it meets its inverse."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from nevel.array import Shape
from nevel.engine.ir import Native, Step, Store, Use, Value
from nevel.engine.native.axes import axes_of, strides_of
from nevel.engine.native.movement import copy_kernel
from nevel.engine.rewrite import Writer
from nevel.engine.rules.matching import OpRules
from nevel.engine.rules.primitives import constant, inverse, order_of, transposed
from nevel.engine.rules.windows import window

rules = OpRules()

_MOST_PARTS = 16  # of a concatenation; each takes a kernel, which has to be compiled


@rules.op("Reshape", "Identity", "Reshape.dx", "Identity.dx")
def _(w: Writer, step: Step) -> Value:
    return step.inputs[0]


@rules.op("Sink", "Sink.dx")
def _(w: Writer, step: Step) -> list[Value]:
    return [constant(w, float(step.backward), output.shape) for output in step.outputs]


@rules.op("Transpose.dx")
def _(w: Writer, dy: Value, axes: tuple[int, ...]) -> Value:
    return transposed(w, dy, inverse([axis % dy.ndim for axis in axes]))


@rules.op("Transpose")
def _(w: Writer, x: Value, axes: tuple[int, ...]) -> Value:
    return transposed(w, x, [axis % x.ndim for axis in axes])


@rules.on("Permute")
def simplify(w: Writer, step: Step) -> Value | None:
    (value,), axes = step.inputs, order_of(step.output) or ()
    moving = [axis for axis in axes if value.shape[axis] != 1]
    if earlier := order_of(value):
        return transposed(w, value.step.inputs[0], [earlier[axis] for axis in axes])
    return value if moving == sorted(moving) else None


@rules.on("View")
def collapse(w: Writer, step: Step) -> Value | None:
    (value,) = step.inputs
    return value if value.base is not value or value.shape == step.output.shape else None


@rules.on("Store")
def lend_as_it_lies(w: Writer, step: Step) -> Sequence[Value] | None:
    store, (value,) = step.action, step.inputs
    assert isinstance(store, Store)
    if store.lends and (axes := order_of(value)):
        return w.emit_all(replace(store, axes=axes), value.step.inputs, [])
    return None


@rules.op("Concatenate")
def _(w: Writer, step: Step, axis: int, y_shape: Shape) -> Value | None:
    if len(step.inputs) > _MOST_PARTS:
        return None
    axes = order_of(*step.inputs) or tuple(range(len(y_shape)))
    back, axis = inverse(axes), axes[axis]
    parts, shape = [transposed(w, x, back) for x in step.inputs], tuple(y_shape[a] for a in back)
    uses, start, strides = [], 0, strides_of(shape)
    for position, part in enumerate(parts):
        walk = axes_of(part.shape, strides_of(part.shape), strides)
        uses.append(Use(copy_kernel(walk, (0, start * strides[axis])), (position, -1)))
        start += part.shape[axis]
    return transposed(w, w.emit(Native(tuple(uses)), parts, shape), axes)


@rules.op("Concatenate.dx")
def _(w: Writer, step: Step, dy: Value, axis: int, x_shape: Sequence[Shape]) -> list[Value] | None:
    if len(x_shape) > _MOST_PARTS:
        return None
    starts = list(itertools.accumulate((shape[axis] for shape in x_shape), initial=0))
    along = [int(each == axis % dy.ndim) for each in range(dy.ndim)]
    return [
        window(w, dy, [starts[part] * each for each in along], [1] * dy.ndim, x_shape[part])
        for part in step.routine.writes
    ]
