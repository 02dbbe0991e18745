"""Time each stage and function of a project's training step."""

import argparse
from pathlib import Path

from nevel.cli.counts import at_least
from nevel.cli.project_flags import add_context_flag


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-c", "--config", type=Path, required=True, help="the project: .nntxt, .prototxt or .nnp")
    add("-o", "--outdir", type=Path, required=True, help="the folder for profile.csv and the trace")
    add("--runs", type=at_least(1), default=20, metavar="N", help="the steps to average over (20)")
    add_context_flag(parser)


def run(arguments: argparse.Namespace) -> None:
    from nevel.base.display import progress_display
    from nevel.project import Project
    from nevel.project.profiling import profile

    project = Project.load(arguments.config, context=arguments.context, datasets={})
    with progress_display("Profiling") as listener:
        steps = profile(project, arguments.outdir, arguments.runs, listener)
    for title, stages in steps.items():
        print(title)
        for name, seconds in [*stages, ("in all", sum(each.seconds for each in stages))]:
            print(f"{seconds * 1e3:12.3f} ms  {name}")
