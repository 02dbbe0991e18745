"""Finding and replacing the open sizes within steps, kernels and other structures."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from nevel.engine.sizes.arithmetic import Size


def substituted(thing: Any, change: Callable[[Size], Any]) -> Any:
    """`thing` with each size changed, however deep it lies in tuples, lists and dataclasses."""
    if isinstance(thing, Size):
        return change(thing)
    if isinstance(thing, tuple | list):
        parts = [substituted(each, change) for each in thing]
        if all(new is old for new, old in zip(parts, thing, strict=True)):
            return thing
        return getattr(thing, "_make", type(thing))(parts)
    if hasattr(thing, "holds_sizes"):
        return thing.substituted(change) if thing.holds_sizes else thing
    if dataclasses.is_dataclass(thing) and not isinstance(thing, type):
        fields = {field.name: getattr(thing, field.name) for field in dataclasses.fields(thing)}
        changed = {k: new for k, v in fields.items() if (new := substituted(v, change)) is not v}
        return dataclasses.replace(thing, **changed) if changed else thing
    return thing


def holds_sizes(thing: Any) -> bool:
    """Whether `substituted` would find any. A class that knows may say so itself."""
    if isinstance(thing, tuple | list):
        return any(map(holds_sizes, thing))
    if hasattr(thing, "holds_sizes"):
        return thing.holds_sizes
    return dataclasses.is_dataclass(thing) and any(
        holds_sizes(getattr(thing, field.name)) for field in dataclasses.fields(thing)
    )
