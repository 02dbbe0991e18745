"""A function of arrays, compiled once for all values of its open sizes. This is how models serve.

Unlike a `Program`, it has one pass, knows no storages, and takes its weights for constants.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nevel.base import settings
from nevel.base.threads import own_count
from nevel.engine import rules
from nevel.engine.actions import Load, Store, uses_of
from nevel.engine.array.blocks import allocate
from nevel.engine.backends import on_numpy
from nevel.engine.backends.evaluation import plain
from nevel.engine.binding import Binding, Tables, Work, alone, direct_outputs, stretches
from nevel.engine.graphs import as_list, rewrite
from nevel.engine.native import helpers
from nevel.engine.native import target as targets
from nevel.engine.native.compiler import Code
from nevel.engine.native.kernel import Kernel
from nevel.engine.native.movement import copy_with_numpy, is_copy
from nevel.engine.primitives import View
from nevel.engine.program import described, kernel_of
from nevel.engine.session import run_once
from nevel.engine.values import Step, Type, Writer
from nevel.engine.weights import Weights, constant_steps

MOST_BINDINGS = 256
"""That a session keeps. Making one again costs far less than a run."""


class Runtime:
    """What the programs of one model share: its weights, and sessions for any thread to borrow."""

    def __init__(self, threads: int | None = None, bfloat16: bool = False) -> None:
        self.threads, self.bfloat16, self.weights = threads, bfloat16, Weights()
        self.weight = self.weights.value
        self.idle: list[_Session] = []


class _Bound(NamedTuple):
    binding: Binding
    inputs: list[np.ndarray]
    work: list[Work]
    outputs: list[np.ndarray | None]
    """None for those that are new at each call."""


class _Session:
    """One block of memory, in which programs take turns. It grows to the largest request."""

    def __init__(self) -> None:
        self.bound: dict[Any, _Bound] = {}
        self._block = allocate(0, np.dtype(np.uint8))

    def block_of(self, size: int) -> np.ndarray:
        if size > self._block.size:
            self.bound.clear()
            self._block = allocate(0, self._block.dtype)  # so that the two never exist together
            self._block = allocate(size + size // 4, self._block.dtype)
        return self._block


class Compiled:
    """Any number of threads may call it. Print it to see its steps."""

    def __init__(
        self, function: Callable[..., Any], types: Iterable[Type], runtime: Runtime
    ) -> None:
        """Trace `function` of values of these `types`, whose shapes may be open."""
        with Writer(plain.by_name) as w:
            inputs = [w.emit(Load(slot), [], *each) for slot, each in enumerate(types)]
            outputs = as_list(function(*inputs))
            for slot, output in enumerate(outputs):
                w.emit_all(Store(slot), [output], [])
        self.types = [output.type for output in outputs]
        self._runtime, self._key = runtime, weakref.ref(self)
        steps, target = w.steps, targets.with_bfloat16() if runtime.bfloat16 else targets.host()
        is_native = settings.tier is settings.Tier.NATIVE and targets.is_supported()
        for each in rules.NATIVE if is_native else [plain]:
            steps = rewrite(steps, each, target)
        with own_count(runtime.threads):
            self._prepare(steps, target)

    def _prepare(self, steps: Sequence[Step], target: targets.Target) -> None:
        constant = constant_steps(steps)
        varying = [step for step in steps if step not in constant]
        compiled = [step for step in steps if step not in constant or not _only_copies(step)]
        kernels = (kernel_of(use, step) for step in compiled for use in uses_of(step))
        code = helpers.load_all(kernels, target)
        read = (x.base for step in varying for x in step.inputs if x.base.step in constant)
        held = self._runtime.weights.hold(dict.fromkeys(read), lambda s, xs: _made(s, xs, code))
        self._code, self._text = code, described(varying)
        self._tables = tables = Tables(varying, held, direct_outputs(varying))
        working = [step for step in varying if not isinstance(step.action, Load | Store | View)]
        self._stretches = stretches(tables, working, code)
        loads = {s.action.slot: s.output for s in varying if isinstance(s.action, Load)}
        stores = {s.action.slot: s.inputs[0] for s in varying if isinstance(s.action, Store)}
        self._read = list(loads)
        self._inputs = [tables.view(value) for value in loads.values()]
        self._outputs = [tables.view(stores[slot]) for slot in range(len(stores))]
        tables.close()

    def __call__(
        self, arrays: Sequence[np.ndarray], values: Sequence[int] = ()
    ) -> list[np.ndarray]:
        """The outputs, which belong to the caller. `values` are those of the unknowns."""
        idle = self._runtime.idle
        try:
            session = idle.pop()
        except IndexError:
            session = _Session()
        key = self._key, *values
        if (bound := session.bound.get(key)) is None:
            bound = self._bind(session, values)
            if len(session.bound) >= MOST_BINDINGS:
                del session.bound[next(iter(session.bound))]
            session.bound[key] = bound
        for slot, place in zip(self._read, bound.inputs, strict=True):
            if arrays[slot].shape != place.shape:
                raise ValueError(f"Input {slot} has shape {arrays[slot].shape}, not {place.shape}.")
            place[...] = arrays[slot]
        pairs = zip(self._outputs, bound.outputs, strict=True)
        outputs = [view.bound(bound.binding) if y is None else y for view, y in pairs]
        for work in bound.work:
            work()
        results = [
            y.copy() if y is own else y for y, own in zip(outputs, bound.outputs, strict=True)
        ]
        idle.append(session)  # one that an error has interrupted is dropped
        return results

    def _bind(self, session: _Session, values: Sequence[int]) -> _Bound:
        binding = Binding(self._tables, values, session.block_of, self._runtime.threads)
        return _Bound(
            binding,
            [view.bound(binding) for view in self._inputs],
            [stretch.bound(binding) for stretch in self._stretches],
            [None if view.is_direct else view.bound(binding) for view in self._outputs],
        )

    def __str__(self) -> str:
        return self._text


def _only_copies(step: Step) -> bool:
    uses = uses_of(step)
    return bool(uses) and all(is_copy(use.kernel) and not use.offsets for use in uses)


def _made(step: Step, inputs: list[np.ndarray], code: Mapping[Kernel, Code]) -> list[np.ndarray]:
    """The outputs of a constant step. All arrays are flat."""
    outputs = [allocate(value.size, value.dtype) for value in step.outputs]
    arrays = [*inputs, *outputs]
    if _only_copies(step):  # NumPy has done that sooner than LLVM could compile it
        for kernel, operands, _ in uses_of(step):
            copy_with_numpy(kernel, *(arrays[operand] for operand in operands))
        return outputs
    if uses_of(step):
        run_once(step, arrays, code)
        return outputs
    shaped = [array.reshape(x.shape) for array, x in zip(inputs, step.inputs, strict=True)]
    with np.errstate(all="ignore"):
        results = on_numpy.backend.graph(alone(step))(*shaped)
    for output, result, value in zip(outputs, results, step.outputs, strict=True):
        output.reshape(value.shape)[...] = result
    return outputs
