"""How an import rule is declared.

    @rule("Tile")
    def tile(x: Value, repeats: list[int]) -> Value:
        return apply("Tile", x, reps=repeats)

A node's inputs fill the rule's parameters in order, and its attributes fill them by name, so it
does not matter in which opset an attribute became an input. An input that is annotated as anything
but a `Value` must be a constant, and arrives as a number or a list. A rule may also ask for `opset`
and `n_outputs`. An attribute that it neither names nor `ignores` must have its default value, so
one that ONNX adds later is refused. For what else it cannot express, a rule raises `Refusal`.
"""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from onnx import defs, helper

from nevel.base.errors import listing
from nevel.base.ordering import sources_first
from nevel.convert.errors import Refusal
from nevel.convert.onnx.importing.values import Value, constant

Translation = Callable[..., Value | Sequence[Value]]
Declared = TypeVar("Declared", bound=Translation)
Body = Callable[..., list[Value]]
"""A graph attribute. Each call translates it once more, for the inputs given."""


def known(x: Value, role: str) -> Any:
    """The number or the list in a constant."""
    if x.array is not None:
        return x.array.tolist()
    steps = sources_first(
        filter(None, [x.step]), lambda s: filter(None, (y.step for y in s.inputs)), set()
    )
    inputs = [step.names[0] for step in steps if not step.kind]
    raise Refusal(f"`{role}` must be a constant, but depends on the inputs {listing(inputs)}")


@dataclasses.dataclass(frozen=True)
class Rule:
    function: Translation
    ignores: tuple[str, ...]
    """Attributes that cannot change a float32 result."""
    direct: bool
    """Whether the rule takes constant inputs too, which are otherwise folded."""

    def apply(
        self,
        schema: defs.OpSchema,
        inputs: Sequence[Value | None],
        attributes: dict[str, Any],
        opset: int,
        n_outputs: int,
    ) -> Sequence[Value]:
        unsized = any(x and x.step and x.step.is_sized_by_data for x in inputs)
        if unsized and schema.name not in ("Cast", "Identity"):
            raise Refusal("the size of its input depends on the data")
        parameters = inspect.signature(self.function).parameters
        keywords, rest = self._from_attributes(schema, attributes), []
        keywords |= {"opset": opset, "n_outputs": n_outputs}
        keywords = {name: value for name, value in keywords.items() if name in parameters}
        for name, value in keywords.items():
            if "Value" in str(parameters[name].annotation) and not callable(value):
                keywords[name] = constant(value)
        places = [each for each in parameters.values() if each.kind is not each.KEYWORD_ONLY]
        if places and places[-1].kind is places[-1].VAR_POSITIONAL:
            rest = list(inputs)
        for index, x in enumerate(() if rest else inputs):
            if x is None:
                continue
            if index >= len(places):
                raise Refusal(f"its input {index + 1} is not supported")
            name, kind = places[index].name, places[index].annotation
            as_it_is = kind is inspect.Parameter.empty or "Value" in str(kind)
            keywords[name] = x if as_it_is else known(x, name)
        made = self.function(*rest, **keywords)
        return [made] if isinstance(made, Value) else made

    def _from_attributes(self, schema: defs.OpSchema, given: dict[str, Any]) -> dict[str, Any]:
        declared = (each.default_value for each in schema.attributes.values())
        defaults = {each.name: helper.get_attribute_value(each) for each in declared if each.type}
        understood = {*inspect.signature(self.function).parameters, *self.ignores}
        for name, value in given.items():
            if name not in understood and (name not in defaults or value != defaults[name]):
                raise Refusal(f"its attribute `{name}` is not supported")
        return {name: _decoded(value) for name, value in (defaults | given).items()}


RULES: dict[str, Rule] = {}
"""Every rule, by the name of its operator."""


def rule(
    *kinds: str, ignores: tuple[str, ...] = (), direct: bool = False
) -> Callable[[Declared], Declared]:
    def declare(function: Declared) -> Declared:
        RULES.update(dict.fromkeys(kinds, Rule(function, ignores, direct)))
        return function

    return declare


def rules(**functions: Translation) -> None:
    """Declare rules that fit on a line."""
    for kind, function in functions.items():
        rule(kind)(function)


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_decoded, value))
    return value.decode(errors="replace") if isinstance(value, bytes) else value
