"""What all solvers share: their parameters and state, the gradient utilities, and saving."""

from __future__ import annotations

import dataclasses
import functools
import math
import types
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, dataclass_transform

import numpy as np

from nevel.base.errors import GraphError
from nevel.base.numbers import as_real
from nevel.engine.array import Storage
from nevel.engine.formula import Term
from nevel.engine.fused import FusedPass, Sets
from nevel.formats import solver_state
from nevel.formats.solver_state import SavedState
from nevel.formats.streams import File
from nevel.graph import Variable, modes
from nevel.graph.hooks import Hook
from nevel.nn.solvers import hooks
from nevel.nn.solvers.gradients import Faults, Gradients

REGISTRY: dict[str, type[Solver]] = {}
"""Every solver, by the type name that it has in project files."""

_LAST_STEP = 2**32 - 2  # files hold the count in 32 bits
_LEAST_STATE = 2.0**-100  # times any usual rate, it is still a normal number
_LEAST_EPS = 1e-12  # beside a smaller `eps`, that state or its root would count in a divisor


@dataclasses.dataclass
class SolverState:
    """One parameter's arrays by slot name, and the number of updates that it has had."""

    pstate: dict[str, Variable] = dataclasses.field(default_factory=dict)
    t: int = 0


Entry = tuple[Variable, SolverState]
Kind = TypeVar("Kind", bound="type[Solver]")


@dataclass_transform(eq_default=False)
def solver(kind: Kind) -> Kind:
    """Declare a kind of solver. Its fields are its hyperparameters, and the first is the rate."""
    REGISTRY[kind.__name__] = dataclasses.dataclass(eq=False)(kind)
    return kind


def average(old: Term, new: Term, decay: float) -> Term:
    """One step of an exponential moving average."""
    return decay * old + (1 - decay) * new


def _untied(entries: list[Entry]) -> Iterator[list[Entry]]:
    """Batches in which no weight comes twice. One that has two names takes its turns in order."""
    while entries:
        first: dict[Storage, Entry] = {}
        later = []
        for entry in entries:
            if first.setdefault(entry[0].buffers.data.storage, entry) is not entry:
                later.append(entry)
        yield list(first.values())
        entries = later


@functools.cache
def _unbound(
    kind: type, method: str, flags: tuple[tuple[str, bool], ...], numbers: tuple[str, ...]
) -> Callable[..., Sequence[Term]]:
    """A method as a function that takes the solver's `numbers` last: one kernel for any values."""

    def function(*terms: Term) -> Sequence[Term]:
        stand_in: Solver = object.__new__(kind)
        own = len(terms) - len(numbers)
        vars(stand_in).update([*flags, *zip(numbers, terms[own:], strict=True)])
        return getattr(stand_in, method)(*terms[:own])

    return function


