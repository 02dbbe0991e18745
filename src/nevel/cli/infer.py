"""Run a trained model on input files: raw numbers, .npy arrays or images."""

import argparse
import json
from pathlib import Path

from nevel.cli.conversion_flags import add_value_flag
from nevel.cli.counts import batch_size
from nevel.cli.project_flags import add_context_flag
from nevel.cli.trained_model import add_scaling_flag, load_trained


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", type=Path, nargs="+", help="one file for each of the model's inputs")
    add(
        "-c",
        "--config",
        type=Path,
        required=True,
        help="an .nnp, .nntxt, .sdcproj, .onnx, .tflite or .nnb file",
    )
    add("-p", "--param", type=Path, help="weights to use: .h5, .protobuf or .nnp")
    add("-o", "--output", type=Path, help="how the files' names start; without it, print JSON")
    add("-t", "--data_type", choices=("float32", "int32", "uint8"), help="of raw input files")
    add("-b", "--batch_size", type=batch_size, default=1, help="-1 keeps the model's own (1)")
    add("--npy", action="store_true", help="write an .npy file per output, not a .bin per sample")
    add_context_flag(parser)
    add_value_flag(parser)
    add_scaling_flag(parser)


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from nevel.project import ProjectError, inference
    from nevel.project.binding import is_resizable
    from nevel.project.loaded_project import LoadedProject

    if arguments.npy and arguments.output is None:
        raise ProjectError("--npy needs --output, to name the files.")
    project = load_trained(arguments)
    fixed = (not is_resizable(project.network(e.network_name), e) for e in project.proto.executor)
    keeps_own = isinstance(project, LoadedProject) or any(fixed)
    rows = None if arguments.batch_size == 1 and keeps_own else arguments.batch_size
    outputs = inference.infer(project, arguments.inputs, arguments.data_type, rows)
    if arguments.output is None:  # by way of text, for the shortest digits of each float
        short = {
            name: (a if a.dtype.kind in "biu" else np.asarray(a.astype(str), float)).tolist()
            for name, a in outputs.items()
        }
        print(json.dumps(short))
    elif arguments.npy:
        inference.write_arrays(arguments.output, outputs)
    else:
        inference.write_samples(arguments.output, outputs)
