"""One pass over an ONNX graph. Each node is folded, given to its rule, or replaced by its body."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from typing import Any

import onnx
from onnx import AttributeProto, defs, helper

from nevel.base.errors import GraphError
from nevel.convert.errors import ConversionError, Refusal, Refusals
from nevel.convert.onnx.importing.folding import fold
from nevel.convert.onnx.importing.functions import definition, has_definition, resolved, without
from nevel.convert.onnx.importing.rules import RULES
from nevel.convert.onnx.importing.rules.table import Body
from nevel.convert.onnx.importing.source import OPSETS, Source, domain_of, opsets_of
from nevel.convert.onnx.importing.values import Value, storable, weight
from nevel.formats import limits

_MOST_NESTING = 32
_MISFITS = (GraphError, ValueError, LookupError, TypeError, ZeroDivisionError)
"""What shape rules and NumPy raise for a node that breaks ONNX's own rules."""


class _Blocked(Exception):
    """A node lacks what a refused one would have given it."""


@dataclasses.dataclass(frozen=True)
class _Scope:
    values: MutableMapping[str, Value | None]
    """None stands for the result of a refused node."""
    opsets: Mapping[str, int]
    attributes: Mapping[str, AttributeProto] = dataclasses.field(default_factory=dict)
    """Those of the node whose body this is."""
    within: tuple[onnx.NodeProto, ...] = ()


def translate(source: Source, inputs: Mapping[str, Value]) -> dict[str, Value]:
    """The graph's outputs. All nodes that nevel cannot express are reported at once."""
    walk, graph = _Walk(source), source.model.graph
    weights = {name: weight(name, array) for name, array in source.initializers.items()}
    names = [each.name for each in graph.output]
    found = walk.run(graph.node, names, _Scope({**weights, **inputs}, source.opsets))
    outputs: dict[str, Value] = {}
    for name, value in zip(names, found, strict=True):
        try:
            outputs |= {name: storable(value)} if value else {}
        except Refusal as refusal:
            walk.refusals.add("Output", refusal, name)
    walk.refusals.report(f"{source.name}: nevel cannot express all of it:")
    return outputs


