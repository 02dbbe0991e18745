"""Applies one element-wise rule to many sets of arrays, in place and in one native call."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nevel.base import settings
from nevel.base.lazy import torch
from nevel.engine.array import Storage
from nevel.engine.array.blocks import FLOAT, address_of
from nevel.engine.backends import on_numpy
from nevel.engine.backends.evaluation import Backend, Function
from nevel.engine.formula import Formula
from nevel.engine.graphs import as_list
from nevel.engine.native import target
from nevel.engine.native.sweep import Sweep

Sets = Sequence[Sequence[Storage]]


class FusedPass:
    """`rule(*arrays, *scalars)` returns the new values of the arrays numbered in `written`.

    Whatever it returns after those is summed over the set's elements. It sees each array as
    something `Arithmetic`, because it is traced.
    """

    def __init__(self, rule: Callable[..., Sequence[Any]], written: Sequence[int]) -> None:
        self._rule, self._written = rule, tuple(written)
        self._sizes: list[int] = []
        self._addresses: list[int] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return FusedPass, (self._rule, self._written)  # a copy must not inherit addresses

    def __call__(
        self, sets: Sets, scalars: Sequence[Sequence[float]], device: str
    ) -> list[list[float]]:
        """Each set's sums, if the rule has any. The storages that are written become float32."""
        if not sets:
            return []
        if device == "cpu" and settings.tier is settings.Tier.NATIVE and target.is_supported():
            return self._run_native(sets, scalars)
        if device == "cpu":
            return self._run_on_numpy(sets, scalars)
        return self._run_on_torch(sets, scalars, device)

    @np.errstate(all="ignore")
    def _run_on_numpy(self, sets: Sets, scalars: Sequence[Sequence[float]]) -> list[list[float]]:
        function = _translated(on_numpy.backend, self._rule, len(sets[0]) + len(scalars[0]))
        sums = []
        for storages, numbers in zip(sets, scalars, strict=True):
            arrays = [each.read().astype(FLOAT, copy=False) for each in storages]
            made = as_list(function(*arrays, *np.array(numbers, FLOAT)))
            results = [np.broadcast_to(each, storages[0].size).astype(FLOAT) for each in made]
            for position, result in zip(self._written, results, strict=False):
                storages[position].adopt(result, "cpu")
            if terms := results[len(self._written) :]:
                sums.append([float(term.sum(dtype=np.float64)) for term in terms])
        return sums

    def _run_on_torch(
        self, sets: Sets, scalars: Sequence[Sequence[float]], device: str
    ) -> list[list[float]]:
        from nevel.engine.backends import on_torch

        backend, sums = on_torch.backend_for(device, "float32"), []
        function = _translated(backend, self._rule, len(sets[0]) + len(scalars[0]))
        for storages, numbers in zip(sets, backend.upload(np.array(scalars, FLOAT)), strict=True):
            shape = (storages[0].size,)
            inputs = [*(backend.load(each, shape, FLOAT) for each in storages), *numbers]
            made = [each.expand(shape).float() for each in as_list(function(*inputs))]
            results = backend.owned(made, inputs)
            for position, result in zip(self._written, results, strict=False):
                storages[position].adopt(result, device)
            if terms := results[len(self._written) :]:
                sums.append(torch.stack([term.sum() for term in terms]))
        return torch.stack(sums).tolist() if sums else []  # one wait for a GPU, not one for each

    def _run_native(self, sets: Sets, scalars: Sequence[Sequence[float]]) -> list[list[float]]:
        if (sizes := [storages[0].size for storages in sets]) != self._sizes:
            self._prepare(sizes, len(sets[0]), len(scalars[0]))
        addresses, alive = [], []
        for size, storages in zip(sizes, sets, strict=True):
            for position, storage in enumerate(storages):
                if storage.size != size:
                    raise ValueError(f"Arrays of {size} and {storage.size} elements do not match.")
                if position in self._written:
                    if storage.dtype is not FLOAT and storage.dtype_for(FLOAT) != FLOAT:
                        return self._run_on_numpy(sets, scalars)  # it is packed in another type
                    if settings.cpu_stands_in:
                        storage.leave_views()
                    alive.append(storage.modify(FLOAT))
                elif storage.dtype is FLOAT and storage.device == "cpu":
                    alive.append(storage.read())
                else:
                    alive.append(copy := storage.read().astype(FLOAT))
                    addresses.append(address_of(copy))
                    continue
                addresses.append(storage.address)
        if addresses != self._addresses:
            self._table[:, :-3] = np.reshape(addresses, (len(sets), -1))
            self._addresses = addresses
        self._scalars[:] = scalars
        self._program()
        if not self._sums.size:
            return []
        return np.add.reduceat(self._sums, self._first_tasks, dtype=np.float64).tolist()

    def _prepare(self, sizes: list[int], arrays: int, scalars: int) -> None:
        from nevel.engine.native.compiler import load_kernel  # loads LLVM
        from nevel.engine.native.runner import Launch, program

        self._sizes, self._addresses = [], []  # the old program dies with its table
        formula = _traced(self._rule, arrays + scalars)
        kernels = [Sweep(formula, arrays, self._written, size) for size in sizes]
        self._code = load_kernel(kernels[0], target.host())
        body = self._code.address
        *self._first_tasks, tasks = itertools.accumulate((k.tasks for k in kernels), initial=0)
        self._scalars = np.zeros((len(sizes), scalars), FLOAT)
        self._sums = np.zeros((tasks, kernels[0].sums), FLOAT)
        self._table = np.zeros((len(sizes), arrays + 3), np.int64)
        self._table[:, -3] = list(map(address_of, self._scalars))
        self._table[:, -2] = [address_of(self._sums[first]) for first in self._first_tasks]
        self._table[:, -1] = sizes
        rows = zip(self._table, kernels, strict=True)
        self._program = program([Launch(body, address_of(row), k.tasks, k.cost) for row, k in rows])
        self._sizes = sizes


_traced = functools.lru_cache(256)(Formula.trace)


@functools.lru_cache(256)
def _translated(backend: Backend, rule: Callable[..., Sequence[Any]], inputs: int) -> Function:
    return backend.formula(_traced(rule, inputs))
