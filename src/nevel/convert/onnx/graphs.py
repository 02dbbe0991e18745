"""What both directions need to write an expression out as a list of named steps."""

import collections
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

import numpy as np

Item = TypeVar("Item", bound=Hashable)


def sources_first(
    roots: Iterable[Item], sources: Callable[[Item], Iterable[Item]], seen: set[Item]
) -> Iterator[Item]:
    """What leads to `roots` and is not yet in `seen`, each after its sources."""
    stack: list[tuple[Item | None, Iterator[Item]]] = [(None, iter(roots))]
    while stack:
        item, pending = stack[-1]
        if (source := next((each for each in pending if each not in seen), None)) is not None:
            seen.add(source)
            stack.append((source, iter(sources(source))))
        else:
            stack.pop()
            if item is not None:
                yield item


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
