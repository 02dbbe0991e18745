"""Print the version."""

import argparse

import nevel


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are none."""


def run(arguments: argparse.Namespace) -> None:
    # Scripts parse this line, so it keeps nnabla's form.
    print(f"Version:{nevel.INTERFACE_VERSION}, Build:nevel-{nevel.__version__}")
