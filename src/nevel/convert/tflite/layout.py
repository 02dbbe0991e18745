"""The JSON file beside a TFLite file, which says where its inputs and outputs have channels."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nevel.convert.errors import ConversionError
from nevel.convert.tflite.graph import Graph, Tensor

Axes = dict[str, int]
"""For each image by name, the axis of the network that comes last in the file."""


def check_place(path: Path) -> None:
    """Refuse a model's name if the file beside it would replace one about something else."""
    beside = path.with_suffix(".json")
    if beside.is_file() and beside.stat().st_size and _layout_in(beside) is None:
        raise ConversionError(
            f"{beside} holds something else, and that name is needed for the layout of {path}. "
            "Move it, or name another output."
        )


def moved_axes(path: Path, graph: Graph) -> tuple[Axes, Axes]:
    """Those of the inputs and of the outputs. Without a layout, all with four axes are images."""
    beside = path.with_suffix(".json")
    if not beside.is_file() or (layout := _layout_in(beside)) is None:
        return _images(graph.inputs), _images(graph.outputs)
    try:
        return _listed(layout["inputs"], graph.inputs), _listed(layout["outputs"], graph.outputs)
    except (LookupError, TypeError, ValueError):
        raise ConversionError(
            f"{beside} does not describe the inputs and outputs of {path}. "
            "Convert the model again, or remove that file."
        ) from None


def _layout_in(file: Path) -> dict[str, Any] | None:
    try:
        found = json.loads(file.read_bytes())
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) and found.keys() == {"inputs", "outputs"} else None


def _images(tensors: Sequence[Tensor]) -> Axes:
    return {x.name: 1 for x in tensors if x.ndim == 4}


def _listed(entries: Any, tensors: Sequence[Tensor]) -> Axes:
    moved = (x for x in tensors if entries[x.name]["transpose"])
    return {x.name: range(x.ndim).index(entries[x.name]["base_axis"]) for x in moved}
