"""Computing many sizes from the unknowns of one call."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from nevel.engine.sizes.arithmetic import Atom, spelled, terms_of


def evaluator(sizes: Iterable[Any]) -> Callable[[Sequence[int]], list[int]]:
    """A quick function from the values of the unknowns to those of `sizes`.

    It is compiled from text that holds only numbers and names of its own.
    """
    names: dict[Atom, str] = {}
    lines: list[str] = []

    def text_of(size: Any) -> str:
        return spelled(terms_of(size), name_of)

    def name_of(atom: Atom) -> str:
        if atom not in names:
            forms = {"floor": "({}) // (({}) or 1)", "min": "min({}, {})"}
            text = forms.get(atom.kind, "values[{}]").format(*map(text_of, atom.operands))
            names[atom] = f"a{len(names)}"
            lines.append(f"{names[atom]} = {text}")
        return names[atom]

    results = ", ".join(map(text_of, sizes))
    scope: dict[str, Any] = {}
    exec("\n    ".join(["def evaluate(values):", *lines, f"return [{results}]"]), scope)
    return scope["evaluate"]
