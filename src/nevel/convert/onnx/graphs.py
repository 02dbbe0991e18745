"""How both directions name the steps and weights of an expression."""

import collections
from collections.abc import Hashable, Iterable

import numpy as np


def view_key(array: np.ndarray) -> Hashable:
    """The same for two live views of the same elements, so that a shared weight is stored once."""
    return array.__array_interface__["data"][0], array.shape, array.strides, array.dtype


class Names:
    """Hands out names that differ from each other, and from the `reserved` ones."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = set(reserved)
        self._counts: collections.Counter[str] = collections.Counter()

    def fresh(self, wish: str) -> str:
        name = wish
        while name in self._taken:
            self._counts[wish] += 1
            name = f"{wish}_{self._counts[wish]}"
        self._taken.add(name)
        return name
