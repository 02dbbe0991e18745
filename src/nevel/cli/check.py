"""Find a project's problems before training starts."""

import argparse
import json

from nevel.cli.project_flags import add_project_flags, load_project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_project_flags(parser)
    parser.add_argument("--strict", action="store_true", help="fail on warnings too")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")


def run(arguments: argparse.Namespace) -> None:
    from nevel.project import ProjectError
    from nevel.project.checking import check

    findings = check(load_project(arguments))
    if arguments.json:
        print(json.dumps([finding._asdict() for finding in findings]))
    else:
        print("\n".join(map(": ".join, findings)) or f"{arguments.config}: no problems found.")
    if count := sum(arguments.strict or finding.severity == "error" for finding in findings):
        raise ProjectError(f"{arguments.config} has {count} problem{'s' * (count > 1)}.")
