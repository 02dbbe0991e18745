"""From an ONNX file to a `Model` with one network and one executor.

`source` reads the file, `walk` folds each node or applies one of the `rules`, and those write
expressions of `values`. `nevel.load` shares all that, and `purpose` says who is asking.
A `draft` lists the functions for one batch size, and `batch` frees it.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from nevel.convert.onnx.importing import rules
from nevel.convert.onnx.importing.inputs import Inputs
from nevel.convert.onnx.importing.source import Source

if TYPE_CHECKING:
    from nevel.formats.model import Model

IMPORT_RULES = rules.RULES


def import_onnx(
    path: str | os.PathLike[str],
    *,
    batch_size: int | None = None,
    sizes: Mapping[str, int] | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
) -> Model:
    """The model in an ONNX file. Its network and its executor are both called "runtime".

    Args:
        batch_size: The network's own, if the file leaves it open. By default 1.
        sizes: The other sizes that the inputs leave open, by name: `{"sequence_length": 128}`.
        constants: Values for inputs that shall be fixed, as those that give shapes must be.
    """
    from nevel.convert.onnx.importing import batch  # slow to import, and `nevel.load` needs none

    source = Source(path)
    inputs = Inputs(source, batch_size, sizes or {}, constants or {})
    return batch.freest_draft(source, inputs).as_model("runtime")
