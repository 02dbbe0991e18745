"""A network as one compiled program, which serves every batch size that its functions allow."""

import collections
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.random import RandomState

from nevel.engine.compiled import Compiled, Runtime
from nevel.engine.formula import FLOAT, INDEX
from nevel.engine.traces import Traces
from nevel.engine.values import Value
from nevel.ops.call import Call
from nevel.ops.inlining import compiled, inline
from nevel.serving import randomness
from nevel.serving.networks.recipe import Recipe

Arrays = Mapping[str, np.ndarray]


def changed_names(recipe: Recipe, weights: Arrays) -> list[str]:
    """What the functions' effects change. Rounding a zero point that is whole changes nothing."""

    def is_whole(name: str) -> bool:
        return name in weights and not (weights[name] % 1).any()

    return [
        step.inputs[position]
        for step, call in zip(recipe.steps, recipe.calls(recipe.batch_size), strict=True)
        for position in call.changed_inputs
        if not (step.op.name == "QuantizeLinear" and is_whole(step.inputs[position]))
    ]


def is_traceable(recipe: Recipe, passes: int, weights: Arrays) -> bool:
    """Whether all shapes are known beforehand, and nothing would see what an effect changes."""
    if recipe.losses or any(s.op.sized_by_data or s.op.preparations for s in recipe.steps):
        return False
    readers = collections.Counter(name for step in recipe.steps for name in step.inputs)
    readers.update(recipe.outputs.values())
    changed = changed_names(recipe, weights)
    return all(passes == readers[name] == 1 and name in recipe.leaves for name in changed)


class Traced:
    def __init__(self, recipe: Recipe, weights: Arrays, runtime: Runtime, is_open: bool) -> None:
        self._recipe, self._weights, self._is_open = recipe, weights, is_open
        self._runtime, self._traces = runtime, Traces(self._trace, batches={0})
        self._given = [name for name in recipe.leaves if name not in weights]
        self._draws = any(step.op.drawer for step in recipe.steps)
        self._drawing = functools.lru_cache(64)(functools.partial(_drawing_calls, recipe))
        self._only: Compiled | None = None
        """The program that serves every batch size, once there is one."""

    def start(self, given: Arrays, batch: int) -> Callable[[Arrays], list[np.ndarray]]:
        """A function from what is generated to one pass's outputs."""
        draws = [(call, self._stream(call)) for call in self._drawing(batch)] if self._draws else []

        def one_pass(generated: Arrays) -> list[np.ndarray]:
            arrays = [given[name] if name in given else generated[name] for name in self._given]
            return self.run(arrays + [call.draw(rng) for call, rng in draws], batch)

        return one_pass

    def run(self, arrays: Sequence[np.ndarray], batch: int) -> list[np.ndarray]:
        """`arrays` are the leaves that are no weights, and then the draws."""
        values = (batch,) if self._is_open else ()
        if (program := self._only) is None:
            program = self._traces.serving(values)
            if self._traces.is_complete and len(self._traces) == 1:
                self._only, self._weights = program, {}
        return program(arrays, values)

    def _stream(self, call: Call) -> RandomState:
        seed = call.args.get("seed", -1)
        return randomness.stream() if seed == -1 else RandomState(seed % 2**32)

    def _trace(self, sizes: list[Any]) -> Compiled:
        recipe, batch = self._recipe, sizes[0] if sizes else self._recipe.batch_size
        calls = recipe.calls(batch)
        types = [(recipe.shape(name, batch), FLOAT) for name in self._given] + [
            (call.draw_shape, INDEX if call.op.draws_integers else FLOAT)
            for call in calls
            if call.op.drawer
        ]

        def network(*inputs: Value) -> list[Value]:
            values = {name: self._runtime.weight(array) for name, array in self._weights.items()}
            values.update(zip(self._given, inputs, strict=False))
            draws = iter(inputs[len(self._given) :])
            for step, call in zip(recipe.steps, calls, strict=True):
                operands = [values[name] for name in step.inputs]
                results = _applied(call, operands, next(draws) if call.op.drawer else None)
                values.update(zip(step.outputs, results, strict=True))
            return [values[name].astype(FLOAT) for name in recipe.outputs.values()]

        return compiled(network, types, self._runtime)


def _applied(call: Call, operands: list[Value], draw: Value | None) -> list[Value]:
    """As in a graph, a function computes in float32 unless it passes its input's type on."""
    given = operands[0].dtype if call.op.dtype == "same" else FLOAT
    pairs = zip(operands, call.inputs, strict=True)
    results = inline(call, [x if role.integer else x.astype(given) for x, role in pairs], draw)
    dtypes = [given if name in (None, "same") else np.dtype(name) for name in call.dtypes]
    return [y.astype(dtype) for y, dtype in zip(results, dtypes, strict=True)]


def _drawing_calls(recipe: Recipe, batch: int) -> list[Call]:
    return [call for call in recipe.calls(batch) if call.op.drawer]
