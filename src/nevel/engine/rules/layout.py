"""Reshapes and transpositions. A transposition is put off until it meets its inverse."""

from collections.abc import Sequence
from dataclasses import replace

from nevel.engine.ir import Step, Store, Value
from nevel.engine.rewrite import Writer
from nevel.engine.rules.matching import OpRules
from nevel.engine.rules.primitives import constant, inverse, order_of, transposed

rules = OpRules()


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
