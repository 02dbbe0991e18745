"""Element-wise arithmetic as data: traced from a Python function, composed, and compiled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

_INFIX = {"add": "+", "sub": "-", "mul": "*", "times": "*", "div": "/", "less": "<", "equal": "=="}


class Arithmetic:
    """The operators that formulas use, in terms of `apply`."""

    def apply(self, operation: str, *others: Self | float) -> Self:
        raise NotImplementedError

    def constant(self, value: float) -> Self:
        raise NotImplementedError

    def __add__(self, other: Self | float) -> Self:
        return self.apply("add", other)

    def __sub__(self, other: Self | float) -> Self:
        return self.apply("sub", other)

    def __mul__(self, other: Self | float) -> Self:
        return self.apply("mul", other)

    def __truediv__(self, other: Self | float) -> Self:
        return self.apply("div", other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> Self:
        return self.constant(other) - self

    def __rtruediv__(self, other: float) -> Self:
        return self.constant(other) / self

    def __neg__(self) -> Self:
        return self * -1.0

    def __lt__(self, other: Self | float) -> Self:
        return self.apply("less", other)

    def __gt__(self, other: Self | float) -> Self:
        return (self.constant(other) if isinstance(other, int | float) else other) < self

    def times(self, other: Self | float) -> Self:
        """A product that is rounded. That of `*` may go into the next sum with all its digits."""
        return self.apply("times", other)

    def equals(self, other: Self | float) -> Self:
        return self.apply("equal", other)

    def choose(self, if_true: Self | float, if_false: Self | float) -> Self:
        """Select by a comparison. Every comparison with NaN is false."""
        return self.apply("choose", if_true, if_false)

    def at_least(self, bound: Self | float) -> Self:
        return (self < bound).choose(bound, self)

    def at_most(self, bound: Self | float) -> Self:
        return (self > bound).choose(bound, self)

    def clip(self, lowest: Self | float, highest: Self | float) -> Self:
        return self.at_least(lowest).at_most(highest)

    def __abs__(self) -> Self:
        return self.apply("abs")

    def sign(self) -> Self:
        """1 or -1, and 0 for 0 and NaN."""
        return (self > 0).choose(1.0, (self < 0).choose(-1.0, 0.0))

    def sqrt(self) -> Self:
        return self.apply("sqrt")

    def exp(self) -> Self:
        return self.apply("exp")

    def tanh(self) -> Self:
        return self.apply("tanh")

    def log(self) -> Self:
        """For finite, normal, positive numbers only."""
        return self.apply("log")

    def sigmoid(self) -> Self:
        return 1 / (1 + (-self).exp())


class Instruction(NamedTuple):
    operation: str
    arguments: tuple[int, ...] = ()
    """Positions of earlier instructions."""
    literal: str = ""
    """A constant, as text so that NaN equals itself and -0.0 differs from 0.0."""


class Term(Arithmetic):
    """A number that records what is done with it."""

    def __init__(self, tape: dict[Instruction, int], instruction: Instruction) -> None:
        self.tape, self.position = tape, tape.setdefault(instruction, len(tape))

    def apply(self, operation: str, *others: Term | float) -> Term:
        terms = [self, *(t if isinstance(t, Term) else self.constant(t) for t in others)]
        return Term(self.tape, Instruction(operation, tuple(term.position for term in terms)))

    def constant(self, value: float) -> Term:
        return Term(self.tape, Instruction("constant", literal=repr(float(value))))

    # These look along the last axis, which only the `Rows` kernel can do.

    def row_sum(self) -> Term:
        return self.apply("row_sum")

    def row_max(self) -> Term:
        return self.apply("row_max")

    def column(self) -> Term:
        return Term(self.tape, Instruction("column"))


@dataclass(frozen=True)
class Formula:
    """Straight-line code, whose first `arity` instructions are its inputs."""

    arity: int
    code: tuple[Instruction, ...]
    results: tuple[int, ...]

    @classmethod
    def trace(cls, function: Callable[..., Any], arity: int) -> Formula:
        tape: dict[Instruction, int] = {}
        inputs = [Term(tape, Instruction("input", literal=str(i))) for i in range(arity)]
        returned = function(*inputs)
        results = returned if isinstance(returned, Sequence) else [returned]
        return cls(arity, tuple(tape), tuple(result.position for result in results))

    def __call__(self, *inputs: Any) -> list[Any]:
        """Evaluate on anything `Arithmetic`: on terms to compose, on vectors to generate code."""
        values = list(inputs)
        for operation, arguments, literal in self.code[self.arity :]:
            if operation == "constant":
                values.append(inputs[0].constant(float(literal)))
            else:
                first, *others = (values[position] for position in arguments)
                values.append(first.apply(operation, *others))
        return [values[position] for position in self.results]

    def then(self, second: Formula) -> Formula:
        """`second` of this formula's result and of further inputs, which follow this one's."""
        return Formula.trace(
            lambda *terms: second(*self(*terms[: self.arity]), *terms[self.arity :]),
            self.arity + second.arity - 1,
        )

    @property
    def cost(self) -> int:
        """Roughly, cycles for each vector of elements."""
        dear = {"div": 4, "sqrt": 6, "exp": 10, "tanh": 18, "log": 14, "constant": 0}
        return sum(dear.get(instruction.operation, 1) for instruction in self.code)

    def __str__(self) -> str:
        if len(self.code) > 16:
            operations = (each.operation for each in self.code[self.arity :])
            return " ".join(dict.fromkeys(each for each in operations if each != "constant"))
        texts: list[str] = []
        for operation, arguments, literal in self.code:
            parts = [texts[position] for position in arguments]
            if operation in _INFIX:
                texts.append(f"({f' {_INFIX[operation]} '.join(parts)})")
            elif operation == "input":
                texts.append(f"${literal}")
            else:
                texts.append(
                    f"{float(literal):g}" if literal else f"{operation}({', '.join(parts)})"
                )
        return ", ".join(texts[position] for position in self.results)


IDENTITY = Formula.trace(lambda x: x, 1)