class _Walk:
    def __init__(self, source: Source) -> None:
        self.source, self.refusals, self._visited = source, Refusals(), 0

    def run(
        self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str], scope: _Scope
    ) -> list[Value | None]:
        self._visited += len(nodes) + 1
        if self._visited > limits.UNROLLED_PARTS or len(scope.within) > _MOST_NESTING:
            raise ConversionError(
                f"{self.source.name}: its loops and functions come to more than "
                f"{limits.UNROLLED_PARTS:,} nodes, or nest more than {_MOST_NESTING} deep."
            )
        needed, live = set(outputs), []
        for node in reversed(nodes):
            if needed.intersection(filter(None, node.output)):
                needed.update(_reads(node))
                live.append(node)
        for node in reversed(live):
            self._visit(node, [bool(name) and name in needed for name in node.output], scope)
        return [self._find(name, scope) for name in outputs]

    def _find(self, name: str, scope: _Scope) -> Value | None:
        if name not in scope.values:
            raise ConversionError(f"{self.source.name}: {name!r} is read before it is written.")
        return scope.values[name]

    def _visit(self, node: onnx.NodeProto, wanted: list[bool], scope: _Scope) -> None:
        inputs = [self._find(name, scope) if name else None for name in node.input]
        results: Sequence[Value | None] = [None] * len(wanted)
        try:
            made = self._translate(resolved(node, scope.attributes), inputs, scope)
            if any(wanted[len(made) :]):
                raise Refusal(f"nevel gives only {len(made)} of its outputs")
            results = made
        except _Blocked:
            pass
        except (Refusal, *_MISFITS) as refusal:
            if isinstance(refusal, ConversionError):
                raise
            path = (*scope.within, node)
            kind = " > ".join(f"{domain_of(n)}.{n.op_type}".lstrip(".") for n in path)
            self.refusals.add(kind, refusal, path[0].name or path[0].output[0])
        for name, value in zip(node.output, results, strict=False):
            if value and value.learned and not value.name:
                value = dataclasses.replace(value, name=name)
            scope.values[name] = value
            if value and value.step and not scope.within:
                value.step.names.setdefault(value.index, name)

    def _translate(
        self, node: onnx.NodeProto, inputs: list[Value | None], scope: _Scope
    ) -> Sequence[Value | None]:
        domain, kind = domain_of(node), node.op_type
        opset = scope.opsets.get(domain, 0)
        function = self.source.functions.get((node.domain, kind, node.overload))
        schema = defs.get_schema(kind, opset, domain) if defs.has(kind, opset, domain) else None
        if schema and not domain and _changed_since(schema, OPSETS[0]):
            raise Refusal(f"its form before opset {OPSETS[0]} is not supported")
        rule = RULES.get(kind) if schema and not domain else None
        has_body = has_definition(schema)
        blocked = any(name and x is None for name, x in zip(node.input, inputs, strict=True))
        if blocked and (rule or function or has_body):
            raise _Blocked
        if function:
            return self._call(function, node, inputs, function.attribute_proto, scope)
        stays = blocked or (rule.direct if rule else has_body)
        if (
            schema
            and not stays
            and (folded := fold(node, schema, inputs, scope.opsets, bool(rule)))
        ):
            return folded
        if schema and rule:
            attributes = {each.name: self._attribute(each, node, scope) for each in node.attribute}
            return rule.apply(schema, inputs, attributes, opset, len(node.output))
        if schema and has_body:
            defaults = [each.default_value for each in schema.attributes.values()]
            return self._call(
                definition(schema, node, inputs, opset), node, inputs, defaults, scope
            )
        raise Refusal("nevel has no counterpart" if schema else "the operator is unknown")

    def _call(
        self,
        function: onnx.FunctionProto,
        node: onnx.NodeProto,
        inputs: list[Value | None],
        defaults: Iterable[AttributeProto],
        scope: _Scope,
    ) -> list[Value | None]:
        given = {name: x for name, x in zip(function.input, inputs, strict=False) if x}
        nodes = [without(each, set(function.input) - set(given)) for each in function.node]
        attributes = {each.name: each for each in (*defaults, *node.attribute) if each.type}
        opsets = {**scope.opsets, **opsets_of(function)}
        inner = _Scope(dict(given), opsets, attributes, (*scope.within, node))
        asked = {
            ours: theirs for ours, theirs in zip(node.output, function.output, strict=False) if ours
        }
        found = dict(zip(asked, self.run(nodes, list(asked.values()), inner), strict=True))
        return [found.get(name) for name in node.output]

    def _attribute(self, attribute: AttributeProto, node: onnx.NodeProto, scope: _Scope) -> Any:
        match attribute.type:
            case AttributeProto.TENSOR:
                return self.source.array(attribute.t)
            case AttributeProto.SPARSE_TENSOR:
                return self.source.filled(attribute.sparse_tensor)
            case AttributeProto.GRAPH:
                return self._body(attribute.g, node, scope)
        return helper.get_attribute_value(attribute)

    def _body(self, graph: onnx.GraphProto, node: onnx.NodeProto, scope: _Scope) -> Body:
        weights = {n: weight(n, array) for n, array in self.source.initializers_of(graph).items()}

        def body(*inputs: Value) -> list[Value]:
            own: dict[str, Value | None] = {**weights}
            own.update(zip((each.name for each in graph.input), inputs, strict=False))
            values = collections.ChainMap(own, scope.values)
            inner = dataclasses.replace(scope, values=values, within=(*scope.within, node))
            if None in (found := self.run(graph.node, [y.name for y in graph.output], inner)):
                raise _Blocked
            return list(filter(None, found))

        return body


def _changed_since(schema: defs.OpSchema, opset: int) -> bool:
    return (
        schema.since_version < opset
        and schema.since_version < defs.get_schema(schema.name, opset).since_version
    )


def _reads(node: onnx.NodeProto) -> Iterable[str]:
    """Its inputs, and whatever its graphs take from outside."""
    yield from node.input
    for graph in (each.g for each in node.attribute if each.HasField("g")):
        yield from (each.name for each in graph.output)
        yield from (name for inner in graph.node for name in _reads(inner))
