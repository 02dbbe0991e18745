"""`Size`: its arithmetic, its bounds, and the answers to questions about it."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from nevel.engine.sizes.assumptions import assumed_for, tracing


class Atom(NamedTuple):
    """What a polynomial cannot take apart. Atoms sort and compare by their text."""

    text: str
    kind: str
    """`batch` or `size` for an unknown, whose operand is its number; else `floor` or `min`."""
    operands: tuple[Any, ...]
    least: float
    """A bound that it never falls below."""

    def __hash__(self) -> int:
        return hash(self.text)

    @property
    def is_unknown(self) -> bool:
        return self.kind in ("batch", "size")


Terms = dict[tuple[Atom, ...], int]
"""The coefficient of each product of atoms."""


class Size:
    """For type checkers, sizes pass as `int`: the functions that make them return `Any`."""

    __slots__ = ("terms", "text")
    holds_sizes = True

    def __init__(self, terms: Terms) -> None:
        self.terms = dict(sorted(terms.items(), key=lambda term: (-len(term[0]), term[0])))
        self.text = spelled(self.terms, lambda atom: atom.text)

    def __repr__(self) -> str:
        return self.text if self.atom else f"({self.text})"

    def __hash__(self) -> int:
        return hash(self.text)

    @property
    def atom(self) -> Atom | None:
        """The atom that is all there is to it, if any."""
        (atoms, factor), *others = self.terms.items()
        return atoms[0] if not others and factor == len(atoms) == 1 else None

    def __add__(self, other: Any) -> Any:
        return _sum(self, other) if _is_whole(other) else self._as_real(other, "__add__")

    def __mul__(self, other: Any) -> Any:
        if not _is_whole(other):
            return self._as_real(other, "__mul__")
        return self if other.__class__ is int and other == 1 else _product(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __sub__(self, other: Any) -> Any:
        return self + _product(other, -1) if _is_whole(other) else self._as_real(other, "__sub__")

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __floordiv__(self, other: Any) -> Any:
        return _quotient(self, other) if _is_whole(other) else self._as_real(other, "__floordiv__")

    def __rfloordiv__(self, other: Any) -> Any:
        return _quotient(other, self) if _is_whole(other) else self._as_real(other, "__rfloordiv__")

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other if _is_number(other) else NotImplemented

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __truediv__(self, other: Any) -> Any:
        return self._as_real(other, "__truediv__")

    def __rtruediv__(self, other: Any) -> Any:
        return self._as_real(other, "__rtruediv__")

    def __pow__(self, other: Any) -> Any:
        if isinstance(other, int) and other >= 0:
            return math.prod([self] * other)
        return self._as_real(other, "__pow__")

    def _as_real(self, other: Any, method: str) -> Any:
        return getattr(float(self), method)(float(other)) if _is_number(other) else NotImplemented

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Size):
            return self.text == other.text
        return isinstance(other, numbers.Integral) and other == 0 and not self

    def __bool__(self) -> bool:
        return tracing.assumptions is None or not same(self, 0)

    def __ge__(self, other: Any) -> Any:
        return (
            _not_negative(self - _rounded(other, math.ceil))
            if _is_number(other)
            else NotImplemented
        )

    def __le__(self, other: Any) -> Any:
        return (
            _not_negative(_rounded(other, math.floor) - self)
            if _is_number(other)
            else NotImplemented
        )

    def __lt__(self, other: Any) -> Any:
        return not self >= other if _is_number(other) else NotImplemented

    def __gt__(self, other: Any) -> Any:
        return not self <= other if _is_number(other) else NotImplemented

    def __index__(self) -> int:
        assumed = assumed_for(self)
        assumed.pinned |= unknowns_of(self)
        return value_of(self, assumed.examples)

    def __float__(self) -> float:
        return float(self.__index__())


def unknown(number: int, batch: bool = False) -> Any:
    """The unknown with that number. A `batch` is expected to be small."""
    kind = "batch" if batch else "size"
    return _alone(Atom(f"{kind}{number}", kind, (number,), 1))


def is_open(*sizes: Any) -> bool:
    return Size in map(type, sizes)


def as_size(number: Any) -> Any:
    return number if isinstance(number, Size) else int(number)


# Arithmetic


def _is_whole(number: Any) -> bool:
    return isinstance(number, int | Size | numbers.Integral)


def _is_number(number: Any) -> bool:
    return isinstance(number, int | Size | numbers.Real)


def _rounded(number: Any, way: Callable[[float], int]) -> Any:
    return number if _is_whole(number) else way(min(max(number, -(2.0**63)), 2.0**63))


def terms_of(number: Any) -> Terms:
    return number.terms if isinstance(number, Size) else {(): int(number)}


def _size(terms: Terms) -> Any:
    terms = {atoms: factor for atoms, factor in terms.items() if factor}
    return Size(terms) if any(terms) else terms.get((), 0)


def _alone(atom: Atom) -> Size:
    return Size({(atom,): 1})


@functools.lru_cache(maxsize=4096)
def _sum(first: Size, second: Any) -> Any:
    terms = dict(first.terms)
    for atoms, factor in terms_of(second).items():
        terms[atoms] = terms.get(atoms, 0) + factor
    return _size(terms)


@functools.lru_cache(maxsize=4096)
def _product(first: Any, second: Any) -> Any:
    terms: Terms = {}
    for these, a in terms_of(first).items():
        for those, b in terms_of(second).items():
            atoms = tuple(sorted(these + those))
            terms[atoms] = terms.get(atoms, 0) + a * b
    return _size(terms)


def exact_quotient(dividend: Any, divisor: Any) -> Any:
    """The quotient if there is never a remainder, as far as the polynomials show; else None."""
    quotient, (leading, factor) = 0, next(iter(terms_of(divisor).items()))
    while isinstance(dividend, Size) or dividend:
        atoms, coefficient = next(iter(terms_of(dividend).items()))
        rest = list(atoms)
        for atom in leading:
            if atom not in rest:
                return None
            rest.remove(atom)
        if coefficient % factor:
            return None
        part = _size({tuple(rest): coefficient // factor})
        quotient, dividend = quotient + part, dividend - part * divisor
    return quotient


def divides(divisor: Any, dividend: Any) -> bool:
    return exact_quotient(dividend, divisor) is not None


def _quotient(dividend: Any, divisor: Any) -> Any:
    if (exact := exact_quotient(dividend, divisor)) is not None:
        return exact
    if isinstance(divisor, Size):
        positive = _least(dividend) >= 0 and _least(divisor) >= 0
        return _floor(dividend, divisor, 0 if positive else -math.inf)
    if (divisor := int(divisor)) < 0:
        return -dividend // -divisor
    # What divides evenly goes in front, so that equal quotients are spelled alike.
    terms = terms_of(dividend)
    whole = _size({a: n // divisor for a, n in terms.items() if not a or n % divisor == 0})
    if not isinstance(rest := dividend - whole * divisor, Size):
        return whole
    if next(iter(rest.terms.values())) < 0:
        return whole - (divisor - 1 - rest) // divisor
    if (common := math.gcd(divisor, *(n for atoms, n in rest.terms.items() if atoms))) > 1:
        return whole + _size({a: n // common for a, n in rest.terms.items()}) // (divisor // common)
    constant = rest.terms.get((), 0)
    if (
        (inner := (rest - constant).atom)
        and inner.kind == "floor"
        and not is_open(inner.operands[1])
    ):
        above, below = inner.operands
        return whole + (above + constant * below) // (below * divisor)
    least = _least(rest)
    return whole + _floor(rest, divisor, least // divisor if math.isfinite(least) else least)


def _floor(dividend: Any, divisor: Any, least: float) -> Size:
    return _alone(Atom(f"({dividend!r}//{divisor!r})", "floor", (dividend, divisor), least))


def smallest(first: Any, second: Any) -> Any:
    """`min`, which asks no question."""
    if not is_open(first, second):
        return min(first, second)
    if _least(second - first) >= 0:
        return first
    if _least(first - second) >= 0:
        return second
    pair = tuple(sorted((first, second), key=repr))
    return _alone(Atom(f"min{pair!r}", "min", pair, min(map(_least, pair))))


def lesser(first: Any, second: Any) -> Any:
    """`min`, which asks only if neither is always the lesser."""
    return second if _least(first - second) >= 0 or not first <= second else first


def largest(first: Any, second: Any) -> Any:
    return (
        first + second - smallest(first, second) if is_open(first, second) else max(first, second)
    )


@functools.lru_cache(maxsize=4096)
def _least(size: Any) -> float:
    """A bound that `size` never falls below, or minus infinity."""
    if not isinstance(size, Size):
        return size
    # Each atom is its bound plus something that is not negative, and takes that thing's place.
    shifted: Any = 0
    for atoms, factor in size.terms.items():
        if not all(math.isfinite(atom.least) for atom in atoms):
            return -math.inf
        shifted += math.prod((_alone(atom) + int(atom.least) for atom in atoms), start=factor)
    terms = terms_of(shifted)
    return terms.get((), 0) if all(n > 0 for atoms, n in terms.items() if atoms) else -math.inf


# Questions


def _not_negative(size: Any) -> bool:
    if _least(size) >= 0 or _least(-size) > 0:
        return _least(size) >= 0
    assumed = assumed_for(size)
    holds = value_of(size, assumed.examples) >= 0
    assumed.guards[size if holds else -1 - size] = None
    return holds


def same(first: Any, second: Any) -> bool:
    """Whether two sizes are equal in the example, and so for all sizes that the trace serves."""
    if not isinstance(difference := first - second, Size):
        return difference == 0
    if _least(difference) > 0 or _least(-difference) > 0:
        return False
    if value_of(difference, assumed_for(difference).examples) > 0:
        difference = -difference
    return difference >= 0 and difference <= 0


def example_of(size: Any) -> int:
    """Its value in the example, without a guard. What follows from it must be guarded otherwise."""
    return value_of(size, assumed_for(size).examples) if isinstance(size, Size) else size


# Values


def computed(size: Any, unknowns: Callable[[Atom], Any]) -> Any:
    """`size`, with what `unknowns` gives, a number or a size, in the place of each unknown."""
    if not isinstance(size, Size):
        return size

    def of_atom(atom: Atom) -> Any:
        if atom.is_unknown:
            return unknowns(atom)
        first, second = (computed(each, unknowns) for each in atom.operands)
        if atom.kind == "min":
            return smallest(first, second)
        return first // (second if isinstance(second, Size) else second or 1)

    return sum(math.prod(map(of_atom, atoms), start=n) for atoms, n in size.terms.items())


def value_of(size: Any, values: Sequence[Any] | Mapping[int, Any]) -> Any:
    return computed(size, lambda atom: values[atom.operands[0]])


def unknowns_of(size: Any) -> set[int]:
    found: set[int] = set()
    computed(size, lambda atom: found.add(atom.operands[0]) or 1)  # type: ignore[func-returns-value]
    return found


def spelled(terms: Terms, name_of: Callable[[Atom], str]) -> str:
    products = (
        "*".join([*([str(n)] if n != 1 or not atoms else []), *map(name_of, atoms)])
        for atoms, n in terms.items()
    )
    return " + ".join(products).replace("+ -", "- ")
