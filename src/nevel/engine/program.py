"""A program: steps with their kernels, and a place for each value. It owns no data."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence

from nevel.base import settings
from nevel.base.collector import collector_paused
from nevel.engine import memory, rules
from nevel.engine.actions import Load, Native, Store, Use, multiplications, uses_of
from nevel.engine.formula import identity
from nevel.engine.graphs import Rules, rewrite
from nevel.engine.native import helpers
from nevel.engine.native import target as targets
from nevel.engine.native.compiler import Code
from nevel.engine.native.kernel import Kernel, typed
from nevel.engine.primitives import Constant, LibraryCall, Map, View
from nevel.engine.values import Step, Value, Writer


class Program:
    """A forward pass, and a backward pass that reads what the forward pass has left in memory.

    It never changes, so any number of sessions, on any threads, may run it.
    """

    @collector_paused()
    def __init__(
        self,
        steps: Sequence[Step],
        backward_repeats: bool,
        target: targets.Target | None = None,
        kernels: bool = True,
    ) -> None:
        """Without `kernels` its steps stay primitives, as a GPU needs them."""
        self.target = target or targets.host()
        self.on_torch = settings.tier is settings.Tier.TORCH
        self.is_native = (
            kernels and settings.tier is settings.Tier.NATIVE and targets.is_supported()
        )
        for each in rules.NATIVE if self.is_native else [Rules()]:
            steps = rewrite(steps, each, self.target)
        self.steps = self._with_private_copies(steps)
        self.in_place = _stores_in_place(self.steps)
        """The stores whose value is computed straight into the caller's storage."""
        self.outside = {step.inputs[0].base for step in self.in_place}
        """The values that live in the caller's memory, or in a constant's."""
        self.outside.update(s.output for s in self.steps if isinstance(s.action, Load | Constant))
        self.layout = memory.lay_out(self.steps, self.outside, backward_repeats)
        self._code: dict[Kernel, Code] | None = None

    def code(self) -> dict[Kernel, Code]:
        """Its kernels, compiled at the first call. They stay loaded while the program lives."""
        if self._code is None:
            kernels = (kernel_of(use, step) for step in self.steps for use in uses_of(step))
            self._code = helpers.load_all(kernels, self.target)
        return self._code

    @property
    def multiplications(self) -> int:
        return sum(map(multiplications, self.steps))

    def foreign_steps(self) -> Iterator[tuple[str, str]]:
        return foreign_steps(self.steps, self.is_native)

    def __str__(self) -> str:
        return described(self.steps)

    def _with_private_copies(self, steps: Sequence[Step]) -> list[Step]:
        """Copy each input that the plan relies on at a time when the caller may have changed it."""
        written = {step.action.slot for step in steps if isinstance(step.action, Store)}
        delivered = {step.inputs[0].base for step in steps if isinstance(step.action, Store)}
        outliving = _outliving(steps)
        exposed = {
            load
            for value in outliving | delivered
            if isinstance(load := value.step.action, Load)
            and (value in outliving or load.slot in written)
        }
        protect = Rules(rules.NATIVE_MAPS) if self.is_native else Rules()

        @protect.on("Load")
        def copied(w: Writer, step: Step) -> Value | None:
            if step.action not in exposed:
                return None
            w.steps.append(step)
            return w.emit(Map(identity(step.output.dtype)), step.outputs, *step.output.type)

        return rewrite(steps, protect, self.target) if exposed else list(steps)


def foreign_steps(steps: Sequence[Step], is_native: bool) -> Iterator[tuple[str, str]]:
    """For each step that is not native, the routine that it belongs to, and the reason."""
    for step in steps:
        match step.action:
            case Load() | Store() | View() | Constant() | Native():
                pass
            case LibraryCall(library) if library.is_check:
                pass
            case _ if not is_native:
                yield str(step.action), "kernels are switched off, or cannot run on this machine"
            case LibraryCall():
                yield step.origin, f"{step.action} is a call of a library"
            case action:
                yield step.origin, f"no kernel takes these types or shapes for {action}"


def described(steps: Sequence[Step]) -> str:
    names: dict[Value, str] = {}
    lines: dict[str, list[str]] = {}
    for step in (step for step in steps if not isinstance(step.action, View)):
        for value in step.outputs:
            names[value] = f"%{len(names)}"
        line = str(step.action)
        if step.outputs:
            line = ", ".join(f"{names[v]} {list(v.shape)}" for v in step.outputs) + f" = {line}"
        if step.inputs:
            line += " <- " + " ".join(names.get(value.base, "weight") for value in step.inputs)
        if step.steady and not isinstance(step.action, Load):
            line += " (cached)"
        lines.setdefault("backward" if step.backward else "forward", []).append(f"  {line}")
    return "\n".join("\n".join([title, *found]) for title, found in lines.items())


def kernel_of(use: Use, step: Step) -> Kernel:
    values = *step.inputs, *step.outputs
    return typed(use.kernel, [values[operand].dtype for operand in use.operands])


def _outliving(steps: Sequence[Step]) -> set[Value]:
    """The values that are still read after the pass that makes them has returned."""
    return {
        value.base
        for step in steps
        for value in step.inputs
        if step.backward != value.base.step.backward
        or (isinstance(step.action, Store) and step.action.lends)
    }


def _stores_in_place(steps: Sequence[Step]) -> set[Step]:
    """The stores that need no copy, because nothing else minds where their value lives."""
    stores = [(step, step.action) for step in steps if isinstance(step.action, Store)]
    times_stored = collections.Counter(step.inputs[0].base for step, _ in stores)
    loaded = {(s.action.slot, s.backward) for s in steps if isinstance(s.action, Load)}
    outliving = _outliving(steps)
    return {
        step
        for step, store in stores
        if (value := step.inputs[0].base) not in outliving
        and times_stored[value] == 1
        and not (value.step.steady or isinstance(value.step.action, Load))
        and (store.slot, step.backward) not in loaded
    }
