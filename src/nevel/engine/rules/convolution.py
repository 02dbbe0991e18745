"""Convolutions and deconvolutions, with their gradients. A deconvolution is a data gradient.

Each way to convolve is a module of functions that take and give channels-last values, and return
None for what they are not good at. The first that answers is taken.
"""

from nevel.engine.ir import Step, Value
from nevel.engine.rewrite import Writer
from nevel.engine.rules import depthwise, direct, overlap, winograd
from nevel.engine.rules.geometry import Geometry
from nevel.engine.rules.matching import OpRules
from nevel.engine.rules.primitives import each, summed

rules = OpRules()

_FORWARD = [way.forward for way in (winograd, depthwise, direct)]
_DATA_GRADIENT = [way.data_gradient for way in (overlap, winograd, depthwise, direct)]
_WEIGHT_GRADIENT = [way.weight_gradient for way in (winograd, direct)]


def _named(suffix: str) -> list[str]:
    return [name + suffix for name in ("Convolution", "DepthwiseConvolution", "Deconvolution")]


@rules.op(*_named(""), *_named(".dx"))
def _(w: Writer, step: Step, weight: Value, bias: Value | None) -> Value | None:
    g = Geometry.of(step)
    ways = _FORWARD if g.transposed == step.action.name.endswith(".dx") else _DATA_GRADIENT
    images = g.layout.enter(w, step.inputs[0])
    y = next(filter(None, (way(w, g, images, weight) for way in ways)), None)
    if y is not None and bias is not None:
        y = each(w, lambda y, b: y + b, y, w.reshape(bias, (1,) * (y.ndim - 1) + y.shape[-1:]))
    return y and g.layout.leave(w, y)


@rules.op(*_named(".dweight"))
def _(w: Writer, step: Step, dy: Value, x: Value) -> Value | None:
    g = Geometry.of(step)
    images = [g.layout.enter(w, value) for value in ((x, dy) if g.transposed else (dy, x))]
    found = next(filter(None, (way(w, g, *images) for way in _WEIGHT_GRADIENT)), None)
    return found and g.layout.leave(w, found)


@rules.op(*_named(".dbias"))
def _(w: Writer, step: Step, dy: Value) -> Value:
    dy = Geometry.of(step).layout.enter(w, dy)
    return summed(w, range(dy.ndim - 1), dy)
