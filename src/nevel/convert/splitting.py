"""Cutting a network into runs of functions, each a model that feeds the next."""

import itertools
import re
from collections.abc import Container
from typing import Any

from nevel.convert import inference
from nevel.convert.errors import ConversionError
from nevel.formats.messages import Message
from nevel.formats.model import Model


def parse_spans(text: str, network: Message) -> list[range]:
    """The positions in a list such as `0-2,3-`, where both ends count and either may be open."""
    count, spans = len(network.function), []
    for part in text.split(","):
        ends = re.fullmatch(r"\s*([0-9]{0,9})\s*-\s*([0-9]{0,9})\s*", part)
        span = range(int(ends[1] or 0), int(ends[2] or count - 1) + 1) if ends else range(0)
        if not span or span[-1] >= count:
            raise ConversionError(
                f"--split has {part!r}, but takes ranges such as 0-2,3- within 0-{count - 1}."
            )
        spans.append(span)
    return spans


def spans_within(kinds: Container[str], network: Message) -> list[range]:
    """The longest runs of functions whose types are all among `kinds`."""
    spans, start = [], 0
    for allowed, run in itertools.groupby(each.type in kinds for each in network.function):
        span = range(start, start := start + len(list(run)))
        if allowed:
            spans.append(span)
    if not spans:
        raise ConversionError(f"The list allows no function of the network {network.name!r}.")
    return spans


def cut(model: Model, span: range) -> Model:
    """Those functions of a runnable model, with whatever crosses the cuts as inputs and outputs."""
    piece = inference.alone(model)
    (network,), (executor,) = piece.proto.network, piece.proto.executor
    del network.function[span.stop :]
    del network.function[: span.start]
    whole = model.proto.network[0].function
    others = (*whole[: span.start], *whole[span.stop :])
    wanted = {name for each in others for name in each.input}
    wanted.update(inference.names_of(executor.output_variable))
    read = dict.fromkeys(name for each in network.function for name in each.input)
    written = dict.fromkeys(name for each in network.function for name in each.output)

    _keep(network.variable, "name", read | written)
    for entries in executor.generator_variable, executor.parameter_variable:
        _keep(entries, "variable_name", read)
    _keep(executor.loss_variable, "variable_name", written)
    own = {each.name for each in network.variable if each.type == "Parameter"}
    own.update(inference.names_of(executor.generator_variable), written)
    _relist(executor.data_variable, [name for name in read if name not in own])
    _relist(executor.output_variable, [n for n in written if n in wanted or n not in read])
    return inference.alone(piece)


def ends_of(piece: Model) -> dict[str, list[dict[str, str]]]:
    """The names and shapes of a piece's inputs and outputs."""
    (network,), (executor,) = piece.proto.network, piece.proto.executor
    shapes = {each.name: f"({', '.join(map(str, each.shape.dim))})" for each in network.variable}
    return {
        role: [{"name": name, "shape": shapes[name]} for name in inference.names_of(entries)]
        for role, entries in [
            ("input", executor.data_variable),
            ("output", executor.output_variable),
        ]
    }


def _keep(entries: Any, key: str, names: Container[str]) -> None:
    kept = [each for each in entries if getattr(each, key) in names]
    del entries[:]
    entries.extend(kept)


def _relist(entries: Any, names: list[str]) -> None:
    """A variable that was listed before keeps its name in datasets."""
    known = {each.variable_name: each.data_name for each in entries}
    del entries[:]
    for name in names:
        entries.add(variable_name=name, data_name=known.get(name, name))
