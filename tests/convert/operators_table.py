"""Writes the ONNX operators of each function: `python -m tests.convert.operators_table`."""

import contextlib
import json
from pathlib import Path

from onnx import defs

from nevel.convert import function_sets
from nevel.convert.onnx import DEFAULT_OPSET, EXPORT_OPSETS, EXPORT_RULES, UnsupportedError
from nevel.convert.onnx.exporting.source import Source
from nevel.convert.onnx.exporting.walk import translate
from tests.convert.models import model_of_row
from tests.ops.table import ROWS

TABLE = Path(function_sets.__file__).with_name("operators.toml")
HEAD = """\
# For each function that can be exported: the first opset that has it, and the ONNX operators that
# it may become. `python -m tests.convert.operators_table` writes this file, by exporting every row
# of the tests' table of ops.
"""


def operators(sources, opset):
    """None if no source can be exported."""
    drafts = []
    for source in sources:
        with contextlib.suppress(UnsupportedError):
            drafts.append(translate(source, opset, source.batch_size(None)))
    kinds = {entry.kind for draft in drafts for entry in draft.entries}
    names = sorted(f"{kind}@{defs.get_schema(kind, opset).since_version}" for kind in kinds)
    return names if drafts else None


def line(kind):
    sources = [Source(model_of_row(row), None) for row in ROWS if row.op == kind]
    for opset in EXPORT_OPSETS:
        if (names := operators(sources, opset)) is not None:
            names = operators(sources, DEFAULT_OPSET) if opset < DEFAULT_OPSET else names
            return f"{kind} = {{ opset = {opset}, operators = {json.dumps(names)} }}\n"
    raise AssertionError(f"no row of {kind} can be exported")


if __name__ == "__main__":
    TABLE.write_text(HEAD + "".join(map(line, sorted(EXPORT_RULES))), encoding="utf-8")
