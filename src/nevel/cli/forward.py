"""Run a trained model on every row of a dataset."""

import argparse
import json
from pathlib import Path

from nevel.cli.conversion_flags import add_value_flag
from nevel.cli.counts import batch_size
from nevel.cli.project_flags import add_context_flag
from nevel.cli.trained_model import add_scaling_flag, load_trained


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-c",
        "--config",
        type=Path,
        required=True,
        help="an .nnp, .nntxt, .sdcproj, .onnx, .tflite or .nnb file",
    )
    add("-d", "--dataset", required=True, help="the dataset's CSV file or cache folder")
    add("-o", "--outdir", type=Path, required=True, help="the folder for the results")
    add("-p", "--param", type=Path, help="weights to use: .h5, .protobuf or .nnp")
    add("-f", "--outfile", default="output_result.csv", help="the table's name (%(default)s)")
    add("-b", "--batch_size", type=batch_size, help="rows at a time; -1 keeps the model's own")
    add_context_flag(parser)
    add_value_flag(parser)
    add_scaling_flag(parser)
    add("--replace_path", action="store_true", help="write the dataset's paths as absolute ones")
    add("--result_outdir", default="", help="a folder within OUTDIR for matrices and images")
    add("--no-pictures", action="store_true", help="do not draw the confusion matrix")
    add("--json", action="store_true", help="print the accuracy and the matrix as JSON")


def run(arguments: argparse.Namespace) -> None:
    from nevel.base.display import is_quiet, progress_display
    from nevel.cli.confusion_table import print_confusion
    from nevel.project import evaluate

    project = load_trained(arguments)
    with progress_display("Evaluating", "rows") as listener:
        table, rows, confusions = evaluate(
            project,
            arguments.dataset,
            arguments.outdir,
            table_name=arguments.outfile,
            subfolder=arguments.result_outdir,
            batch_size=arguments.batch_size,
            absolute_paths=arguments.replace_path,
            draw=not arguments.no_pictures,
            listener=listener,
        )
    if arguments.json:
        labels = {
            each.label: {
                "output": each.output,
                "accuracy": each.accuracy,
                "matrix": each.counts().tolist() if each.has_matrix else None,
            }
            for each in confusions
        }
        print(json.dumps({"table": str(table), "rows": rows, "labels": labels}))
    elif not is_quiet():
        for confusion in confusions:
            print_confusion(confusion)
