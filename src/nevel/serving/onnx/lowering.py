"""From the expressions that rules write to a compiled function of arrays."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from nevel.convert.onnx.importing.purpose import carrier
from nevel.convert.onnx.importing.values import MOST_SIZES, Step, Value, steps_behind
from nevel.engine import values as engine
from nevel.engine.compiled import Runtime
from nevel.engine.primitives import Library
from nevel.engine.sizes import evaluator, is_open
from nevel.engine.vocabulary import concatenate, counted, library_call
from nevel.ops.inlining import compiled
from nevel.serving import randomness

Source = Callable[[Sequence[np.ndarray], Sequence[int]], np.ndarray]
"""Gives an array from those at hand, and from the values of the unknowns."""


class Computation:
    """Gives an array for each of `results`, from arrays for the outputs of the step `fed`."""

    def __init__(self, results: Sequence[Value], fed: Step, runtime: Runtime) -> None:
        made = {identity(y): y for y in results if y.step not in (None, fed) and 0 not in y.shape}
        steps = steps_behind(made.values())
        read = [*made.values(), *(x for step in steps for x in step.inputs)]
        given = {(x.step, x.index): x for x in read if x.step and not x.step.emit}
        self._inputs = [_given(x, fed) for x in given.values()]

        def function(*inputs: engine.Value) -> list[engine.Value]:
            lowering = _Lowering(dict(zip(given, inputs, strict=True)), runtime)
            for step in steps:
                lowering.add(step)
            return [lowering.value(y) for y in made.values()]

        types = [(x.shape, carrier(x.dtype)) for x in given.values()]
        self._compiled = compiled(function, types, runtime) if made else None
        places = {key: place for place, key in enumerate(made, len(fed.shapes))}
        self._results = [_result(y, places.get(identity(y)), fed) for y in results]
        self.is_fresh = [places.pop(identity(y), None) is not None for y in results]
        """For each result, whether it is the only one to refer to its memory."""

    def __call__(self, arrays: list[np.ndarray], sizes: Sequence[int]) -> list[np.ndarray]:
        if self._compiled:
            arrays = arrays + self._compiled([each(arrays, sizes) for each in self._inputs], sizes)
        return [each(arrays, sizes) for each in self._results]


def identity(x: Value) -> Hashable:
    """The same for values that are copies of each other."""
    return (x.step, x.index, x.dtype) if x.step else x


def _given(x: Value, fed: Step) -> Source:
    assert x.step
    if x.step is fed:
        return _result(x, None, fed)
    method, shape = x.step.arguments["method"], evaluator(x.shape)
    return lambda arrays, sizes: getattr(randomness.generator(), method)(shape(sizes), np.float32)


def _result(y: Value, place: int | None, fed: Step) -> Source:
    """It refers to no step, so that a stage does not keep its trace alive."""
    dtype, shape = y.dtype, y.shape
    if (place := y.index if y.step is fed else place) is not None:
        return lambda arrays, sizes: arrays[place]
    if y.array is None:
        empty = evaluator(shape)
        return lambda arrays, sizes: np.empty(empty(sizes), dtype)
    if y.holds_sizes:
        numbers = evaluator(n if is_open(n) else 0 for n in y.array.flat)
        plain = np.array([0 if is_open(n) else n for n in y.array.flat], dtype)
        return lambda arrays, sizes: (plain + np.array(numbers(sizes), dtype)).reshape(shape)
    array = y.array.astype(dtype)
    return lambda arrays, sizes: array


class _Lowering:
    """Emits steps as the engine's primitives, each value in the `carrier` of its type."""

    def __init__(self, given: dict[Any, engine.Value], runtime: Runtime) -> None:
        self._values, self._runtime = given, runtime

    def add(self, step: Step) -> None:
        if step.emit:
            for index, output in enumerate(step.emit([self.value(x) for x in step.inputs])):
                self._values[step, index] = output

    def value(self, x: Value) -> engine.Value:
        if x.array is None:
            return self._values[x.step, x.index].astype(carrier(x.dtype))
        if x.holds_sizes:
            parts = [_number(each, carrier(x.dtype)) for each in x.array.flat]
            return concatenate(parts, 0).reshape(x.shape)
        core = x.array[(*(slice(None if stride else 1) for stride in x.array.strides), ...)]
        return self._constant(core).astype(carrier(x.dtype)).broadcast_to(x.shape)

    def _constant(self, array: np.ndarray) -> engine.Value:
        dtype = carrier(array.dtype)
        if array.size <= MOST_SIZES:
            return engine.constant(array.astype(dtype), dtype)
        if array.dtype == dtype:
            return self._runtime.weight(array)
        bits = self._runtime.weight(array.view(f"u{array.itemsize}"))
        return library_call(_DECODING, [bits], [(array.shape, dtype)], array.dtype)[0]


def _number(number: Any, dtype: np.dtype) -> engine.Value:
    return counted(number, 1).astype(dtype) if is_open(number) else engine.constant([number], dtype)


def _decoded(bits: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return bits.view(dtype)


_DECODING = Library(_decoded)
