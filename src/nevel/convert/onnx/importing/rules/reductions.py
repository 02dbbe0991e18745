"""Sums, extremes and ranks."""

from collections.abc import Callable

import numpy as np

from nevel.convert.onnx.importing.rules.elementwise import whole
from nevel.convert.onnx.importing.rules.indexing import gather_elements
from nevel.convert.onnx.importing.rules.table import Translation, rule, rules
from nevel.convert.onnx.importing.values import INDEX, Value, apply, apply_all

Reduce = Callable[[Value, str], Value]


def _log_sum_exp(x: Value, over: Reduce) -> Value:
    top = apply("ResetInf", over(x, "Max"))
    return apply("Log", over(apply("Exp", x - top), "Sum")) + top


_REDUCTIONS: dict[str, Callable[[Value, Reduce], Value]] = {
    "Sum": lambda x, over: over(x, "Sum"),
    "Mean": lambda x, over: whole(over(x, "Mean")),
    "Prod": lambda x, over: over(x, "Prod"),
    "Max": lambda x, over: over(x, "Max"),
    "Min": lambda x, over: over(x, "Min"),
    "SumSquare": lambda x, over: over(x * x, "Sum"),
    "L1": lambda x, over: over(abs(x), "Sum"),
    "L2": lambda x, over: whole(over(abs(x), "Norm")),
    "LogSum": lambda x, over: whole(apply("Log", over(x, "Sum"))),
    "LogSumExp": lambda x, over: whole(_log_sum_exp(x, over)),
}


def _reduction(formula: Callable[[Value, Reduce], Value]) -> Translation:
    def reduce(
        x: Value, axes: list[int] | None = None, *, keepdims: int, noop_with_empty_axes: int = 0
    ) -> Value:
        named = [] if axes is None else np.ravel(axes).tolist()
        gone = set(map(x.axis, named or range(0 if noop_with_empty_axes else x.ndim)))
        y = formula(x, lambda terms, kind: terms.reduce(kind, gone))
        return y.reshape(*(n for axis, n in enumerate(y.shape) if keepdims or axis not in gone))

    return reduce


def place_of(extreme: str, x: Value, axis: int, keep: bool) -> Value:
    return apply(extreme, x, axes=[x.axis(axis)], keep_dims=keep, only_index=True).typed(INDEX)


def _arg(extreme: str) -> Translation:
    def arg(x: Value, *, axis: int, keepdims: int, select_last_index: int = 0) -> Value:
        if not select_last_index:
            return place_of(extreme, x, axis, bool(keepdims))
        from_the_end = place_of(extreme, apply("Flip", x, axes=[axis]), axis, bool(keepdims))
        return (x.shape[axis] - 1 - from_the_end).typed(INDEX)

    return arg


def _running(kind: str) -> Translation:
    def running(x: Value, axis: int, *, exclusive: int, reverse: int) -> Value:
        return apply(kind, x, axis=np.asarray(axis).item(), exclusive=exclusive, reverse=reverse)

    return running


rules(**{f"Reduce{kind}": _reduction(formula) for kind, formula in _REDUCTIONS.items()})
rules(
    ArgMax=_arg("Max"), ArgMin=_arg("Min"), CumSum=_running("CumSum"), CumProd=_running("CumProd")
)


@rule("TopK", ignores=("sorted",))
def top_k(x: Value, k: int | list[int], *, axis: int, largest: int = 1) -> list[Value]:
    """Sort keeps equals in order, as ONNX asks. Gathering gives the values a true gradient."""
    order = apply("Sort", x, axis=axis, reverse=largest, only_index=True).typed(INDEX)
    places = order.cut(axis, 0, np.asarray(k).item())
    return [gather_elements(x, places, axis=axis), places]


@rule("Unique")
def unique(x: Value, *, sorted: int, axis: int | None = None) -> list[Value]:
    extras = {"with_index": True, "with_inverse": True, "with_counts": True}
    along = {"flatten": True} if axis is None else {"flatten": False, "axis": x.axis(axis)}
    values, *places = apply_all("Unique", x, sorted=sorted, **along, **extras)
    return [values, *(each.typed(INDEX) for each in places)]
