"""Allocations, their addresses, and the leases that tell whether a view of one is still alive."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from nevel.base.lazy import torch

FLOAT = np.dtype(np.float32)
ALIGNMENT = 64
_SMALL = 4096  # elements; aligning so few takes longer than it saves


def allocate(size: int, dtype: np.dtype = FLOAT) -> np.ndarray:
    """Uninitialised memory that starts on a cache line."""
    nbytes = size * dtype.itemsize
    raw = np.empty(nbytes + ALIGNMENT, np.uint8)
    start = -address_of(raw) % ALIGNMENT
    return raw[start : start + nbytes].view(dtype)


def address_of(array: np.ndarray) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(cast(Any, array)))  # several times faster
    except (TypeError, ValueError):  # it is empty, read-only or not contiguous
        return array.__array_interface__["data"][0]


class _Token:
    """All leases on a block refer to one of these. A finaliser in its place could lose a Ctrl-C."""

    __slots__ = ("__weakref__",)


class Block:
    """One allocation, as a flat NumPy array, a tensor, or both. On the host the two are aliases."""

    __slots__ = (
        "anchor",
        "device",
        "host",
        "interface",
        "known_address",
        "shape",
        "tensor",
        "token",
    )

    def __init__(
        self, host: np.ndarray | None, tensor: torch.Tensor | None, device: str, address: int = 0
    ) -> None:
        self.host, self.tensor, self.device = host, tensor, device
        self.token: Callable[[], _Token | None] = type(None)
        self.anchor: _Token | None = None
        """Set if another array lives here too, so that even a fill must write in place."""
        self.shape: tuple[int, ...] | None = None
        """That of the last lease, whose `interface` serves the next one too."""
        self.known_address = address
        """0 until `address` has been asked for."""

    @classmethod
    def fresh(cls, size: int, dtype: np.dtype) -> Block:
        """Uninitialised memory and its address. Only a large block starts on a cache line."""
        if 0 < size <= _SMALL:
            raw: Any = np.empty(size, dtype)
            return cls(raw, None, "cpu", ctypes.addressof(ctypes.c_char.from_buffer(raw)))
        raw = np.empty(size + ALIGNMENT, dtype)
        address = ctypes.addressof(ctypes.c_char.from_buffer(raw))
        start = -address % ALIGNMENT // dtype.itemsize
        return cls(raw[start : start + size], None, "cpu", address + start * dtype.itemsize)

    def claim(self) -> _Token:
        """The block counts as leased for as long as the result lives."""
        if (token := self.token()) is None:
            self.token = weakref.ref(token := _Token())
        return token

    def describe(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        data = self.address, False
        self.interface = {"version": 3, "shape": shape, "typestr": dtype.str, "data": data}
        self.shape = shape

    @property
    def address(self) -> int:
        if not self.known_address:
            host: Any = self.host
            self.known_address = address_of(host) if self.tensor is None else self.tensor.data_ptr()
        return self.known_address


class Lease:
    """The base of a writable NumPy view, and so of every slice of it."""

    __slots__ = ("__array_interface__", "block", "token")

    def __init__(self, block: Block) -> None:
        self.block, self.token, self.__array_interface__ = block, block.claim(), block.interface
