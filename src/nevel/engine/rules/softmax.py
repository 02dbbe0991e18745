"""Softmax, its logarithm and its loss, with their gradients."""

from collections.abc import Callable

import numpy as np

from nevel.engine.formula import Term
from nevel.engine.ir import Host, Step, Value
from nevel.engine.rewrite import Writer
from nevel.engine.rules.matching import OpRules
from nevel.engine.rules.primitives import along_rows, moved
from nevel.ops.labels import check_labels

rules = OpRules()

_MOST_CLASSES = 2**24  # labels travel as floats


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
