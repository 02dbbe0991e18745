"""What the evaluating back ends share: a graph becomes a list of calls on numbered arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from nevel.engine.formula import Formula, Instruction
from nevel.engine.graphs import Graph, Group, Rules
from nevel.engine.primitives import Action
from nevel.engine.scan import Scan
from nevel.engine.values import Step, Value, Writer

Function = Callable[..., Any]
Translation = Callable[[Any, Step], Function]
"""Given an action and its step, a function from the inputs to the output, or to a list of them."""

plain = Rules()
"""Removes what only differentiation needs."""


@plain.on("Surrogate")
def without_surrogate(w: Writer, step: Step) -> Value:
    return step.inputs[0]


class Backend:
    """Translations of the primitives, and of the operations of formulas."""

    def __init__(self, operation: Callable[[Instruction], Function]) -> None:
        self._operation = operation
        self._translations: dict[type[Action] | str, Translation] = {Group: self._whole}

    def translates(self, kind: type[Action] | str) -> Callable[[Translation], Translation]:
        """Register how to compute a primitive, or the groups that have the label `kind`."""

        def register(translation: Translation) -> Translation:
            self._translations[kind] = translation
            return translation

        return register

    def step(self, step: Step) -> Function:
        action, known = step.action, self._translations
        special = known.get(action.label) if isinstance(action, Group) else None
        return (special or known[type(action)])(action, step)

    def formula(self, formula: Formula) -> Function:
        """A function of arrays that broadcast. With several results, it gives a list."""
        calls = [
            (self._operation(each), each.arguments, [position])
            for position, each in enumerate(formula.code)
            if position >= formula.arity
        ]
        if (
            len(calls) == 1
            and calls[0][1] == tuple(range(formula.arity))
            and len(formula.results) == 1
        ):
            return calls[0][0]
        return _sequence(calls, len(formula.code), formula.results, len(formula.results) > 1)

    def graph(self, graph: Graph) -> Callable[..., list[Any]]:
        """A function from the graph's inputs to its outputs, which may be views of anything."""
        if self not in graph.derived:
            is_plain = all(step.action.name not in plain.by_name for step in graph.steps)
            own = graph if is_plain else graph.rewritten(plain)
            values = [*own.inputs, *(value for step in own.steps for value in step.outputs)]
            number = {value: position for position, value in enumerate(values)}.__getitem__
            calls = [
                (self.step(step), tuple(map(number, step.inputs)), list(map(number, step.outputs)))
                for step in own.steps
            ]
            graph.derived[self] = _sequence(
                calls, len(values), list(map(number, own.outputs)), True
            )
        return graph.derived[self]

    def stacks_with(self, stack: Callable[[list[Any]], Any]) -> None:
        """Register how to join arrays along a new first axis, which is all that a `Scan` needs."""
        self._translations[Scan] = lambda loop, step: _looped(loop, self.graph(loop.body), stack)

    def _whole(self, action: Group, step: Step) -> Function:
        function = self.graph(action.graph)
        return function if len(step.outputs) > 1 else lambda *inputs: function(*inputs)[0]


def _looped(loop: Scan, body: Function, stack: Function) -> Function:
    order = slice(None, None, -1 if loop.reverse else 1)

    def run(*inputs: Any) -> Any:
        carries, sequences, invariants = loop.kinds(inputs)
        columns = [[x] for x in carries] + [[] for _ in loop.body.outputs[loop.carries :]]
        for turn in range(loop.length)[order]:
            results = body(*carries, *[x[turn] for x in sequences], *invariants)
            carries = results[: loop.carries]
            for column, result in zip(columns, results, strict=True):
                column.append(result)
        stacks = [stack(column[order]) for column in columns]
        return stacks if len(stacks) > 1 else stacks[0]

    return run


def _sequence(
    calls: Sequence[tuple[Function, Sequence[int], Sequence[int]]],
    count: int,
    results: Sequence[int],
    listed: bool,
) -> Function:
    """Each call reads and writes some of `count` places, which are emptied after their last use."""
    last = {place: number for number, (_, reads, _) in enumerate(calls) for place in reads}
    spent: list[list[int]] = [[] for _ in calls]
    for place in last.keys() - set(results):
        spent[last[place]].append(place)
    program = [(*call, dead) for call, dead in zip(calls, spent, strict=True)]

    def run(*inputs: Any) -> Any:
        places: list[Any] = [*inputs, *[None] * (count - len(inputs))]
        for function, reads, writes, dead in program:
            made = function(*[places[place] for place in reads])
            if len(writes) == 1:
                places[writes[0]] = made
            else:
                places[writes[0] : writes[-1] + 1] = made
            for place in dead:
                places[place] = None
        return [places[place] for place in results] if listed else places[results[0]]

    return run
