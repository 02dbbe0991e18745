"""The weights of a served model, and what follows from them alone. Each is held once.

A weight is known by where it lies in memory, and is never expected to change. Programs hold the
forms that they read, such as packed panels, and find each other's here. None holds the original.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nevel.base.mapping import in_memory
from nevel.engine.array.blocks import address_of, allocate
from nevel.engine.primitives import Action, Permute, View
from nevel.engine.sizes import holds_sizes
from nevel.engine.values import Step, Value, emit


@dataclass(frozen=True)
class Weight(Action):
    """Its array, which does not take part in comparisons, is contiguous wherever it can be."""

    key: Hashable
    array: np.ndarray = field(compare=False, repr=False)

    def __str__(self) -> str:
        return "weight"


class Weights:
    def __init__(self) -> None:
        self._owners: dict[int, tuple[weakref.ref[np.ndarray], object]] = {}
        self._held: weakref.WeakValueDictionary[Hashable, np.ndarray] = (
            weakref.WeakValueDictionary()
        )

    def value(self, array: np.ndarray) -> Value:
        """`array` within a trace. A transposition or a broadcast of a weight is that weight."""
        own = array[(*(slice(None) if stride else slice(1) for stride in array.strides), ...)]
        order = sorted(range(own.ndim), key=lambda axis: -abs(own.strides[axis]))
        own = own.transpose(order)
        key = self._token(array), address_of(own), own.shape, own.strides, own.dtype
        lying = emit(Weight(key, own), [], own.shape, own.dtype)
        return lying.transpose(np.argsort(order).tolist()).broadcast_to(array.shape)

    def _token(self, array: np.ndarray) -> object:
        """What tells the owner of the memory from a later one at the same address."""
        while isinstance(array.base, np.ndarray):
            array = array.base
        if (known := self._owners.get(id(array))) is None or known[0]() is not array:
            self._owners[id(array)] = known = weakref.ref(array), object()
        return known[1]

    def hold(
        self, values: Iterable[Value], run: Callable[[Step, list[np.ndarray]], Sequence[np.ndarray]]
    ) -> dict[Value, np.ndarray]:
        """Flat arrays for constant values. Those that no program holds yet are made by `run`."""
        keys: dict[Value, Hashable] = {}

        def key_of(value: Value) -> Hashable:
            if value not in keys:
                step = value.step
                place = step.outputs.index(value)
                keys[value] = step.action, place, value.type, *map(key_of, step.inputs)
                if isinstance(step.action, Weight):
                    keys[value] = step.action.key
            return keys[value]

        def made(value: Value) -> np.ndarray:
            step = value.step
            if (array := self._held.get(key_of(value))) is not None:
                return array
            if isinstance(step.action, Weight):
                return np.require(in_memory(step.action.array), requirements=["C", "A"]).reshape(-1)
            if isinstance(step.action, View):
                return made(step.inputs[0]).view(value.dtype)[step.action.offset :][: value.size]
            results = run(step, [made(x) for x in step.inputs])
            for output, result in zip(step.outputs, results, strict=True):
                self._held[key_of(output)] = result
            return results[step.outputs.index(value)]

        found = {}
        for value in values:
            found[value] = array = made(value)
            if key_of(value) not in self._held:
                found[value] = allocate(value.size, value.dtype)
                found[value][...] = array
                self._held[key_of(value)] = found[value]  # only now, as other threads look here
        return found


def constant_steps(steps: Sequence[Step]) -> set[Step]:
    """Those that depend on weights alone, and on no open size."""
    found: set[Step] = set()
    for step in steps:
        follows = step.steady and all(value.step in found for value in step.inputs)
        if follows and not holds_sizes((step.action, step.types)):
            found.add(step)
    return found


def known_array(value: Value) -> Any:
    """The array that `value` is, if it is a weight in any order or shape. Otherwise None."""
    action = value.step.action
    if isinstance(action, Weight):
        return action.array
    if isinstance(action, Permute | View) and (x := known_array(value.step.inputs[0])) is not None:
        return x.transpose(action.axes) if isinstance(action, Permute) else x.reshape(value.shape)
    return None
