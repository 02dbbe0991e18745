"""Parse the command line, run the command, and turn a failure into one message."""

import argparse
import sys
import traceback
from collections.abc import Sequence

from nevel.base.errors import NevelError
from nevel.cli import (
    create_image_classification_dataset,
    create_object_detection_dataset,
    create_tar,
    forward,
    pack,
    sheet,
    train,
    version,
)

COMMANDS = {
    "train": train,
    "forward": forward,
    "pack": pack,
    "sheet": sheet,
    "create_image_classification_dataset": create_image_classification_dataset,
    "create_object_detection_dataset": create_object_detection_dataset,
    "create_tar": create_tar,
    "version": version,
}
"""Each module has `add_arguments` and `run`, and imports what is heavy only within `run`."""

FAILURE = 255  # as in nnabla
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. Bad flags exit at once, with status 2."""
    arguments = _parser().parse_args(argv)
    try:
        COMMANDS[arguments.command].run(arguments)
    except (Exception, KeyboardInterrupt) as error:
        if "traceback" in arguments:
            traceback.print_exc()
        else:
            print(f"nevel {arguments.command}: {_describe(error)}", file=sys.stderr)
        return INTERRUPTED if isinstance(error, KeyboardInterrupt) else FAILURE
    return 0


def _parser() -> argparse.ArgumentParser:
    anywhere = argparse.ArgumentParser(add_help=False)
    anywhere.add_argument(
        "--traceback",
        action="store_true",
        default=argparse.SUPPRESS,  # or the command's default would undo the flag before it
        help="show where in the code an error arose",
    )
    parser = argparse.ArgumentParser(
        prog="nevel", description="Train and run nnabla projects.", parents=[anywhere]
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        summary = module.__doc__
        module.add_arguments(
            commands.add_parser(name, help=summary, description=summary, parents=[anywhere])
        )
    return parser


def _describe(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "interrupted."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, NevelError | OSError):
        return str(error)
    return f"{type(error).__name__}: {error}. Run again with --traceback to see where."
