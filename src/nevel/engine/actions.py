"""The actions that a plan has besides primitives: its loads, its stores and its kernels."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import NamedTuple

from nevel.engine.native.kernel import Kernel
from nevel.engine.primitives import Action
from nevel.engine.values import Step


@dataclass(frozen=True)
class Load(Action):
    """The content of the caller's storage in `slot`, as it is when the pass starts."""

    slot: int
    steady: bool = False
    """Whether it is a parameter that seldom changes, so that what follows from it is kept."""
    backward: bool = False

    @property
    def sources(self) -> frozenset[int] | None:
        return frozenset([self.slot]) if self.steady else None

    def __str__(self) -> str:
        return f"load {'parameter' if self.steady else 'array'} {self.slot}"


class Delivery(enum.Enum):
    WRITE = enum.auto()
    ADD = enum.auto()
    LEND = enum.auto()
    """The value stays in the plan's memory, and is copied out only if someone asks for it."""
    LEND_UNTIL_BACKWARD = enum.auto()


@dataclass(frozen=True)
class Store(Action):
    """Hands a value to the caller's storage in `slot`."""

    slot: int
    delivery: Delivery = Delivery.WRITE
    axes: tuple[int, ...] | None = None
    """For a loan, how to transpose it on the way."""

    sources = None

    @property
    def lends(self) -> bool:
        return self.delivery in (Delivery.LEND, Delivery.LEND_UNTIL_BACKWARD)

    def __str__(self) -> str:
        return f"{self.delivery.name.lower().replace('_', ' ')}: array {self.slot}"


class Use(NamedTuple):
    kernel: Kernel
    operands: tuple[int, ...]
    """Positions among the step's inputs; negative ones count from the end of its outputs."""
    offsets: tuple[int, ...] = ()
    """If given, where the kernel starts in each operand. One kernel then serves many places."""


@dataclass(frozen=True)
class Native(Action):
    """Generated kernels that, one after another, write the outputs."""

    uses: tuple[Use, ...]

    def __hash__(self) -> int:
        return len(self.uses)  # kernels are slow to hash, and inputs tell most steps apart

    def __str__(self) -> str:
        more = f" and {len(self.uses) - 1} more" if len(self.uses) > 1 else ""
        return f"native {self.uses[0].kernel}{more}"


@dataclass(frozen=True)
class Repeat(Native):
    """Kernels in a loop. The first `uses` run once, and then the others run `times` in turn."""

    times: int
    strides: tuple[tuple[int, ...], ...]
    """For each use that repeats, how far its `offsets` move from one turn to the next."""

    @property
    def once(self) -> int:
        return len(self.uses) - len(self.strides)

    def __str__(self) -> str:
        return f"{self.times} turns of " + "; ".join(str(u.kernel) for u in self.uses[self.once :])


def uses_of(step: Step) -> tuple[Use, ...]:
    return step.action.uses if isinstance(step.action, Native) else ()


def multiplications(step: Step) -> int:
    """Those that its kernels really do, which for Winograd's are fewer than the op's."""
    times = step.action.times if isinstance(step.action, Repeat) else 1  # the rest only copies
    return times * sum(use.kernel.multiplications for use in uses_of(step))
