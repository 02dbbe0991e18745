"""Generated code that resamples an image, normalises it and lays it out, all in one pass.

For each row of the sample, the source rows under the filter are blended into one row of floats,
which stays in the cache. Neighbouring pixels of that row are then blended, eight results at a time.
"""

import ctypes
import functools
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from llvmlite import ir

from nevel.engine.native.builder import INT64, POINTER, Builder, Int, Pointer, raw
from nevel.engine.native.compiler import function_address
from nevel.engine.native.target import host
from nevel.engine.native.vector import Vector
from nevel.imagenet.output import Output

_PIXEL = 4  # channels, the filler included
_BYTE = ir.IntType(8)
_ROUNDER = 1.5 * 2**23  # floats this large have no fraction, so adding it rounds
_PARAMETERS = [POINTER, INT64, INT64, POINTER, POINTER, *[POINTER, POINTER, INT64] * 2]


def can_write(output: Output) -> bool:
    """Without an instruction for float16, LLVM would call a library that may not be there."""
    x86 = host().triple.startswith("x86")
    return output.dtype.itemsize == 4 or not x86 or "+f16c" in host().features.split(",")


@functools.cache
def resampler(output: Output) -> Callable[..., None]:
    """The compiled function, which runs without the GIL. `_Resampler` names its parameters."""

    def generate(module: ir.Module, name: str) -> None:
        _Resampler(Builder(module, name, _PARAMETERS, host().lanes), output).emit()

    version = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
    address = function_address(f"resample {version} {output}", generate, host())
    types = [ctypes.c_void_p if kind is POINTER else ctypes.c_int64 for kind in _PARAMETERS]
    return ctypes.CFUNCTYPE(None, *types)(address)


class _Taps:
    """The filter of one axis, as `resampling.Taps` lays it out."""

    def __init__(self, code: ir.IRBuilder, firsts: Any, weights: Any, count: Any) -> None:
        self.code, self.firsts = code, firsts
        self.weights, self.count = Pointer(code, weights), Int(code, count)

    def first(self, position: Int) -> Int:
        slot = self.code.gep(self.firsts, [raw(position)], source_etype=INT64)
        return Int(self.code, self.code.load(slot, typ=INT64))


class _Resampler:
    def __init__(self, b: Builder, output: Output) -> None:
        self.b, self.code, self.output = b, b.code, output
        self.source, stride, width, line, self.sample, *taps = b.function.args
        self.stride = Int(b.code, stride)  # of the source, in bytes
        self.width = Int(b.code, width)  # of the source, in pixels
        self.line = Pointer(b.code, line)  # room for one row of the source, as floats
        self.rows, self.columns = _Taps(b.code, *taps[:3]), _Taps(b.code, *taps[3:])

    def emit(self) -> None:
        b, output = self.b, self.output
        for y in b.loop(output.height):
            whole = self.width // 16 * 16
            for x in b.loop(whole, step=16):
                self._blend_rows(y, x, pixels=16)
            for x in b.loop(self.width, start=whole):
                self._blend_rows(y, x, pixels=1)
            for x, pixels in self._groups(output.width, 8):
                self._store(y, x, self._blend_columns(x, pixels) + _ROUNDER - _ROUNDER)
        self.code.ret_void()

    def _groups(self, total: int, size: int) -> Iterator[tuple[Int, int]]:
        rest = total % size
        yield from ((start, size) for start in self.b.loop(total - rest, step=size))
        if rest:
            yield self.b.integer(total - rest), rest

    def _blend_rows(self, y: Int, x: Int, pixels: int) -> None:
        lanes, top = pixels * _PIXEL, self.rows.first(y)
        total = self.b.register(self.b.constant(0, lanes))
        for tap in self.b.loop(self.rows.count):
            weight = (self.rows.weights + (tap * self.output.height + y)).load(lanes, stride=0)
            levels = self._levels((top + tap) * self.stride + x * _PIXEL, lanes)
            total.value = levels.multiply_add(weight, total.value)
        (self.line + x * _PIXEL).store(total.value)

    def _levels(self, offset: Int, lanes: int) -> Vector:
        address = self.code.gep(self.source, [raw(offset)], source_etype=_BYTE)
        levels = self.code.load(address, typ=ir.VectorType(_BYTE, lanes), align=1)
        return Vector(self.code, self.code.uitofp(levels, ir.VectorType(ir.FloatType(), lanes)))

    def _blend_columns(self, x: Int, pixels: int) -> Vector:
        lanes = pixels * _PIXEL
        starts = [self.line + self.columns.first(x + i) * _PIXEL for i in range(pixels)]
        total = self.b.register(self.b.constant(0, lanes))
        for tap in self.b.loop(self.columns.count):
            weights = (self.columns.weights + (tap * self.output.width + x)).load(pixels)
            spread = weights.shuffle([lane // _PIXEL for lane in range(lanes)])
            levels = _joined([(start + tap * _PIXEL).load(_PIXEL) for start in starts])
            total.value = levels.multiply_add(spread, total.value)
        return total.value

    def _store(self, y: Int, x: Int, levels: Vector) -> None:
        output, pixels = self.output, levels.width // _PIXEL
        scale, shift = (Vector.of(self.code, [*rgb, 0] * pixels) for rgb in output.affine)
        values, pixel = levels.multiply_add(scale, shift), y * output.width + x
        if output.layout == "NHWC":
            kept = [lane for lane in range(values.width) if lane % _PIXEL < output.channels]
            self._write(pixel * output.channels, values.shuffle(kept))
            return
        for channel in range(output.channels):
            plane = values.shuffle(range(channel, values.width, _PIXEL))
            self._write(pixel + channel * output.height * output.width, plane)

    def _write(self, offset: Int, values: Vector) -> None:
        size, value = self.output.dtype.itemsize, values.value
        if size == 2:
            value = self.code.fptrunc(value, ir.VectorType(ir.HalfType(), values.width))
        address = self.code.gep(self.sample, [raw(offset * size)], source_etype=_BYTE)
        self.code.store(value, address, align=size)


def _joined(vectors: list[Vector]) -> Vector:
    """One vector with the lanes of all."""
    if len(vectors) == 1:
        return vectors[0]
    half = (len(vectors) + 1) // 2
    left, right = _joined(vectors[:half]), _joined(vectors[half:])
    return left.shuffle(range(left.width + right.width), right.widened(left.width))
