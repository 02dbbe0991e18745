"""Sums and means, softmax, and the softmax loss."""

import functools
import math
from collections.abc import Callable

import numpy as np

from nevel.array import Shape
from nevel.engine.formula import Term
from nevel.engine.ir import Host, Step, Value
from nevel.engine.rewrite import Writer
from nevel.engine.rules.matching import OpRules
from nevel.engine.rules.primitives import along_rows, each, moved, summed
from nevel.ops.labels import check_labels
from nevel.ops.reductions import EXACT_TERMS

rules = OpRules()

_MOST_CLASSES = 2**24  # labels travel as floats


def _exact_sum(terms: int, x: Term) -> Term:
    """Adding and removing a large number splits each term in two. The coarse parts have so few
    digits that they add up without error, and the fine ones are too small for theirs to show."""
    large = abs(x).row_max() * 2.0 ** (terms.bit_length() + 1)
    coarse = x + large - large
    return (large < 1e38).choose(coarse.row_sum() + (x - coarse).row_sum(), x.row_sum())


@rules.op("Sum", "Mean")
def _(w: Writer, step: Step, x: Value, axes: tuple[int, ...]) -> Value:
    dropped = {axis % max(x.ndim, 1) for axis in axes}
    if 1 < x.size <= EXACT_TERMS and x.size == math.prod(x.shape[axis] for axis in dropped):
        (total,) = along_rows(w, functools.partial(_exact_sum, x.size), w.reshape(x, (1, x.size)))
    else:
        total = summed(w, dropped, x)
    return (
        total if step.action.name == "Sum" else each(w, lambda t: t / (x.size // total.size), total)
    )


@rules.op("Sum.dx", "Mean.dx")
def _(w: Writer, step: Step, dy: Value, axes: tuple[int, ...], x_shape: Shape) -> Value:
    dropped = {axis % max(len(x_shape), 1) for axis in axes}
    dy = w.reshape(dy, [1 if axis in dropped else size for axis, size in enumerate(x_shape)])
    terms = 1 if step.action.name == "Sum.dx" else math.prod(x_shape) // dy.size
    return each(w, lambda dy: dy * (1 / terms), dy, shape=x_shape)


def _softmax(x: Term) -> Term:
    powers = (x - x.row_max()).exp()
    return powers * (1 / powers.row_sum())


def _log_softmax(x: Term) -> Term:
    shifted = x - x.row_max()
    return shifted - shifted.exp().row_sum().log()


_ALONG_AXIS: dict[str, Callable[..., Term]] = {
    "Softmax": _softmax,
    "Softmax.dx": lambda dy, y: y * (dy - (dy * y).row_sum()),
    "LogSoftmax": _log_softmax,
    "LogSoftmax.dx": lambda dy, y: dy - y.exp() * dy.row_sum(),
}


@rules.op(*_ALONG_AXIS)
def _(w: Writer, step: Step, x: Value | None, dy: Value, y: Value, axis: int) -> Value:
    inputs = [moved(w, value, axis, -1) for value in ([x] if x else [dy, y])]
    return moved(w, along_rows(w, _ALONG_AXIS[step.action.name], *inputs)[0], -1, axis)


def _checked(classes: int, labels: np.ndarray) -> np.ndarray:
    check_labels("softmax_cross_entropy", labels, classes)
    return labels


def _loss(x: Term, label: Term) -> Term:
    chosen = x.column().equals(label).choose(_log_softmax(x), 0.0).row_sum()
    return (label < 0).choose(0.0, -chosen)


def _loss_gradient(x: Term, label: Term, dy: Term) -> Term:
    excess = _softmax(x) - x.column().equals(label).choose(1.0, 0.0)
    return (label < 0).choose(0.0, dy * excess)


@rules.op("SoftmaxCrossEntropy", "SoftmaxCrossEntropy.dx")
def _(w: Writer, x: Value, target: Value, dy: Value | None, axis: int) -> Value | None:
    if x.shape[axis] > _MOST_CLASSES:
        return None
    labels = w.emit(Host(_checked, (x.shape[axis],)), [target], target.shape)
    inputs = [moved(w, value, axis, -1) for value in (x, labels, dy) if value]
    return moved(w, along_rows(w, _loss_gradient if dy else _loss, *inputs)[0], -1, axis)
