"""A depth-first order over any kind of graph, of any depth."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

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
