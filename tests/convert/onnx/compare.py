"""Any ONNX file on nevel and on ONNX Runtime, with random inputs and two batch sizes:

python -m tests.convert.onnx.compare model.onnx sequence_length=16
"""

import sys

import numpy as np
import onnx

from nevel.convert.onnx import import_onnx
from tests.convert.onnx.running import built, on_nevel, on_runtime


def main(path, *sizes):
    model = import_onnx(path, sizes={k: int(v) for k, v in (each.split("=") for each in sizes)})
    inputs = onnx.load(path, load_external_data=False).graph.input
    types = {
        x.name: onnx.helper.tensor_dtype_to_np_dtype(x.type.tensor_type.elem_type) for x in inputs
    }
    rng, worst = np.random.default_rng(0), 0
    for batch_size in 1, 3:
        shapes = {name: x.shape for name, x in built(model, batch_size).inputs.items()}
        # As integers these are 0 and 1, which are valid as tokens and as masks.
        feeds = {
            name: rng.uniform(0, 2, shape).astype(types[name]) for name, shape in shapes.items()
        }
        pairs = zip(on_nevel(model, feeds, batch_size), on_runtime(path, feeds), strict=True)
        for found, expected in pairs:
            error = np.abs(found - expected).max() / np.abs(expected).max()
            print(f"output of shape {found.shape}: off by {error:.1e} of its largest value")
            worst = np.maximum(worst, error)
    return 0 if worst < 1e-4 else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
