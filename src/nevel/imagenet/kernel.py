"""Generated code that resamples an image, normalises it and lays it out, all in one pass.

For each row of the sample, the source rows under the filter are blended into one line of floats,
which stays in the cache. Neighbours in that line are then blended, for eight results at once.
There a pixel takes four lanes, of which the last holds the next pixel's red and is dropped.
"""

import ctypes
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

from nevel.engine.native import ir
from nevel.engine.native.builder import Builder, Int, Pointer, raw
from nevel.engine.native.compiler import load_function, source_digest
from nevel.engine.native.ir import BYTE, FLOAT, INT64, POINTER
from nevel.engine.native.target import host
from nevel.engine.native.vector import Vector
from nevel.imagenet.output import Output

_COLORS, _LANES = 3, 4
_ROUNDER = 1.5 * 2**23  # floats this large have no fraction, so adding it rounds

_AXIS = [INT64, INT64, FLOAT, FLOAT]
_PARAMETERS = [POINTER, INT64, POINTER, POINTER, *_AXIS, *_AXIS]
_C_TYPES = {POINTER: ctypes.c_void_p, INT64: ctypes.c_int64, FLOAT: ctypes.c_float}


def can_write(output: Output) -> bool:
    """Without an instruction for float16, LLVM would call a library that may not be there."""
    x86 = host().triple.startswith("x86")
    return output.dtype.itemsize == 4 or not x86 or "+f16c" in host().features.split(",")


def scratch_floats(output: Output, row_taps: int, column_taps: int, width: int) -> int:
    return _LANES * (row_taps * output.height + column_taps * output.width) + _COLORS * width + 1


@functools.lru_cache(16)
def resampler(output: Output) -> Callable[..., None]:
    """The compiled function, which runs without the GIL.

    It takes the source, the bytes from one of its rows to the next, the sample and the scratch
    memory. Then come, for the rows and for the columns, the arguments of a `_Filter`.
    """

    def generate() -> ir.Function:
        b = Builder(_PARAMETERS, host().lanes)
        _Resampler(b, output).emit()
        return b.code

    version = source_digest(Path(__file__))
    code = load_function(f"resample {version} {output}", generate, host())
    return code.function(*map(_C_TYPES.__getitem__, _PARAMETERS))


class _Filter:
    """A triangle for each of the `size` results along an axis, `step` source pixels apart.

    A result blends `taps` neighbours among the `available` pixels, and never looks outside them.
    The first result begins at `start`, and a negative `step` mirrors.
    """

    def __init__(self, b: Builder, size: int, memory: Pointer, *arguments: ir.Value) -> None:
        self.b, self.size, self.memory = b, size, memory
        self.available, self.taps = (Int(b.code, each) for each in arguments[:2])
        self.start, self.step = (
            Vector.of_scalar(b.code, each).widened(_LANES) for each in arguments[2:]
        )
        self.firsts = b.scratch(2 * size)  # as 64-bit integers

    def first(self, result: Int) -> Int:
        """The first pixel that a result blends."""
        return Int(self.b.code, self.b.code.load(INT64, (self.firsts + result * 2).value))

    def weight(self, tap: Int, result: Int | int) -> Pointer:
        """Each is stored once for every lane of a pixel."""
        return self.memory + (tap * self.size + result) * _LANES

    def emit_tables(self) -> None:
        b, code, radius = self.b, self.b.code, abs(self.step).at_least(1.0)
        for result in b.loop(self.size):
            center = self.start + (b.to_float(result, _LANES) + 0.5) * self.step - 0.5
            edge = code.extract((center - radius + 1).value, 0)
            first = Int(code, code.cast("fptosi", edge, INT64))
            first = first.at_most(self.available - self.taps).at_least(0)
            code.store(raw(first), (self.firsts + result * 2).value)
            total = b.register(b.constant(0, _LANES))
            for tap in b.loop(self.taps):
                weight = (radius - abs(b.to_float(first + tap, _LANES) - center)).at_least(0.0)
                self.weight(tap, result).store(weight)
                total.value += weight
            for tap in b.loop(self.taps):
                self.weight(tap, result).store(self.weight(tap, result).load(_LANES) / total.value)


