"""Expressions of nevel's functions, as import rules write them: `apply("ReLU", x * 2 + 1)`.

They broadcast as in ONNX, where ranks may differ. In a converted network every value is a float32,
and `dtype` only records what ONNX takes it for. Under `load` a value is of that type, and both its
shape and, if it is a constant, its elements may be open sizes.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from nevel.base.errors import GraphError
from nevel.base.ordering import sources_first
from nevel.convert.errors import Refusal
from nevel.convert.onnx.importing.purpose import (
    BOOL,
    FLOAT,
    INDEX,
    carrier,
    for_load,
    is_computable,
    is_float,
    is_integer,
)
from nevel.convert.onnx.importing.shapes import (
    check_result,
    common_shape,
    filled_in,
    plainer,
    shown,
)
from nevel.engine import vocabulary
from nevel.engine.array import Shape
from nevel.engine.primitives import Library
from nevel.engine.sizes import Span, example_of, is_open, same
from nevel.ops import REGISTRY
from nevel.ops.call import bind
from nevel.ops.inlining import inline
from nevel.ops.slicing import OPEN

EXACT_INTEGERS = 2**24
MOST_SIZES = 64
"""A constant with more elements is no shape, so none of them is an open size."""
_MOST_ELEMENTS, _MOST_COPIED = 2**28, 4096


@dataclasses.dataclass(eq=False)
class Step:
    """A function or, without a `kind`, an input of the graph."""

    kind: str
    inputs: list[Value]
    arguments: dict[str, Any]
    shapes: list[Shape]
    names: dict[int, str] = dataclasses.field(default_factory=dict)
    """What the file calls the outputs."""
    emit: Callable[[list[Any]], Sequence[Any]] | None = None
    """Its outputs from its inputs, as values of the engine. Without this, it is fed at each run."""

    def __post_init__(self) -> None:
        self.varies: bool = not self.emit or any(x.step and x.step.varies for x in self.inputs)
        """Whether it depends on more than constants and sizes."""

    @property
    def is_sized_by_data(self) -> bool:
        return self.kind in REGISTRY and REGISTRY[self.kind].sized_by_data


@dataclasses.dataclass(frozen=True, eq=False)
class Value:
    """The output `index` of a `step`, or a constant `array`. Rearranging that makes no step."""

    shape: Shape
    dtype: np.dtype
    step: Step | None = None
    index: int = 0
    array: np.ndarray | None = None
    name: str = ""
    """Of a constant, the weight that it comes from."""
    learned: bool = False

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def holds_sizes(self) -> bool:
        return self.array is not None and self.array.dtype.hasobject and not self.dtype.hasobject

    @property
    def is_copied_at_once(self) -> bool:
        """Under `load`, what follows from a large constant is the engine's to make, and to keep."""
        return self.array is not None and not (for_load() and self.size > _MOST_COPIED)

    def axis(self, axis: int) -> int:
        if not -self.ndim <= axis < self.ndim:
            raise Refusal(f"the shape {shown(self.shape)} has no axis {axis}")
        return axis % self.ndim

    def typed(self, dtype: np.dtype) -> Value:
        """The same numbers, as `dtype`, which must hold them exactly."""
        if dtype == self.dtype:
            return self
        if self.array is not None and for_load():
            return constant(self.array, dtype)
        return dataclasses.replace(self, dtype=dtype)

    def fixed(self) -> Value:
        return dataclasses.replace(self, learned=False)

    def holding(self, array: np.ndarray) -> Value:
        """A constant with the role of this one."""
        if (array := np.asarray(array)).dtype.hasobject:
            return constant(array, self.dtype)
        return Value(array.shape, array.dtype, array=array, name=self.name, learned=self.learned)

    def reshape(self, *shape: int) -> Value:
        if shape == self.shape or (shape := filled_in(shape, self.shape)) == self.shape:
            return self
        if self.array is not None and not is_open(*shape):
            return self.holding(self.array.reshape(shape))
        x = self.step.inputs[0] if self.step and self.step.kind == "Reshape" else self
        return apply("Reshape", x, shape=shape).typed(self.dtype)

    def sized(self, axis: int, size: int) -> Value:
        """With `size` as the spelling of the size on `axis`, if the two are the same."""
        shape = list(self.shape)
        if not is_open(shape[axis], size) or not same(shape[axis], size):
            return self
        shape[axis] = size
        return self.reshape(*shape)

    def pinned(self) -> Value:
        """With numbers for its open sizes. Other sizes then need a trace of their own."""
        return self.reshape(*map(int, self.shape))

    def fitted(self, shape: Shape) -> Value:
        """Spelled so that it broadcasts to `shape`, which `common_shape` gave."""
        pairs = zip((1,) * (len(shape) - self.ndim) + self.shape, shape, strict=True)
        return self.reshape(*(m if n == m or (n != 1 and _is(n, m)) else 1 for n, m in pairs))

    def ranked(self, rank: int) -> Value:
        return self.reshape(*[1] * (rank - self.ndim), *self.shape)

    def along(self, axis: int, rank: int) -> Value:
        """The elements of a vector on one axis of `rank`."""
        return self.reshape(*(-1 if each == axis % rank else 1 for each in range(rank)))

    def transpose(self, *axes: int) -> Value:
        if axes == tuple(range(self.ndim)):
            return self
        if self.array is not None:
            return self.holding(self.array.transpose(axes))
        return apply("Transpose", self, axes=axes)

    def move(self, axis: int, to: int) -> Value:
        order = list(range(self.ndim))
        order.insert(self.axis(to), order.pop(axis))
        return self.transpose(*order)

    def cut(self, axis: int, start: int | None, stop: int | None, step: int = 1) -> Value:
        return self[(slice(None),) * self.axis(axis) + (slice(start, stop, step),)]

    def at(self, axis: int, index: int) -> Value:
        axis = self.axis(axis)
        part = self.cut(axis, index, index + 1 or None)
        return part.reshape(*self.shape[:axis], *self.shape[axis + 1 :])

    def __getitem__(self, key: tuple[slice, ...]) -> Value:
        bounds = (bound for each in key for bound in (each.start, each.stop))
        if self.array is not None and not is_open(*bounds):
            return self.holding(self.array[key])
        key += (slice(None),) * (self.ndim - len(key))
        spans = [Span.of(size, each) for size, each in zip(self.shape, key, strict=True)]
        if all(
            span.step == 1 and span.length == n for span, n in zip(spans, self.shape, strict=True)
        ):
            return self
        if 0 in (shape := [span.length for span in spans]):
            return filled(shape, 0, self.dtype)
        start, stop, step = zip(*map(_bounds, spans, self.shape), strict=True)
        return apply("Slice", self, start=start, stop=stop, step=step)

    def expand(self, shape: Sequence[int]) -> Value:
        if (shape := common_shape(self.shape, shape)) == self.shape:
            return self
        check_result(shape)
        if self.array is not None and not (self.learned or self.holds_sizes or is_open(*shape)):
            return constant(np.broadcast_to(self.array, shape))
        x = self.fitted(shape)
        return x if x.shape == shape else apply("Broadcast", x, shape=shape)

    def pad(self, before: Sequence[int], after: Sequence[int], value: float = 0) -> Value:
        """With margins on the last axes. A negative one crops."""
        pairs = [(0, 0)] * (self.ndim - len(before)) + list(zip(before, after, strict=True))
        x, widths = self, [0 if margin < 0 else margin for pair in pairs for margin in pair]
        if is_open(*widths) or any(widths):
            x = apply("Pad", x, pad_width=widths, constant_value=value)
        return x[tuple(slice(-a if a < 0 else 0, b if b < 0 else None) for a, b in pairs)]

    def reduce(self, kind: str, axes: Iterable[int], keep: bool = True) -> Value:
        axes = sorted(set(map(self.axis, axes)))
        return apply(kind, self, axes=axes, keep_dims=keep) if axes else self

    def clip(self, low: Operand | None, high: Operand | None) -> Value:
        x = self if low is None else binary("Maximum2", self, low)
        return x if high is None else binary("Minimum2", x, high)

    def equals(self, other: Operand) -> Value:
        return binary("Equal", self, other).typed(BOOL)

    def choose(self, if_true: Operand, if_false: Operand) -> Value:
        parts = [self, *_as_values(if_true, if_false)]
        shape = common_shape(*(part.shape for part in parts))
        return apply("Where", *(part.expand(shape) for part in parts)).typed(parts[1].dtype)

    def __neg__(self) -> Value:
        return self * -1

    def __abs__(self) -> Value:
        return apply("Abs", self)

    def __add__(self, other: Operand) -> Value:
        return binary("Add2", self, other)

    def __sub__(self, other: Operand) -> Value:
        return binary("Sub2", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return binary("Sub2", other, self)

    def __mul__(self, other: Operand) -> Value:
        return binary("Mul2", self, other)

    def __truediv__(self, other: Operand) -> Value:
        return binary("Div2", self, other)

    def __pow__(self, other: Operand) -> Value:
        return binary("Pow2", self, other)

    def __lt__(self, other: Value | float) -> Value:
        return binary("Less", self, other).typed(BOOL)

    def __gt__(self, other: Value | float) -> Value:
        return binary("Greater", self, other).typed(BOOL)


Operand = Value | np.ndarray | float


def steps_behind(values: Iterable[Value]) -> list[Step]:
    """All that `values` depend on, each after those that it reads from."""

    def makers(made: Iterable[Value]) -> list[Step]:
        return [x.step for x in made if x.step]

    return list(sources_first(makers(values), lambda step: makers(step.inputs)))


def _is(size: int, other: int) -> bool:
    """Whether they are the same, of two sizes that `common_shape` has compared."""
    return example_of(size) == example_of(other) and same(size, other)


def _bounds(span: Span, size: int) -> tuple[int, int, int]:
    """A stop is left open where it can be, because that axis may be the batch."""
    start, length, step = span
    stop = start + length * step
    if is_open(stop - size) and step > 0:
        stop = stop - step + 1
    elif not 0 <= stop < size:
        stop = OPEN
    return start, stop, max(min(step, OPEN - 1), -OPEN)


def expect_room(size: int) -> None:
    if size > _MOST_ELEMENTS:
        raise Refusal(f"it makes a constant of {size:,} elements; the limit is {_MOST_ELEMENTS:,}")


def constant(values: Any, dtype: np.dtype | None = None) -> Value:
    """If there are open sizes among `values`, it needs a `dtype`."""
    array = np.asarray(values)
    expect_room(array.size)  # a broadcast takes no memory until it is rearranged
    if dtype is None or (array.dtype.hasobject and is_open(*array.flat)):
        return Value(array.shape, array.dtype if dtype is None else dtype, array=array)
    return Value(array.shape, np.dtype(dtype), array=array.astype(dtype, copy=False))


def filled(shape: Sequence[int], number: Any, dtype: np.dtype) -> Value:
    check_result(sizes := tuple(size or 0 for size in common_shape(shape)))
    if not is_open(*sizes):
        return constant(np.broadcast_to(np.asarray(number, dtype), sizes))
    return primitive(lambda: vocabulary.full(sizes, number, carrier(dtype)), [], sizes, dtype)


def counting(count: int) -> Value:
    """The integers from 0 up to, but without, `count`."""
    if not is_open(count):
        expect_room(count)
        return constant(np.arange(count), INDEX)
    return primitive(lambda: vocabulary.counted(0, count), [], (count,), INDEX)


def weight(name: str, array: np.ndarray) -> Value:
    """An initializer. One without a name takes its node's. Integers and scalars are not trained."""
    learned = array.ndim > 0 and "float" in array.dtype.name
    return Value(array.shape, array.dtype, array=array, name=name * learned, learned=learned)


def graph_input(name: str, shape: Shape, dtype: np.dtype) -> Value:
    if 0 in shape:
        return constant(np.zeros(shape, dtype))
    return Value(shape, dtype, Step("", [], {}, [shape], {0: name}))


def _as_values(first: Operand, second: Operand) -> tuple[Value, Value]:
    """A plain number takes the type of the value that it meets, if that can hold it."""

    def as_value(operand: Operand, other: Operand) -> Value:
        if isinstance(operand, Value):
            return operand
        dtype = carrier(other.dtype) if isinstance(other, Value) and for_load() else FLOAT
        is_whole = isinstance(operand, int) or is_open(operand)
        return constant(
            operand, dtype if is_float(dtype) or (is_whole and dtype != BOOL) else FLOAT
        )

    return as_value(first, second), as_value(second, first)


def apply_all(kind: str, *inputs: Value | None, **arguments: Any) -> list[Value]:
    """The outputs of one function, in the type of its first input. Absent inputs are left out."""
    given = [storable(x) for x in inputs if x is not None]
    try:
        call = bind(REGISTRY[kind], tuple(x.shape for x in given), arguments)
    except GraphError:
        given = _spelled_alike(given)
        call = bind(REGISTRY[kind], tuple(x.shape for x in given), arguments)
    for shape in call.output_shapes:
        check_result(shape)
    step = Step(kind, given, call.args, call.output_shapes, emit=functools.partial(inline, call))
    dtype = given[0].dtype if given else FLOAT
    return [
        Value(shape, dtype, step, index)
        if 0 not in shape or step.is_sized_by_data
        else filled(shape, 0, dtype)
        for index, shape in enumerate(step.shapes)
    ]


def _spelled_alike(values: Sequence[Value]) -> list[Value]:
    """The last resort for shapes that must fit: all sizes that are equal now are taken to be so."""
    plainest: dict[int, int] = {}
    for size in (size for x in values for size in x.shape if size != 1):
        plainest[example_of(size)] = plainer(plainest.get(example_of(size), size), size)

    def respelled(size: int) -> int:
        return (
            plainest[example_of(size)]
            if size != 1 and same(size, plainest[example_of(size)])
            else size
        )

    return [x.reshape(*map(respelled, x.shape)) for x in values]


def apply(kind: str, *inputs: Value | None, **arguments: Any) -> Value:
    return apply_all(kind, *inputs, **arguments)[0]


def primitive(
    function: Callable[..., Any], inputs: Sequence[Value], shape: Shape, dtype: np.dtype
) -> Value:
    """What no function of nnabla gives, as a function of the engine's own values."""
    if not for_load():
        raise Refusal("nevel has no counterpart")
    check_result(shape)
    if inputs and 0 in shape:
        return filled(shape, 0, dtype)
    step = Step("Primitive", list(inputs), {}, [shape], emit=lambda given: [function(*given)])
    return Value(shape, dtype, step)


_library = functools.cache(Library)


def numpy_call(
    function: Callable[..., np.ndarray],
    inputs: Sequence[Value],
    shape: Shape,
    dtype: np.dtype,
    *arguments: Any,
) -> Value:
    """A `primitive` that calls `function` with arrays and then `arguments`, at each run."""
    library, types = _library(function), [(shape, carrier(dtype))]
    return primitive(
        lambda *x: vocabulary.library_call(library, x, types, *arguments)[0], inputs, shape, dtype
    )


def storable(x: Value) -> Value:
    """`x` as a function can read it. A constant that repeats itself is spread out at run time."""
    if x.array is None:
        return x
    if not is_computable(x.dtype):
        raise Refusal(f"it computes with a constant of the type {x.dtype.name}")
    if for_load():
        return x
    _expect_exact(core := _core(x))
    if x.name or core.array is None or not x.size:
        return x
    if core.size == 1:
        return apply("Constant", val=float(core.array.item()), shape=x.shape).typed(x.dtype)
    return x if core.shape == x.shape else apply("Broadcast", core, shape=x.shape)


def _expect_exact(x: Value) -> None:
    if x.array is None or not x.size or not is_integer(x.dtype):
        return
    if (most := max(-int(x.array.min()), int(x.array.max()))) > EXACT_INTEGERS:
        raise Refusal(f"it computes with the integer {most}, which float32 cannot hold")


def _core(x: Value) -> Value:
    """A constant that is no weight, without the axes along which it repeats itself."""
    if (array := x.array) is None or x.name or x.size < 2 or x.holds_sizes:
        return x
    steady = [axis for axis, stride in enumerate(array.strides) if not stride]
    for axis in *steady, *range(x.ndim):  # those first, because they need no comparing
        first = array[(slice(None),) * axis + (slice(1),)]
        if axis in steady or (first == array).all():
            array = first
    return x.holding(array)


_WITH_NUMBER = {
    "Add2": ("AddScalar", "AddScalar"),
    "Sub2": (None, "RSubScalar"),
    "Mul2": ("MulScalar", "MulScalar"),
    "Div2": (None, "RDivScalar"),
    "Pow2": ("PowScalar", "RPowScalar"),
    "Maximum2": ("MaximumScalar", "MaximumScalar"),
    "Minimum2": ("MinimumScalar", "MinimumScalar"),
    "Equal": ("EqualScalar", "EqualScalar"),
    "Greater": ("GreaterScalar", "LessScalar"),
    "GreaterEqual": ("GreaterEqualScalar", "LessEqualScalar"),
    "Less": ("LessScalar", "GreaterScalar"),
    "LessEqual": ("LessEqualScalar", "GreaterEqualScalar"),
}
"""The function for a number on the right, and that for one on the left."""


def binary(kind: str, left: Operand, right: Operand, **arguments: Any) -> Value:
    """In the type of `left`."""
    a, b = _as_values(left, right)
    shape = common_shape(a.shape, b.shape)
    a, b = _core(a).fitted(shape), _core(b).fitted(shape)
    forms = zip(_WITH_NUMBER.get(kind, ()), (a, b), (b, a), strict=False)
    for form, x, number in forms:
        if form and number.array is not None and _can_be_argument(number, x):
            if kind not in ("Maximum2", "Minimum2"):  # a huge bound is how to say there is none
                _expect_exact(number)
            y = apply(form, x, val=float(number.array.item()))
            break
    else:
        y = apply(kind, a, b, **arguments)
    return y.expand(shape).typed(a.dtype)


def _can_be_argument(number: Value, x: Value) -> bool:
    """The arguments of functions are float32."""
    if number.size != 1 or number.holds_sizes:
        return False
    return carrier(x.dtype) == FLOAT if for_load() else not number.learned


def agreeing(parts: Sequence[Value], axes: Iterable[int]) -> list[Value]:
    """With one spelling for their sizes on each of `axes`, where they are the same."""
    for axis in axes:
        size = functools.reduce(plainer, [x.shape[axis] for x in parts])
        parts = [x.sized(axis, size) for x in parts]
    return list(parts)


def concatenate(parts: Sequence[Value], axis: int) -> Value:
    axis, arrays = parts[0].axis(axis), [np.asarray(x.array) for x in parts if x.is_copied_at_once]
    if len(arrays) == len(parts):
        return max(parts, key=lambda x: x.learned).holding(np.concatenate(arrays, axis))
    parts = [x for x in parts if x.shape[axis]] or parts[:1]
    parts = agreeing(parts, (each for each in range(parts[0].ndim) if each != axis))
    return apply("Concatenate", *parts, axis=axis) if len(parts) > 1 else parts[0]


def stack(parts: Sequence[Value], axis: int = 0) -> Value:
    shape, axis = parts[0].shape, axis % (parts[0].ndim + 1)
    return concatenate([x.reshape(*shape[:axis], 1, *shape[axis:]) for x in parts], axis)
