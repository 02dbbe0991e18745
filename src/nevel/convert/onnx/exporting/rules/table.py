"""How an export rule is declared.

    @rule("SoftPlus")
    def softplus(x: Tensor, beta: float) -> Tensor:
        return each("Softplus", x * beta) / beta

A rule names the inputs and arguments of the function that it needs. It may also ask for `opset`,
and for `result`, the shape of the first output. What it returns is reshaped to the shapes of the
outputs, and any surplus is dropped. For what it cannot express, it raises `Refusal`.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from nevel.convert.onnx.exporting.tensors import Tensor

Rule = Callable[..., Tensor | Sequence[Tensor]]
Declared = TypeVar("Declared", bound=Rule)

RULES: dict[str, Rule] = {}
"""Every rule, by the type of its function."""


def rule(*kinds: str) -> Callable[[Declared], Declared]:
    def declare(function: Declared) -> Declared:
        RULES.update(dict.fromkeys(kinds, function))
        return function

    return declare