class _Resampler:
    def __init__(self, b: Builder, output: Output) -> None:
        self.b, self.code, self.output = b, b.code, output
        self.source, stride, self.sample, scratch, *axes = b.code.parameters
        self.stride = Int(b.code, stride)
        self.rows = _Filter(b, output.height, Pointer(b.code, scratch), *axes[:4])
        self.columns = _Filter(b, output.width, self.rows.weight(self.rows.taps, 0), *axes[4:])
        self.line = self.columns.weight(self.columns.taps, 0)

    def emit(self) -> None:
        b, length = self.b, self.columns.available * _COLORS
        self.rows.emit_tables()
        self.columns.emit_tables()
        (self.line + length).store(b.constant(0, 1))  # the last pixel's fourth lane
        for y in b.loop(self.output.height):
            with b.when(length > 63):
                for start in b.loop(length, step=64):
                    self._blend_rows(y, start.at_most(length - 64), lanes=64)
            with b.when(length < 64):
                for start in b.loop(length):
                    self._blend_rows(y, start, lanes=1)
            for x, pixels in self._groups(self.output.width, 8):
                self._store(y, x, self._blend_columns(x, pixels) + _ROUNDER - _ROUNDER)
        self.code.leave()

    def _groups(self, total: int, size: int) -> Iterator[tuple[Int, int]]:
        rest = total % size
        yield from ((start, size) for start in self.b.loop(total - rest, step=size))
        if rest:
            yield self.b.integer(total - rest), rest

    def _blend_rows(self, y: Int, start: Int, lanes: int) -> None:
        top, total = self.rows.first(y), self.b.register(self.b.constant(0, lanes))
        for tap in self.b.loop(self.rows.taps):
            levels = self._levels((top + tap) * self.stride + start, lanes)
            total.value += levels * self.rows.weight(tap, y).load(lanes, stride=0)
        (self.line + start).store(total.value)

    def _levels(self, offset: Int, lanes: int) -> Vector:
        address = self.code.move(self.source, BYTE, raw(offset))
        levels = self.code.load(ir.vector_type(BYTE, lanes), address, 1)
        return Vector(self.code, self.code.cast("uitofp", levels, ir.vector_type(FLOAT, lanes)))

    def _blend_columns(self, x: Int, pixels: int) -> Vector:
        starts = [self.line + self.columns.first(x + i) * _COLORS for i in range(pixels)]
        total = self.b.register(self.b.constant(0, pixels * _LANES))
        for tap in self.b.loop(self.columns.taps):
            levels = _joined([(start + tap * _COLORS).load(_LANES) for start in starts])
            total.value += levels * self.columns.weight(tap, x).load(levels.width)
        return total.value

    def _store(self, y: Int, x: Int, levels: Vector) -> None:
        output, pixels = self.output, levels.width // _LANES
        scale, shift = (Vector.of(self.code, [*rgb, 0] * pixels) for rgb in output.affine)
        values, pixel = levels * scale + shift, y * output.width + x
        if output.layout == "NHWC":
            kept = [lane for lane in range(values.width) if lane % _LANES < output.channels]
            self._write(pixel * output.channels, values.shuffle(kept))
            return
        for channel in range(output.channels):
            plane = values.shuffle(range(channel, values.width, _LANES))
            self._write(pixel + channel * output.height * output.width, plane)

    def _write(self, offset: Int, values: Vector) -> None:
        size, value = self.output.dtype.itemsize, values.value
        if size == 2:
            value = self.code.cast("fptrunc", value, ir.vector_type(ir.HALF, values.width))
        address = self.code.move(self.sample, BYTE, raw(offset * size))
        self.code.store(value, address, size)


def _joined(vectors: list[Vector]) -> Vector:
    """One vector with the lanes of all."""
    if len(vectors) == 1:
        return vectors[0]
    half = (len(vectors) + 1) // 2
    left, right = _joined(vectors[:half]), _joined(vectors[half:])
    return left.shuffle(range(left.width + right.width), right.widened(left.width))
