"""Which inputs and outputs are images, and the JSON text that tells a program how to treat them."""

import json
from collections.abc import Mapping
from typing import Any

from nevel.convert.onnx.exporting.source import Source
from nevel.convert.tflite.graph import Graph, Tensor
from nevel.formats.messages import Message
from nevel.models.nnp.arguments import read_arguments

_REARRANGING = {"Affine", "BatchMatmul", "Reshape", "Transpose"}
"""Their results may have the rank of their inputs, and yet other axes."""


def channel_axes(source: Source) -> dict[str, int]:
    """For each input that leads to a function of images, and each output that comes from one."""

    def rank(name: str) -> int:
        return len(source.variables[name].shape.dim)

    def spread(axes: dict[str, int], function: Message, known: list[str], new: list[str]) -> None:
        if (count := _spatial_axes(function)) is not None:
            if not read_arguments(function).get("channel_last") and rank(new[0]) > count:
                axes[new[0]] = rank(new[0]) - count - 1
        elif function.type not in _REARRANGING:
            for image in filter(axes.__contains__, known):
                axes |= {name: axes[image] for name in new if rank(name) == rank(image)}

    before, after = dict[str, int](), dict[str, int]()
    for function in reversed(source.functions):
        spread(before, function, function.output, function.input)
    for function in source.functions:
        spread(after, function, function.input, function.output)
    inputs = {name: before[name] for name in source.inputs if name in before}
    return inputs | {name: after[name] for name in source.outputs if name in after}


def _spatial_axes(function: Message) -> int | None:
    """How many axes a function of images works along."""
    arguments = read_arguments(function)
    if function.type == "GlobalAveragePooling":
        return 2
    if "convolution" in function.type.lower() and "stride" in arguments:
        return len(arguments["stride"])
    sizes = arguments.get("kernel") or arguments.get("output_size")
    return len(sizes) if sizes else None


def described(source: Source, graph: Graph, axes: Mapping[str, int]) -> str:
    """The keys `transpose` and `base_axis` are nnabla's."""

    def entry(variable: str, x: Tensor) -> tuple[str, dict[str, Any]]:
        facts: dict[str, Any] = {"transpose": variable in axes}
        if variable in axes:
            facts["base_axis"] = axes[variable]
        if x.quantization:
            facts |= {"scale": x.quantization.scale[0], "zero_point": x.quantization.zero_point[0]}
        return x.name, facts

    inputs = dict(map(entry, source.inputs, graph.inputs))
    outputs = dict(map(entry, source.outputs, graph.outputs))
    return json.dumps({"inputs": inputs, "outputs": outputs}, indent=2) + "\n"
