"""`Scan`, a loop with carried state: the primitive, the word for it, and its gradient."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from nevel.engine.formula import Formula
from nevel.engine.gradients import RULES, Gradients, backward
from nevel.engine.graphs import Graph
from nevel.engine.primitives import Action, Map, MatMul, Permute, Reduce
from nevel.engine.values import Type, Value, emit, writer
from nevel.engine.vocabulary import zeros

Item = TypeVar("Item")


@dataclass(frozen=True)
class Scan(Action):
    """Runs `body` for `length` turns, and stacks each of its outputs along a new first axis.

    The inputs are the initial carries, then the sequences, then the invariants. The body takes the
    carries, one slice of each sequence and the invariants. It gives the next carries, and may give
    further results. The stack of a carry is longer by one, because it also holds the initial value:
    at its start, or at its end if the loop runs in `reverse`.
    """

    body: Graph
    length: int
    carries: int
    sequences: int
    reverse: bool = False

    def kinds(self, inputs: Sequence[Item]) -> tuple[Sequence[Item], ...]:
        """The carries, the sequences and the invariants among the loop's or the body's inputs."""
        end = self.carries + self.sequences
        return inputs[: self.carries], inputs[self.carries : end], inputs[end:]

    @property
    def types(self) -> list[Type]:
        return [
            ((self.length + (position < self.carries), *y.shape), y.dtype)
            for position, y in enumerate(self.body.outputs)
        ]

    def before(self, stack: Value) -> Value:
        """What a carry was at the start of each turn."""
        return stack[1:] if self.reverse else stack[:-1]

    def after(self, stack: Value) -> Value:
        return stack[:-1] if self.reverse else stack[1:]

    def trimmed(self, outputs: Sequence[Value]) -> tuple[Action, Sequence[Value]]:
        kept = [i for i, y in enumerate(outputs) if i < self.carries or y.readers]
        body = _part(self.body, self.body.inputs, [self.body.outputs[i] for i in kept])
        return replace(self, body=body), [outputs[i] for i in kept]

    def demands(self, inputs: Sequence[Type], outputs: list[Type]) -> Iterator[tuple[bool, str]]:
        """What the verifier checks."""
        carries, slices, invariants = self.kinds([x.type for x in self.body.inputs])
        sequences = [((self.length, *shape), dtype) for shape, dtype in slices]
        following = [y.type for y in self.body.outputs[: self.carries]]
        yield self.length > 0, "it must make a turn"
        yield inputs == [*carries, *sequences, *invariants], "the body takes other inputs"
        yield following == carries, "a carry must keep its shape and type"
        yield outputs == self.types, "the body gives other outputs"


def scan(
    function: Callable[..., Any],
    carries: Sequence[Value],
    sequences: Sequence[Value],
    invariants: Sequence[Value] = (),
    reverse: bool = False,
) -> tuple[list[Value], list[Value]]:
    """Call `function(*carries, *slices, *invariants)` along the first axis of `sequences`.

    It returns the next carries and then any further results, and may use no other values than its
    arguments. `scan` gives the final carries, and each result of every turn, stacked in the order
    of the sequences.

    The gradient reads those stacks and computes all other values of a turn again. So it pays to
    return what is dear to compute: a plan does not keep a further result that nothing reads.
    """
    lengths = {x.shape[0] if x.ndim else 0 for x in sequences}
    if len(lengths) != 1 or 0 in lengths:
        raise ValueError(f"`sequences` are {sequences}, but need one common length of at least 1.")
    slices = [(x.shape[1:], x.dtype) for x in sequences]
    graph = Graph(function, [*(x.type for x in carries), *slices, *(x.type for x in invariants)])
    if [y.type for y in graph.outputs[: len(carries)]] != [x.type for x in carries]:
        raise ValueError(f"`function` gives {graph.outputs}, which must start like {carries}.")
    loop = Scan(graph, lengths.pop(), len(carries), len(sequences), reverse)
    pairs = list(zip(graph.inputs, (*carries, *sequences, *invariants), strict=True))
    stacks = _emit(loop, graph.outputs, *map(dict, loop.kinds(pairs)))
    carried, further = stacks[: len(carries)], stacks[len(carries) :]
    return [y[0 if reverse else -1] for y in carried], [*map(loop.after, carried), *further]


def _emit(
    loop: Scan,
    results: Sequence[Value],
    carries: Mapping[Value, Value],
    sequences: Mapping[Value, Value],
    invariants: Mapping[Value, Value],
) -> Sequence[Value]:
    """A loop over the part of `loop.body` that makes `results`, less what no turn changes.

    The mappings lead from values of the body, not only from its inputs, to values outside.
    """
    fixed = _followed(loop.body, invariants)
    outside = {**carries, **{x: y for x, y in sequences.items() if x not in fixed}, **fixed}
    offered = list(outside)
    read = [offered[position] for position in _part(loop.body, offered, results).read]
    inputs = list(dict.fromkeys([*carries, *read]))
    moving = sum(x not in fixed for x in inputs) - len(carries)
    body = _part(loop.body, inputs, results)
    action = Scan(body, loop.length, len(carries), moving, loop.reverse)
    return writer().emit_all(action, [outside[x] for x in inputs], action.types)


def _followed(graph: Graph, given: Mapping[Value, Value]) -> dict[Value, Value]:
    """Emit the steps that follow from the `given` values alone, and tell what each has become."""
    known = dict(given)
    for step in graph.steps:
        if all(x in known for x in step.inputs):
            made = writer().emit_all(step.action, [known[x] for x in step.inputs], step.types)
            for old, new in zip(step.outputs, made, strict=True):
                known.setdefault(old, new)
    return known


def _part(graph: Graph, inputs: Sequence[Value], outputs: Sequence[Value]) -> Graph:
    """The steps that lead from some values of `graph` to some others."""

    def function(*given: Value) -> list[Value]:
        known = _followed(graph, dict(zip(inputs, given, strict=True)))
        return [known[y] for y in outputs]

    return Graph(function, [x.type for x in inputs])


# The gradient


def of_scan(
    loop: Scan, dys: Gradients, xs: list[Value], ys: list[Value], needs: list[bool]
) -> Gradients:
    """A loop the other way, which carries the gradients of the carries."""
    body, count = loop.body, loop.carries
    floats = [i for i in range(count) if ys[i].dtype.kind == "f"]
    others = [i for i in range(count, len(xs)) if needs[i]]
    seeds = {i: loop.before(dy) if i < count else dy for i, dy in enumerate(dys) if dy}
    _, sequences, invariants = loop.kinds(xs)
    inner: list[Value] = []
    found: dict[int, Value] = {}

    def turn(*values: Value) -> list[Value]:
        inputs, rest = values[: len(xs)], values[len(xs) :]
        carried = dict(zip(floats, rest, strict=False))
        seeded = dict(zip(seeds, rest[len(floats) :], strict=True))
        arriving = [(carried if i < count else seeded).get(i) for i in range(len(ys))]
        inner.extend(body(*inputs))
        dxs = backward(body, inputs, arriving, [*floats, *others])
        found.update((i, dx) for i in others if (dx := dxs[i]))
        for i in floats:
            dx = dxs[i] or zeros(*inputs[i].type)
            found[i] = dx + seeded[i] if i in seeded else dx
        return [found[i] for i in sorted(found)]

    last = 0 if loop.reverse else -1
    finals = [dy[last] if (dy := dys[i]) else zeros(*xs[i].type) for i in floats]
    slices = [body.outputs[i].type for i in (*floats, *seeds)]
    graph = Graph(turn, [*(x.type for x in body.inputs), *slices])
    moving, fixed = graph.inputs[: count + loop.sequences], loop.kinds(graph.inputs)[2]
    carries = dict(zip(graph.inputs[len(xs) :], finals, strict=False))
    stacks = {
        **dict(zip(inner, [*map(loop.after, ys[:count]), *ys[count:]], strict=True)),
        **dict(zip(moving, [*map(loop.before, ys[:count]), *sequences], strict=True)),
        **dict(zip(graph.inputs[len(xs) + len(floats) :], seeds.values(), strict=True)),
    }

    # The gradient of an invariant is a sum over the turns, which is taken after the loop.
    terms = {i: _terms(dx) for i, dx in found.items() if i >= len(moving)}
    wanted = [dx for i, dx in found.items() if count <= i < len(moving)]
    wanted += [x for each in terms.values() for term in each for x in _factors(term)]
    further = [x for x in dict.fromkeys(wanted) if x not in stacks]
    back = replace(loop, body=graph, reverse=not loop.reverse)
    results = [*(found[i] for i in floats), *further]
    outside = dict(zip(fixed, invariants, strict=False))
    made = _emit(back, results, carries, stacks, outside)
    stacks.update(zip(further, made[len(floats) :], strict=True))

    dxs = {i: stack[-1 - last] for i, stack in zip(floats, made, strict=False)}
    for i in found.keys() - floats:
        sums = (_over_all_turns(term, stacks) for term in terms.get(i, ()))
        dxs[i] = functools.reduce(operator.add, sums) if i in terms else stacks[found[i]]
    return [dxs.get(i) for i in range(len(xs))]


RULES[Scan] = of_scan


def _terms(total: Value) -> list[Value]:
    """The values of its own shape that `total` is the sum of."""
    step, addition = total.step, Map(Formula.trace(operator.add, [total.dtype] * 2))
    if step.action == addition and all(x.shape == total.shape for x in step.inputs):
        return [term for x in step.inputs for term in _terms(x)]
    return [total]


def _is_a_sum(term: Value) -> bool:
    """As the gradient of a bias is. Taking it after the loop keeps the rows of a batch apart."""
    match term.step.action:
        case Reduce("add", formula, domain):
            return formula.is_identity and term.step.inputs[0].shape == domain
    return False


def _factors(term: Value) -> list[Value]:
    """The values whose stacks `_over_all_turns` needs."""
    if _is_a_sum(term):
        return list(term.step.inputs)
    if not isinstance(term.step.action, MatMul):
        return [term]
    return [x.step.inputs[0] if isinstance(x.step.action, Permute) else x for x in term.step.inputs]


def _over_all_turns(term: Value, stacks: Mapping[Value, Value]) -> Value:
    """The sum of `term`. For a matrix product, that is one product with the turns in its depth."""
    if _is_a_sum(term):
        (x,) = term.step.inputs
        axes = [1 + axis for axis in range(x.ndim) if x.shape[axis] != term.shape[axis]]
        return stacks[x].sum((0, *axes)).reshape(term.shape)
    if not isinstance(term.step.action, MatMul):
        return stacks[term].sum(0)

    def stacked(x: Value) -> Value:
        if not isinstance(action := x.step.action, Permute):
            return stacks[x]
        return stacks[x.step.inputs[0]].transpose([0, *(axis + 1 for axis in action.axes)])

    a, b = map(stacked, term.step.inputs)
    depth = a.shape[0] * a.shape[-1]
    left = a.moveaxis(0, -2).reshape(*a.shape[1:-1], depth)
    right = b.moveaxis(0, -3).reshape(*b.shape[1:-2], depth, b.shape[-1])
    return emit(MatMul(), [left, right], *term.type)
