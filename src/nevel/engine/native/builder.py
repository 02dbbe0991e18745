"""Writes LLVM IR from code that reads like the loop it generates.

    for i in b.loop(n):             # Python runs this body once; the machine will run it n times
        (y + i).store((x + i).load(1) * 2)

Plain Python numbers are known while generating, and `Int`s only when the kernel runs. An open
`Size` may stand for either: it is computed once, at the start of the function.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from nevel.engine import formula
from nevel.engine.native import ir
from nevel.engine.native.axes import Axis, count
from nevel.engine.native.ir import FLOAT, INT32, INT64, POINTER
from nevel.engine.native.vector import Vector, element_type
from nevel.engine.sizes import Atom, Size, is_open, typical

_ARITHMETIC = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "udiv": operator.floordiv,
    "urem": operator.mod,
}
_HOT: ir.Odds = 4095, 1


def raw(number: Int | int) -> ir.Value:
    return number.value if isinstance(number, Int) else ir.Constant(INT64, number)


def known(number: Index) -> int | None:
    """The number, if it is known while generating."""
    if isinstance(number, Int):
        return int(number.value.number) if isinstance(number.value, ir.Constant) else None
    return None if isinstance(number, Size) else number


class Instructions(ir.Function):
    """A function that knows its open sizes."""

    def __init__(self, parameters: Sequence[str]) -> None:
        super().__init__(parameters)
        self.unknowns = 0
        """The slot with the address of their values, in the table that is the first parameter."""
        self._known: dict[Size | Atom, ir.Value] = {}

    def integer(self, number: Int | int) -> ir.Value:
        if not isinstance(number, Size):
            return raw(number)
        if number not in self._known:
            add, times = (functools.partial(self.apply, each) for each in ("add", "mul"))
            products = (
                functools.reduce(times, map(self._atom, atoms), raw(factor))
                for atoms, factor in number.terms.items()
            )
            with self.at_entry():
                self._known[number] = functools.reduce(add, products)
        return self._known[number]

    def slot(self, position: int) -> ir.Value:
        """An address from the table that is the first parameter."""
        return self.load(POINTER, self.move(self.parameters[0], INT64, raw(position)))

    def _atom(self, atom: Atom) -> ir.Value:
        if atom not in self._known:
            self._known[atom] = self._computed(atom.kind, *map(self.integer, atom.operands))
        return self._known[atom]

    def _computed(self, kind: str, first: ir.Value, second: ir.Value | None = None) -> ir.Value:
        if second is None:
            return self.load(INT64, self.move(self.slot(self.unknowns), INT64, first))
        if kind == "min":
            return self.select(self.compare("icmp slt", first, second), first, second)
        divisor = self.select(self.compare("icmp eq", second, raw(0)), raw(1), second)
        sign = self.apply("mul", self.apply("srem", first, divisor), divisor)
        is_too_great = self.compare("icmp slt", sign, raw(0))
        quotient = self.apply("sdiv", first, divisor)
        return self.apply("sub", quotient, self.cast("zext", is_too_great, INT64))


class Int:
    """A 64-bit integer. Division is for those that are not negative.

    What is known while generating is worked out then, so that loops of one trip are no loops.
    """

    def __init__(self, code: Instructions, value: ir.Value) -> None:
        self.code, self.value = code, value

    def _with(self, instruction: str, other: Int | int) -> Int:
        match known(self), instruction, known(other):
            case (_, "add" | "sub", 0) | (_, "mul" | "udiv", 1):
                return self
            case (_, "mul", 0) | (0, "mul" | "udiv" | "urem", _) | (_, "urem", 1):
                return Int(self.code, raw(0))
            case int(left), _, int(right) if right:
                return Int(self.code, raw(_ARITHMETIC[instruction](left, right)))
        return Int(self.code, self.code.apply(instruction, self.value, self.code.integer(other)))

    def _compare(self, relation: str, other: Int | int) -> ir.Value:
        return self.code.compare(f"icmp {relation}", self.value, self.code.integer(other))

    def __add__(self, other: Int | int) -> Int:
        return self._with("add", other)

    def __sub__(self, other: Int | int) -> Int:
        return self._with("sub", other)

    def __mul__(self, other: Int | int) -> Int:
        return self._with("mul", other)

    def __floordiv__(self, other: Int | int) -> Int:
        return self._with("udiv", other)

    def __mod__(self, other: Int | int) -> Int:
        return self._with("urem", other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: int) -> Int:
        return self * -1 + other

    def __lt__(self, other: Int | int) -> ir.Value:
        return self._compare("slt", other)

    def __gt__(self, other: Int | int) -> ir.Value:
        return self._compare("sgt", other)

    def within(self, size: int) -> ir.Value:
        """Whether 0 <= self < size."""
        return self._compare("ult", size)

    def opaque(self) -> Int:
        """The same number, of which LLVM does not know how it came about.

        Otherwise it tries every way of sharing terms between a loop's addresses, which is slow.
        """
        return self if known(self) is not None else Int(self.code, self.code.hidden(self.value))

    def at_most(self, bound: Int | int) -> Int:
        return self._bounded(min, "slt", bound)

    def at_least(self, bound: Int | int) -> Int:
        return self._bounded(max, "sgt", bound)

    def _bounded(self, choose: Callable[[int, int], int], relation: str, bound: Int | int) -> Int:
        if (own := known(self)) is not None and (other := known(bound)) is not None:
            return Int(self.code, raw(choose(own, other)))
        stays = self._compare(relation, bound)
        return Int(self.code, self.code.select(stays, self.value, self.code.integer(bound)))


Index = Int | int


class Pointer:
    """The address of a number of the type `dtype`."""

    def __init__(
        self, code: Instructions, value: ir.Value, dtype: np.dtype = formula.FLOAT
    ) -> None:
        self.code, self.value, self.dtype, self._element = code, value, dtype, element_type(dtype)

    def __add__(self, elements: Index) -> Pointer:
        if known(elements) == 0:
            return self
        moved = self.code.move(self.value, self._element, self.code.integer(elements))
        return Pointer(self.code, moved, self.dtype)

    def to(self, dtype: np.dtype) -> Pointer:
        return Pointer(self.code, self.value, dtype)

    def load(self, width: int, stride: int = 1) -> Vector:
        """`width` numbers, `stride` apart. A stride of 0 repeats one."""
        if self.dtype == formula.BOOL:
            return self.to(np.dtype(np.uint8)).load(width, stride).astype(bool)
        code, kind, align = self.code, ir.vector_type(self._element, width), self.dtype.itemsize
        if stride == 1 or width == 1:
            return Vector(code, code.load(kind, self.value, align), self.dtype)
        value = ir.Value(kind, "undef")
        for lane in range(width if stride else 1):
            element = code.load(self._element, (self + lane * stride).value, align)
            value = code.insert(value, lane, element)
        vector = Vector(code, value, self.dtype)
        return vector if stride else vector.shuffle([0] * width)

    def load_integer(self) -> Int:
        assert self.dtype == formula.INDEX
        return Int(self.code, self.code.load(INT64, self.value))

    def store(self, vector: Vector) -> None:
        assert vector.dtype == self.dtype, f"A {vector.dtype} would be stored as a {self.dtype}."
        stored = vector.astype(np.uint8) if self.dtype == formula.BOOL else vector
        self.code.store(stored.value, self.value, self.dtype.itemsize)

    def prefetch(self) -> None:
        """Ask for the cache line. The address need not be valid."""
        reading, second_level, data = (ir.Constant(INT32, each) for each in (0, 2, 1))
        self.code.intrinsic(ir.VOID, "prefetch.p0", self.value, reading, second_level, data)

    def if_else(self, condition: ir.Value, otherwise: Pointer) -> Pointer:
        return Pointer(
            self.code, self.code.select(condition, self.value, otherwise.value), self.dtype
        )

    def opaque(self) -> Pointer:
        """The same address, of which LLVM does not know how it came about."""
        return Pointer(self.code, self.code.hidden(self.value), self.dtype)

    def as_int(self) -> Int:
        """For an argument that is a count, not an address."""
        return Int(self.code, self.code.cast("ptrtoint", self.value, INT64))


class Register:
    """A vector that may be assigned inside a loop."""

    def __init__(self, b: Builder, initial: Vector) -> None:
        self.pointer, self.width = b.scratch(initial.width, initial.dtype), initial.width
        self.value = initial

    @property
    def value(self) -> Vector:
        return self.pointer.load(self.width)

    @value.setter
    def value(self, vector: Vector) -> None:
        self.pointer.store(vector)


class Builder:
    """Generates one function, whose parameters are 64-bit integers and pointers."""

    def __init__(self, parameters: Sequence[str], lanes: int) -> None:
        self.code, self.lanes = Instructions(parameters), lanes

    def integer(self, number: Index) -> Int:
        return Int(self.code, self.code.integer(number))

    def constant(self, value: float, width: int, dtype: np.dtype = formula.FLOAT) -> Vector:
        return Vector.of(self.code, [value] * width, dtype)

    def to_float(self, number: Index, width: int) -> Vector:
        scalar = self.code.cast("sitofp", self.code.integer(number), FLOAT)
        return Vector.of_scalar(self.code, scalar).widened(width)

    def to_index(self, number: Index) -> Vector:
        return Vector.of_scalar(self.code, self.code.integer(number), formula.INDEX)

    def scratch(self, size: int, dtype: np.dtype = formula.FLOAT) -> Pointer:
        """`size` numbers on the stack of the thread that runs the function."""
        return Pointer(self.code, self.code.allocate(element_type(dtype), size), dtype)

    def zeros(self, size: int) -> Pointer:
        """`size` zeros, to be read in place of what lies beyond an edge."""
        zeros = self.scratch(size)
        for position, width in self.vectors(size, self.lanes):
            (zeros + position).store(self.constant(0, width))
        return zeros

    def all(self, *conditions: ir.Value) -> ir.Value:
        return functools.reduce(functools.partial(self.code.apply, "and"), conditions)

    def register(self, initial: Vector) -> Register:
        return Register(self, initial)

    def when(self, condition: ir.Value) -> contextlib.AbstractContextManager[None]:
        return self.code.when(condition)

    def loop(
        self,
        stop: Index,
        start: Index = 0,
        step: int = 1,
        go_on: Callable[[], ir.Value] | None = None,
        hot: bool = False,
    ) -> Iterator[Int]:
        """A loop in the generated code. It ends early after a trip that leaves `go_on` false.

        A `hot` one gets the first choice of registers. LLVM would give that to the deepest nest.
        """
        code, first, end = self.code, known(start), known(stop)
        if first is not None and end is not None and end - first <= step:
            yield from map(self.integer, range(first, end, step))
            return
        before, body, after = code.block, code.new_block(), code.new_block()
        code.branch(self.integer(start) < stop, body, after)
        code.block = body
        counter = code.phi(INT64)
        counter.takes(code.integer(start), before)
        yield Int(code, counter)
        following = Int(code, code.apply("add nsw", counter, raw(step)))
        counter.takes(following.value, code.block)
        more = following < stop
        code.branch(self.all(more, go_on()) if go_on else more, body, after, _HOT if hot else None)
        code.block = after

    def unrolled(self, size: int, factor: int) -> Iterator[Index]:
        """A loop over `range(size)` whose body is generated `factor` times."""
        whole = size // factor * factor if is_open(size) or size >= 2 * factor else 0
        for start in self.loop(whole, step=factor, hot=True):
            yield from (start + i for i in range(factor))
        if is_open(size - whole):
            yield from self.loop(size, whole)
        else:
            yield from (whole + i for i in range(size - whole))

    def nest(
        self, axes: Sequence[Axis], pointers: Sequence[Pointer], unroll: int = 1
    ) -> Iterator[list[Pointer]]:
        """Nested loops that move `pointers` by the strides. Inner bodies repeat `unroll` times."""
        if not axes:
            yield list(pointers)
            return
        for i in self.unrolled(axes[0].size, max(unroll // max(typical(count(axes[1:])), 1), 1)):
            moved = [p + i * stride for p, stride in zip(pointers, axes[0].strides, strict=False)]
            yield from self.nest(axes[1:], moved, unroll)

    def vectors(
        self, size: int, width: int, start: Index = 0, block: int | None = None
    ) -> Iterator[tuple[Index, int]]:
        """Positions and widths that cover `block` elements from `start`, in a row of `size`.

        `start` and `block` are multiples of `width`, so only the row's end needs a narrower vector.
        An end of open length is taken one element at a time.
        """
        whole, tail = size - size % width, size % width

        def last() -> Iterator[tuple[Index, int]]:
            if is_open(tail):
                yield from ((position, 1) for position in self.loop(size, whole))
            elif tail:
                yield whole, tail

        if block is None or (not is_open(block, size) and block >= size):
            yield from ((position, width) for position in self.loop(whole, step=width))
            yield from last()
            return
        end = self.integer(start + block)
        for position in self.loop(end.at_most(whole), start, width):
            yield position, width
        if tail:
            with self.when(end > whole):
                yield from last()

    def digits(self, number: Index, sizes: Sequence[int]) -> list[Int]:
        """The coordinates of the `number`th point of a row-major grid."""
        rest, digits = self.integer(number), []
        for size in reversed(sizes[1:]):
            digits.append(rest % size)
            rest //= size
        return [self.integer(0) if sizes[0] == 1 else rest, *reversed(digits)] if sizes else []

    def offsets(self, number: Index, axes: Sequence[Axis], start: Sequence[Index]) -> list[Index]:
        """Where each operand is on the `number`th trip of a nest."""
        offsets = list(start)
        for digit, axis in zip(self.digits(number, [a.size for a in axes]), axes, strict=True):
            offsets = [
                o + digit * s if s else o for o, s in zip(offsets, axis.strides, strict=True)
            ]
        return offsets
