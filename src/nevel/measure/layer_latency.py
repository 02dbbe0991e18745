"""Latency as a sum of layers, each timed alone: the method of nnabla-nas."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from nevel.graph import Function, Variable, modes, walk
from nevel.measure.errors import blaming
from nevel.measure.estimator import TimeEstimator
from nevel.measure.names import key_of
from nevel.measure.replica import Graph, Replica, random_state_kept, roots_of


class _LayerSum(TimeEstimator):
    def _latency(self, key: str, replicate: Callable[[], Replica], place: str = "") -> float:
        """From the memo, from the table or, failing those, from a measurement."""
        if key not in self.memo:
            seconds = 0.0
            with self.tolerating():
                if key not in self.table:
                    with self._measuring(place + key):
                        self.table.add(key, self._seconds(replicate()))
                seconds = self.table[key]
            self.memo[key] = seconds * self.second
        return self.memo[key]


class _Visitor:
    """Collects functions. nnabla-nas's own `calc_latency_all_modules` borrows an estimator's."""

    def __init__(self) -> None:
        self._functions: list[Function] = []

    def __call__(self, function: Function) -> None:
        self._functions.append(function)

    def reset(self) -> None:
        self._functions = []


class LatencyGraphEstimator(_LayerSum):
    """Sums the functions of a graph. Those of the same type, shapes and arguments share a time."""

    @functools.cached_property
    def _visitor(self) -> _Visitor:
        return _Visitor()

    def predict(self, graph: Graph) -> float:
        return sum(latency for _, latency in self.layers(graph))

    def get_estimation(self, graph: Graph) -> float:
        return self.predict(graph)

    def layers(self, graph: Graph) -> list[tuple[Function, float]]:
        """Each function and its latency, in forward order."""
        self._visitor._functions = nodes = walk.forward_order(roots_of(graph))
        return [(node, self._function_latency(node, i)) for i, node in enumerate(nodes)]

    def _function_latency(self, node: Function, number: int) -> float:
        replicate = functools.partial(Replica.of_function, node, self.context)
        return self._latency(key_of(node), replicate, f"function {number}, ")


class LatencyEstimator(_LayerSum):
    """Sums the innermost modules of a model, each at batch size 1 and in evaluation mode."""

    def predict(self, module: Any) -> float:
        """The latency of one module, on inputs like those of its last call.

        Modules share a time if their graphs are alike, whatever they are called.
        """
        if not hasattr(module, "input_shapes"):
            raise TypeError(
                f"{module!r} does not record its `input_shapes`, as the modules of nnabla-nas do. "
                "Call it on a Variable, and give the result to a LatencyGraphEstimator."
            )
        place = f"the module {module!r} on {module.input_shapes}"
        with self.tolerating():
            with blaming(place):
                roots = self._graph_of(module)
            if key := " + ".join(map(key_of, walk.forward_order(roots))):
                replicate = functools.partial(Replica.of_graph, roots, self.context)
                return self._latency(key, replicate, f"{place}, ")
        return 0.0

    def _counts(self, part: Any) -> bool:
        """A module that was never called is no part of the network."""
        return super()._counts(part) and bool(part.input_shapes)

    def _graph_of(self, module: Any) -> list[Variable]:
        inputs = [Variable((1, *shape[1:])) for shape in module.input_shapes]
        with random_state_kept(), modes.auto_forward(False), _evaluating(module):
            return roots_of(module.call(*inputs))


@contextlib.contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """A module hands its mode down, so each of its parts gets its own back after it."""
    before = [(part, part.training) for _, part in module.get_modules()]
    try:
        for part, _ in before:
            part.training = False
        yield
    finally:
        for part, training in before:
            part.training = training