class Solver:
    """Updates parameters from their gradients. Each kind is declared with `@solver`.

    A parameter whose gradient nothing has touched since `zero_grad` is left alone throughout.
    """

    slots: tuple[str, ...] = ()
    """The arrays that are kept for each parameter, under the names that files give them."""

    rule: Callable[..., Sequence[Term]]
    """`rule(weight, grad, *slots, *scalars)` gives the new weight and slots, element by element.

    It is traced once, with terms in place of `self`'s numbers, so it may branch on flags only.
    """

    info: Mapping[str, Any] = types.MappingProxyType({})
    """The hyperparameters that the solver was made with."""

    wd: float = 0.0
    """The decay of the next update, where that is fused."""

    def __post_init__(self) -> None:
        kind = type(self)
        self.info = {
            name: bool(value) if isinstance(getattr(kind, name), bool) else self._real(name, value)
            for name, value in vars(self).items()
        }
        vars(self).update(self.info)
        self._rate_name = next(iter(self.info))
        self._first_rate, self._usual_wd = self.learning_rate(), self.wd
        self._flags = tuple(item for item in self.info.items() if isinstance(item[1], bool))
        self._numbers = tuple(n for n, v in (self.info | {"wd": 0.0}).items() if type(v) is float)
        self._device = modes.current.context.place.device
        self._entries: dict[str, Entry] = {}
        self._multipliers: dict[Variable, float] = {}
        self._gradients = Gradients(self._device)
        has_floor = self._device == "cpu" and self.info.get("eps", 1) >= _LEAST_EPS
        rule = "_rule_with_floor" if has_floor else "rule"
        self._update = self._fuse(rule, [0, *range(2, 2 + len(self.slots))])

    def _rule_with_floor(self, weight: Term, grad: Term, *others: Term) -> Sequence[Term]:
        """Where the gradient is 0, a slot stops decaying before it becomes subnormal.

        It would stay so for good, and Intel's processors would then take several times as long for
        each update. Flushing it to 0 would lose its sign, by which some solvers step.
        """
        weight, *slots = self.rule(weight, grad, *others)
        is_idle = grad.equals(0)
        return weight, *(is_idle.choose(x.sign() * abs(x).at_least(_LEAST_STATE), x) for x in slots)

    def _real(self, name: str, value: Any) -> float:
        """The value rounded to float32, which is how nnabla holds it."""
        try:
            return float(np.float32(as_real(value)))
        except TypeError:
            raise TypeError(f"{self.name}: `{name}` must be a number, not {value!r}.") from None

    def _fuse(self, method: str, written: Sequence[int]) -> FusedPass:
        kind: type = type(self)
        return FusedPass(_unbound(kind, method, self._flags, self._numbers), written)

    def scalars(self, t: int) -> tuple[float, ...]:
        """The rule's last arguments, for a parameter's `t`th update, counting from 1."""
        return ()

    def relative_rate(self) -> float:
        """The learning rate, over the one that the solver was made with."""
        return self.learning_rate() / self._first_rate

    @property
    def name(self) -> str:
        return type(self).__name__

    def learning_rate(self) -> float:
        return getattr(self, self._rate_name)

    def set_learning_rate(self, learning_rate: float) -> None:
        setattr(self, self._rate_name, self._real("learning_rate", learning_rate))

    def set_rate_multipliers(self, multipliers: Mapping[str, float]) -> None:
        """Update each named parameter as if the learning rate were this many times as large.

        All other parameters learn at the plain rate. Like the rate, these are no part of the state.
        """
        for key, multiplier in multipliers.items():
            if key not in self._entries:
                raise GraphError(f"The solver has no parameter {key!r}. Call set_parameters first.")
            if not 0 <= multiplier < math.inf:
                raise GraphError(
                    f"The rate multiplier of {key!r} is {multiplier}. It must be finite, from 0 up."
                )
        self._multipliers = {self._entries[k][0]: m for k, m in multipliers.items() if m != 1}

    # Parameters

    def set_parameters(
        self, param_dict: Mapping[str, Variable], reset: bool = True, retain_state: bool = False
    ) -> None:
        """Take on parameters, in place of all others if `reset`.

        Without `reset`, `retain_state` keeps the state of a name that the solver has already.
        """
        entries = {} if reset else dict(self._entries)
        for key, parameter in param_dict.items():
            if not isinstance(parameter, Variable):
                raise TypeError(f"The parameter {key!r} is not a Variable: {parameter!r}.")
            if retain_state and key in entries:
                state = entries[key][1]
                self._check_state(key, parameter, {s: v.shape for s, v in state.pstate.items()})
            else:
                state = SolverState({slot: Variable(parameter.shape) for slot in self.slots})
            entries[key] = parameter, state
        self._entries = entries

    def setup(self, params: Mapping[str, Variable]) -> None:
        """An older name of `set_parameters`."""
        self.set_parameters(params)

    def get_parameters(self) -> OrderedDict[str, Variable]:
        return OrderedDict((key, parameter) for key, (parameter, _) in self._entries.items())

    def remove_parameters(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._entries.pop(key, None)

    def clear_parameters(self) -> None:
        self._entries.clear()

    # Steps

    def zero_grad(self) -> None:
        for parameter, _ in self._entries.values():
            parameter.buffers.grad.zero()

    def update(
        self, update_pre_hook: Hook | None = None, update_post_hook: Hook | None = None
    ) -> None:
        """Apply the rule once. The hooks run, with no arguments, around each parameter."""
        for batch in self._batches(update_pre_hook, update_post_hook):
            if self._multipliers:
                self._apply_at_own_rates(batch)
            else:
                self._apply(batch)
        self.wd = self._usual_wd

    def _apply_at_own_rates(self, batch: list[Entry]) -> None:
        """Scaling the gradient would not do: most solvers divide its size out again."""
        groups: dict[float, list[Entry]] = {}
        for entry in batch:
            groups.setdefault(self._multipliers.get(entry[0], 1.0), []).append(entry)
        rate = self.learning_rate()
        try:
            for multiplier, group in groups.items():
                self.set_learning_rate(rate * multiplier)
                self._apply(group)
        finally:
            self.set_learning_rate(rate)

    def _apply(self, batch: list[Entry]) -> None:
        steps = [min(state.t + 1, _LAST_STEP) for _, state in batch]
        by_step = {t: self._scalars_and_numbers(t) for t in set(steps)}
        sets = []
        for (parameter, state), t in zip(batch, steps, strict=True):
            state.t, buffers = t, parameter.buffers
            slots = [state.pstate[slot].buffers.data.storage for slot in self.slots]
            sets.append((buffers.data.storage, buffers.grad.storage, *slots))
        self._step(sets, [by_step[t] for t in steps])

    def _scalars_and_numbers(self, t: int) -> tuple[float, ...]:
        try:
            return *self.scalars(t), *[getattr(self, name) for name in self._numbers]
        except ZeroDivisionError:
            raise GraphError(f"{self.name} divides by zero when made with {self.info}.") from None

    def _step(self, sets: Sets, scalars: Sequence[Sequence[float]]) -> None:
        self._update(sets, scalars, self._device)

    def weight_decay(
        self, decay_rate: float, pre_hook: Hook | None = None, post_hook: Hook | None = None
    ) -> None:
        """Add `decay_rate` times each parameter to its gradient.

        Where decay is fused, this instead replaces the solver's own, for the next update only.
        """
        rate = self._real("decay_rate", decay_rate)
        if self.weight_decay_is_fused():
            self.wd = rate
        elif rate:
            for parameters in self._parameters(pre_hook, post_hook):
                self._gradients.decay(parameters, rate)

    def weight_decay_is_fused(self) -> bool:
        """Whether `weight_decay` acts within `update`, and not on the gradients."""
        return False

    def scale_grad(
        self, scale: float, pre_hook: Hook | None = None, post_hook: Hook | None = None
    ) -> None:
        factor = self._real("scale", scale)
        for parameters in self._parameters(pre_hook, post_hook):
            self._gradients.scale(parameters, [factor] * len(parameters))

    def clip_grad_by_norm(
        self, clip_norm: float, pre_hook: Hook | None = None, post_hook: Hook | None = None
    ) -> None:
        """Shorten each parameter's gradient, on its own, to a length of at most `clip_norm`."""
        if limit := self._real("clip_norm", clip_norm):
            for parameters in self._parameters(pre_hook, post_hook):
                self._gradients.clip(parameters, limit)

    def check_inf_grad(self, pre_hook: Hook | None = None, post_hook: Hook | None = None) -> bool:
        return any(found.inf for found in self._faults(pre_hook, post_hook))

    def check_nan_grad(self, pre_hook: Hook | None = None, post_hook: Hook | None = None) -> bool:
        return any(found.nan for found in self._faults(pre_hook, post_hook))

    def check_inf_or_nan_grad(
        self, pre_hook: Hook | None = None, post_hook: Hook | None = None
    ) -> bool:
        return any(found.inf or found.nan for found in self._faults(pre_hook, post_hook))

    def _faults(self, pre_hook: Hook | None, post_hook: Hook | None) -> list[Faults]:
        return [self._gradients.faults(each) for each in self._parameters(pre_hook, post_hook)]

    def _parameters(
        self, pre_hook: Hook | None, post_hook: Hook | None
    ) -> Iterator[list[Variable]]:
        for batch in self._batches(pre_hook, post_hook):
            yield [parameter for parameter, _ in batch]

    def _batches(self, pre_hook: Hook | None, post_hook: Hook | None) -> Iterator[list[Entry]]:
        """The parameters that have a gradient: all at once, or one by one between hooks."""
        due = [entry for entry in self._entries.values() if not entry[0].buffers.grad.zeroing]
        if (gathered := hooks.gather(pre_hook, post_hook)) is None:
            yield from _untied(due)
            return
        for entry in due:
            for hook in gathered.before:
                hook()
            yield [entry]
            for hook in gathered.after:
                hook()

    # State

    def get_states(self) -> OrderedDict[str, SolverState]:
        """Each parameter's state. The arrays are the solver's own, not copies."""
        return OrderedDict(
            (key, SolverState(dict(state.pstate), state.t))
            for key, (_, state) in self._entries.items()
        )

    def set_states(self, states: Mapping[str, SolverState]) -> None:
        """Replace the states of the named parameters: all of them or, on an error, none."""
        for key, state in states.items():
            if key not in self._entries:
                raise GraphError(
                    f"There is a state for {key!r}, but the solver has no such parameter. "
                    "Call set_parameters first."
                )
            shapes = {slot: array.shape for slot, array in state.pstate.items()}
            self._check_state(key, self._entries[key][0], shapes)
        for key, state in states.items():
            self._entries[key] = self._entries[key][0], SolverState(dict(state.pstate), state.t)

    def _check_state(self, key: str, parameter: Variable, shapes: Mapping[str, Any]) -> None:
        if shapes != (wanted := dict.fromkeys(self.slots, parameter.shape)):
            raise GraphError(f"The state of {key!r} has {shapes}, but {self.name} needs {wanted}.")

    def save_states(self, path: File) -> None:
        """Write the states to an .h5 or .protobuf file."""
        solver_state.write_states(path, self.saved_states())

    def load_states(self, path: File) -> None:
        """Read the states of parameters that the solver has, from an .h5 or .protobuf file."""
        self.restore_states(solver_state.read_states(path))

    def set_states_to_protobuf(self, optimizer: Any) -> None:
        solver_state.states_to_proto(optimizer, self.saved_states())

    def set_states_from_protobuf(self, optimizer_proto: Any) -> None:
        self.restore_states(solver_state.states_from_proto(optimizer_proto))

    def saved_states(self) -> dict[str, SavedState]:
        """The states as plain arrays, which is how files hold them."""
        return {
            key: SavedState(s.t, {n: v.data.get_data("r") for n, v in s.pstate.items()})
            for key, (_, s) in self._entries.items()
        }

    def restore_states(self, saved: Mapping[str, SavedState]) -> None:
        self.set_states(
            {
                key: SolverState({n: Variable.from_numpy_array(a) for n, a in slots.items()}, t)
                for key, (t, slots) in saved.items()
            }
        )
