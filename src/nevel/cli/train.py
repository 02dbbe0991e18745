"""Train a project's networks, and save the best model."""

import argparse
import json
from pathlib import Path

from nevel.cli.project_flags import add_project_flags, at_least, load_project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_project_flags(parser)
    add = parser.add_argument
    add("-o", "--outdir", type=Path, required=True, help="the folder for the results")
    add("--report-rate", action="store_true", help="add the learning rates to the report")
    add("--no-pictures", action="store_true", help="do not draw the learning curve")
    add("--json", action="store_true", help="print the final status as JSON")

    add = parser.add_mutually_exclusive_group().add_argument
    add("-r", "--resume", action="store_true", help="go on from the checkpoint in OUTDIR")
    add("--overwrite", action="store_true", help="discard an earlier run in OUTDIR")

    add = parser.add_argument_group("the best epoch").add_argument
    add("--best-by", metavar="MONITOR", help="the monitor that judges epochs (valid_error)")
    add("--maximize", action="store_true", help="a higher value is better")
    add("--patience", type=at_least(1), metavar="N", help="stop after N monitorings with no gain")

    add = parser.add_argument_group("out-of-core training, which a CPU does not need").add_argument
    add("-O", "--enable-ooc", action="store_true", help="an error on a GPU")
    add("-m", "--ooc-gpu-memory-size", metavar="SIZE", help="goes with -O")
    add("-w", "--ooc-window-length", metavar="SIZE", help="goes with -O")


def run(arguments: argparse.Namespace) -> None:
    from nevel.cli.display import progress_display
    from nevel.project import Goal, ProjectError, train

    goal = None
    if arguments.best_by or arguments.maximize or arguments.patience:
        goal = Goal(arguments.best_by or Goal.monitor, arguments.maximize, arguments.patience)
    project = load_project(arguments, save_best=True if goal else None)
    if arguments.enable_ooc and project.context.place.device != "cpu":
        raise ProjectError("out-of-core training on a GPU is not supported. Use a smaller batch.")
    with progress_display("Training", "steps") as listener:
        status = train(
            project,
            arguments.outdir,
            listener,
            goal=goal,
            resume=arguments.resume,
            overwrite=arguments.overwrite,
            report_rates=arguments.report_rate,
            draw=not arguments.no_pictures,
        )
    if arguments.json:
        print(json.dumps(status))
