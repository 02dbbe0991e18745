"""Vectors of numbers in generated code.

A vector may have any width: LLVM splits a wide one over several registers, and loads a narrow one
in pieces, so tails need no masks.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nevel.engine import formula
from nevel.engine.formula import BOOL, Arithmetic, operand_type
from nevel.engine.native import elementary, ir
from nevel.engine.native.target import host

_RELATIONS = {"less": "lt", "less_equal": "le", "equal": "eq"}
_INTRINSICS = {"abs": "fabs", **{name: name for name in ("sqrt", "floor", "ceil", "rint", "trunc")}}
_MAY_TRAP = {"mod", "fmod", *formula.WHOLE}


@functools.cache
def computes(operation: str, dtype: str) -> bool:
    """Whether generated code has this operation, for a result of this type."""
    if dtype == "float16":  # it is only stored, and gradients are added up in it
        return operation in ("input", "cast", "add") and host().converts_halves
    return operation not in _MAY_TRAP or dtype.startswith("float")


@functools.cache
def element_type(dtype: np.dtype) -> str:
    """In memory. In a vector, a boolean is one bit."""
    if dtype.kind == "f":
        return {2: ir.HALF, 4: ir.FLOAT, 8: ir.DOUBLE}[dtype.itemsize]
    return f"i{8 * dtype.itemsize}"


def _lane_type(dtype: np.dtype) -> str:
    return ir.BIT if dtype == BOOL else element_type(dtype)


def _type(dtype: np.dtype, width: int) -> str:
    return ir.vector_type(_lane_type(dtype), width)


def _constants(numbers: Sequence[float], dtype: np.dtype) -> ir.Constants:
    with np.errstate(over="ignore"):
        return ir.Constants(_lane_type(dtype), np.array(numbers).astype(dtype).tolist())


def _is_rounded(value: ir.Value) -> bool:
    """Whether it is the result of `times`."""
    return value.operation == "fmul"


def _comparison(operation: str, dtype: np.dtype) -> str:
    """For floats, it is false if either is NaN."""
    if dtype.kind == "f":
        return f"fcmp o{_RELATIONS[operation]}"
    sign = "" if operation == "equal" else "s" if dtype.kind == "i" else "u"
    return f"icmp {sign}{_RELATIONS[operation]}"


class Vector(Arithmetic):
    def __init__(self, code: ir.Function, value: ir.Value, dtype: np.dtype = formula.FLOAT) -> None:
        self.code, self.value, self.dtype = code, value, dtype

    @classmethod
    def of(
        cls, code: ir.Function, numbers: Sequence[float], dtype: np.dtype = formula.FLOAT
    ) -> Vector:
        return cls(code, _constants(numbers, dtype), dtype)

    @classmethod
    def of_scalar(
        cls, code: ir.Function, scalar: ir.Value, dtype: np.dtype = formula.FLOAT
    ) -> Vector:
        return cls(code, code.cast("bitcast", scalar, _type(dtype, 1)), dtype)

    @property
    def width(self) -> int:
        return ir.width_of(self.value.type)

    def constant(self, value: float, dtype: np.dtype | None = None) -> Vector:
        return Vector.of(self.code, [value] * self.width, dtype or self.dtype)

    def shuffle(self, lanes: Sequence[int], other: Vector | None = None) -> Vector:
        """Pick lanes by number. Those of `other` follow this vector's."""
        return self._new(self.code.shuffle(self.value, (other or self).value, lanes))

    def widened(self, width: int) -> Vector:
        """Repeat the last lane up to `width`."""
        lanes = [min(lane, self.width - 1) for lane in range(width)]
        return self if width == self.width else self.shuffle(lanes)

    def folded(self, operation: str = "add") -> Vector:
        """All lanes combined into one, by halves. The width is a power of two."""
        result = self
        while half := result.width // 2:
            result = result.shuffle(range(half)).apply(
                operation, result.shuffle(range(half, 2 * half))
            )
        return result

    def is_number(self) -> Any:
        """The condition that the first lane is not NaN."""
        lane = self.code.extract(self.value, 0)
        return self.code.compare("fcmp ord", lane, lane)

    def is_not_finite(self) -> Any:
        """The condition that the first lane is NaN or infinite."""
        return self.code.negate((self - self).is_number())

    def but_where(self, rare: Vector, other: Callable[[], Vector]) -> Vector:
        """This, with `other()` in the `rare` lanes. Its code runs only if there are any."""
        code, bits, usual = self.code, f"i{self.width}", self.code.block
        flags = code.cast("bitcast", rare.value, bits)
        with code.when(code.compare("icmp ne", flags, ir.Constant(bits, 0)), rarely=True):
            mended, unusual = rare.choose(other(), self), code.block
        result = code.phi(self.value.type)
        result.takes(self.value, usual)
        result.takes(mended.value, unusual)
        return self._new(result)

    def multiply_add(self, factor: Vector, addend: Vector) -> Vector:
        return self.intrinsic("fmuladd", factor, addend)

    def compute(self, operation: str, *operands: Any) -> Vector:
        dtype = operand_type(operation, operands)
        a, *others = (x if isinstance(x, Vector) else self.constant(x, dtype) for x in operands)
        code, values = self.code, [each.value for each in (a, *others)]
        match operation:
            case "choose":
                return Vector(code, code.select(*values), dtype)
            case "and" | "or":
                return a._new(code.apply(operation, *values))
            case "not":
                return a._new(code.apply("xor", a.value, a.constant(-1).value))
            case "less" | "less_equal" | "equal":
                return Vector(code, code.compare(_comparison(operation, dtype), *values), BOOL)
            case "maximum" | "minimum":
                a, b = (others[0], a) if isinstance(a.value, ir.Constants) else (a, others[0])
                result = (a < b if operation == "maximum" else a > b).choose(b, a)
                is_number = dtype.kind != "f" or (
                    isinstance(b.value, ir.Constants) and not np.isnan(b.value.numbers[0])
                )
                return result if is_number else b.equals(b).choose(result, b)
        if dtype.kind == "f":
            return a._of_floats(operation, *others)
        if operation == "abs":
            return (a < 0).choose(0 - a, a)
        return a._new(code.apply("mul" if operation == "times" else operation, *values))

    def _of_floats(self, operation: str, *others: Vector) -> Vector:
        code, values = self.code, [each.value for each in (self, *others)]
        if operation in ("add", "sub", "mul", "div"):
            # LLVM may rewrite a sum together with a product that it reads, and give both its flags.
            flags = "" if operation != "mul" and any(map(_is_rounded, values)) else " contract"
            return self._new(code.apply(f"f{operation}{flags}", *values))
        if operation == "times":
            return self._new(code.apply("fmul", *values))
        if operation in _INTRINSICS:
            return self.intrinsic(_INTRINSICS[operation])
        own = elementary.OF_FLOAT32 if self.dtype == formula.FLOAT else elementary.OF_ANY_FLOAT
        return (
            own[operation](self, *others) if operation in own else self.by_lanes(operation, *others)
        )

    def astype(self, dtype: DTypeLike) -> Vector:
        source, target = self.dtype, np.dtype(dtype)
        if target == source:
            return self
        if np.float16 in (source, target) and formula.FLOAT not in (source, target):
            return self.astype(formula.FLOAT).astype(target)  # processors convert only those two
        if target == BOOL:
            return ~self.equals(0)
        kind, signed = _type(target, self.width), source.kind == "i"
        if source.kind == "f" and target.kind != "f" and target.itemsize < 4:
            limits = np.iinfo(target.name)  # x86 would saturate one lane at a time
            numbers = self.equals(self).choose(self, 0) if target.kind == "i" else self
            within = (numbers > limits.min).choose(numbers, limits.min).at_most(limits.max)
            whole = self.code.cast("fptosi", within.value, ir.vector_type(ir.INT32, self.width))
            return Vector(self.code, self.code.cast("trunc", whole, kind), target)
        if source.kind == "f" and target.kind != "f":  # a plain conversion is undefined for NaN
            name = f"fpto{'s' if target.kind == 'i' else 'u'}i.sat"
            suffix = f".v{self.width}i{8 * target.itemsize}.v{self.width}f{8 * source.itemsize}"
            return Vector(self.code, self.code.intrinsic(kind, name + suffix, self.value), target)
        wider = target.itemsize > source.itemsize or source == BOOL
        if source.kind == "f":
            instruction = "fpext" if wider else "fptrunc"
        elif target.kind == "f":
            instruction = "sitofp" if signed else "uitofp"
        elif wider:
            instruction = "sext" if signed else "zext"
        else:
            instruction = "trunc" if target.itemsize < source.itemsize else "bitcast"
        return Vector(self.code, self.code.cast(instruction, self.value, kind), target)

    def viewed_as(self, dtype: DTypeLike) -> Vector:
        """The same bits, in as many lanes as they fill."""
        target = np.dtype(dtype)
        kind = _type(target, self.width * self.dtype.itemsize // target.itemsize)
        return Vector(self.code, self.code.cast("bitcast", self.value, kind), target)

    def shifted(self, bits: int) -> Vector:
        """To the left, or to the right, with any sign, if `bits` is negative."""
        shift = "shl" if bits > 0 else "ashr" if self.dtype.kind == "i" else "lshr"
        return self._new(self.code.apply(shift, self.value, self.constant(abs(bits)).value))

    def intrinsic(self, name: str, *others: Vector) -> Vector:
        return self._call(f"{name}.v{self.width}f{8 * self.dtype.itemsize}", self, *others)

    def instruction(self, name: str, dtype: DTypeLike, *operands: Vector) -> Vector:
        """One of a target's own, whose result is as many bits of `dtype` as this vector has."""
        return self.viewed_as(dtype)._call(name, *operands)

    def by_lanes(self, name: str, *others: Vector) -> Vector:
        """A function of the C library."""
        code, result, element = self.code, self.value, element_type(self.dtype)
        name += "f" if element == ir.FLOAT else ""
        # On macOS, LLVM's loader cannot make a direct call reach a library.
        word = code.word_with(code.declare(element, name, [element] * (1 + len(others))))
        function = code.load(ir.POINTER, word)
        for lane in range(self.width):
            numbers = [code.extract(each.value, lane) for each in (self, *others)]
            result = code.insert(result, lane, code.call(element, function, numbers))
        return self._new(result)

    def _call(self, name: str, *operands: Vector) -> Vector:
        """An intrinsic whose result is like this vector."""
        return self._new(self.code.intrinsic(self.value.type, name, *[x.value for x in operands]))

    def _new(self, value: ir.Value) -> Vector:
        return Vector(self.code, value, self.dtype)
