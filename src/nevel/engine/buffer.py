"""The memory of one value, and every place that holds its address."""

from __future__ import annotations

import numpy as np

from nevel.engine.array.blocks import address_of
from nevel.engine.values import Value

_NOTHING = np.empty(0)


class Buffer:
    def __init__(self, size: int, dtype: np.dtype) -> None:
        self.size, self.dtype = size, dtype
        self.array = _NOTHING
        self._address = 0
        self._holders: list[tuple[np.ndarray, int, int | np.ndarray]] = []

    def point_at(self, array: np.ndarray) -> None:
        """Use `array` from now on. Generated code trusts it, so it is checked here."""
        if array is self.array:
            return
        if array.size != self.size or array.dtype != self.dtype or not array.flags.c_contiguous:
            raise ValueError(f"A plan expected {self.size} contiguous {self.dtype} values.")
        # After an interrupt on the way, the next call must not take the tables for done.
        self.array, self._address = _NOTHING, address_of(array)
        for table, position, offset in self._holders:
            table[position] = self._address + offset
        self.array = array

    def release(self) -> None:
        """Let go of the array. Nothing may run until `point_at` is called again."""
        self.array = _NOTHING

    def enter(self, table: np.ndarray, position: int, start: int | np.ndarray) -> None:
        """Keep the address of the byte `start`, or of each of them, in `table[position]`."""
        self._holders.append((table, position, start))
        table[position] = self._address + start

    def view(self, value: Value) -> np.ndarray:
        """The part of it that is `value`."""
        return self.array[(start := value.offset) : start + value.size].reshape(value.shape)
