"""How two models differ: in their settings, their networks and their stored arrays."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import Message as AnyMessage

from nevel.formats import loops
from nevel.formats.messages import Message
from nevel.formats.model import Model
from nevel.formats.parameters import SavedParameter
from nevel.formats.solver_state import SavedState


class Difference(NamedTuple):
    place: str
    change: str


Differences = Iterator[Difference]


def differences(first: Model, second: Model, tolerance: float = 0) -> Differences:
    """Parts are paired by name, so their order and the files' formats make no difference.

    Arrays are alike if no two elements are further apart than `tolerance`.
    """

    def parameters(place: str, a: SavedParameter, b: SavedParameter) -> Differences:
        yield from _values(f"{place} need_grad", a.need_grad, b.need_grad)
        yield from arrays(place, a.array, b.array)

    def solvers(
        place: str, a: Mapping[str, SavedState], b: Mapping[str, SavedState]
    ) -> Differences:
        return _paired(f"{place} for", a, b, states)

    def states(place: str, a: SavedState, b: SavedState) -> Differences:
        yield from _values(f"{place} t", a.t, b.t)
        yield from _paired(place, a.slots, b.slots, arrays)

    def arrays(place: str, a: np.ndarray, b: np.ndarray) -> Differences:
        if a.shape != b.shape:
            yield from _values(f"{place} shape", a.shape, b.shape)
        elif (apart := ~np.isclose(a, b, rtol=0, atol=tolerance, equal_nan=True)).any():
            most = np.abs(a[apart].astype(np.float64) - b[apart]).max()
            yield Difference(place, f"{apart.sum():,} of {a.size:,} differ, by up to {most:.3g}")

    yield from _messages("", loops.unroll_all(first.proto), loops.unroll_all(second.proto))
    yield from _paired("parameter", first.parameters, second.parameters, parameters)
    yield from _paired("state of", first.states, second.states, solvers)


def _paired(
    kind: str,
    first: Mapping[str, Any],
    second: Mapping[str, Any],
    compare: Callable[[str, Any, Any], Differences],
) -> Differences:
    for name in {**first, **second}:
        place = f"{kind} {name!r}"
        if name in first and name in second:
            yield from compare(place, first[name], second[name])
        else:
            yield Difference(place, f"only in the {'first' if name in first else 'second'}")


def _messages(place: str, first: Message, second: Message) -> Differences:
    fields = dict.fromkeys(field for field, _ in (*first.ListFields(), *second.ListFields()))
    for field in fields if first != second else ():
        a, b = getattr(first, field.name), getattr(second, field.name)
        within = f"{place} {field.name}".lstrip()
        if isinstance(a, AnyMessage):
            yield from _messages(within, a, b)
        elif field.message_type is not None:
            yield from _paired(within, _by_name(a), _by_name(b), _messages)
        elif isinstance(a, str | int | float):
            yield from _values(within, a, b)
        else:
            yield from _values(within, list(a), list(b))


def _by_name(messages: Any) -> dict[str, Message]:
    """Of those that share a name, or have none, the later ones are told apart by their place."""
    named: dict[str, Message] = {}
    for index, each in enumerate(messages):
        name = each.name if hasattr(each, "name") else each.variable_name
        named[f"{name} ({index})" if name in named else name] = each
    return named


def _values(place: str, first: object, second: object) -> Differences:
    if repr(first) != repr(second):  # by which NaN is equal to itself
        yield Difference(place, f"{first!r} against {second!r}")
