"""The two limits of this machine, measured: how fast it multiplies, and how fast it moves data."""

from __future__ import annotations

import functools
import time
from dataclasses import dataclass

import numpy as np

from nevel.engine.array.blocks import address_of, allocate
from nevel.engine.native import target
from nevel.engine.native.builder import Builder, Int, Pointer
from nevel.engine.native.compiler import load_kernel
from nevel.engine.native.kernel import Kernel
from nevel.engine.native.runner import Launch, program

_CHAINS = 12  # enough independent sums to hide the latency of two FMA units
_TRIPS = 4096
_STRETCH = 4096  # floats that one task reads
_LEAST_BYTES, _MOST_BYTES = 2**18, 2**28


@dataclass(frozen=True)
class _Multiplier(Kernel):
    """Multiplies and adds in registers, and does nothing else."""

    lanes: int
    tasks, cost = 1024, 2**30

    @property
    def extents(self) -> tuple[int, ...]:
        return (self.tasks * _CHAINS * self.lanes,)

    @property
    def multiplications(self) -> int:
        return self.extents[0] * _TRIPS

    def emit(self, b: Builder, task: Int, *operands: Pointer) -> None:
        places = [operands[0] + (task * _CHAINS + i) * self.lanes for i in range(_CHAINS)]
        sums = [b.register(place.load(self.lanes)) for place in places]
        factor = places[0].load(self.lanes)
        for _ in b.unrolled(_TRIPS, 4):
            for each in sums:
                each.value = factor.multiply_add(factor, each.value)
        for place, each in zip(places, sums, strict=True):
            place.store(each.value)


@dataclass(frozen=True)
class _Reader(Kernel):
    """Adds up stretches of an array."""

    size: int
    cost = 2**30

    @property
    def tasks(self) -> int:
        return self.size // _STRETCH

    @property
    def extents(self) -> tuple[int, ...]:
        return (self.size,)

    def emit(self, b: Builder, task: Int, *operands: Pointer) -> None:
        start, width = operands[0] + task * _STRETCH, 8 * b.lanes
        total = b.register(b.constant(0, width))
        for position in b.loop(_STRETCH, step=width):
            total.value = total.value + (start + position).load(width)
        start.store(total.value)


@functools.cache
def multiplications_per_second() -> float:
    """The peak rate of multiply-adds, on all threads."""
    kernel = _Multiplier(target.host().lanes)
    return kernel.multiplications / _best_seconds(kernel, repeats=4)


def bytes_per_second(footprint: int) -> float:
    """How fast all threads read `footprint` bytes again and again, from wherever they fit."""
    return _bandwidth(min(max(1 << footprint.bit_length() - 1, _LEAST_BYTES), _MOST_BYTES))


@functools.cache
def _bandwidth(footprint: int) -> float:
    return footprint / _best_seconds(_Reader(footprint // 4), max(2**25 // footprint, 1))


def _best_seconds(kernel: Kernel, repeats: int) -> float:
    array = allocate(kernel.extents[0])
    array[:] = 0
    operands = np.array([address_of(array)], np.int64)
    body = load_kernel(kernel, target.host())
    launch = Launch(body.address, address_of(operands), kernel.tasks, kernel.cost)
    run = program([launch] * repeats)
    times = []
    for _ in range(7):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times) / repeats
