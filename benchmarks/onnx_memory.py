"""The memory that converting ResNet-50 takes, as a multiple of its weights. It needs Linux.

Each step runs in a process of its own, which compares its peak with what it held after its imports.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
from nnabla.utils.save import save

STEPS = {
    ".nnp (HDF5) to .onnx": "--dynamic-batch m.nnp m.onnx",
    ".onnx to .nnp (HDF5)": "--nnp-parameter-h5 m.onnx back.nnp",
    ".onnx to .nnp (protobuf)": "m.onnx back.nnp",
    ".nnp (protobuf) to .onnx": "back.nnp again.onnx",
}
"""The arguments of `nevel convert`, by the form that the parameters have in the .nnp file."""

PROGRAM = """
import sys
import h5py
import nevel.convert.job, nevel.convert.onnx
from nevel.cli import main

def held(key):
    return next(1024 * int(line.split()[1]) for line in open("/proc/self/status") if key in line)

before = held("VmRSS")
assert main(["convert", *sys.argv[1:]]) == 0
print(held("VmHWM") - before)
"""


def layer(x: nn.Variable, width: int, side: int, stride: int, name: str) -> nn.Variable:
    sweep = {"pad": (side // 2,) * 2, "stride": (stride,) * 2, "with_bias": False}
    h = PF.convolution(x, width, (side, side), name=name, **sweep)
    return PF.batch_normalization(h, batch_stat=False, name=name)


def resnet50(x: nn.Variable) -> nn.Variable:
    h = F.max_pooling(F.relu(layer(x, 64, 7, 2, "stem")), (3, 3), (2, 2), pad=(1, 1))
    for stage, blocks in enumerate([3, 4, 6, 3]):
        for block in range(blocks):
            width, stride = 64 << stage, 2 if stage and not block else 1
            with nn.parameter_scope(f"block{stage}.{block}"):
                shortcut = h if block else layer(h, 4 * width, 1, stride, "shortcut")
                h = F.relu(layer(F.relu(layer(h, width, 1, 1, "a")), width, 3, stride, "b"))
                h = F.relu(layer(h, 4 * width, 1, 1, "c") + shortcut)
    return PF.affine(F.global_average_pooling(h), 1000)


def main() -> None:
    x = nn.Variable((1, 3, 224, 224))
    network = {"name": "net", "batch_size": 1, "names": {"x": x}, "outputs": {"y": resnet50(x)}}
    weights = sum(4 * each.size for each in nn.get_parameters(grad_only=False).values())
    print(f"weights: {weights / 1e6:.0f} MB")
    with tempfile.TemporaryDirectory() as folder:
        save(Path(folder) / "m.nnp", {"networks": [network]})
        for name, step in STEPS.items():
            command = [sys.executable, "-c", PROGRAM, *step.split()]
            print(f"{name}: {int(subprocess.check_output(command, cwd=folder)) / weights:.2f}x")


if __name__ == "__main__":
    main()
