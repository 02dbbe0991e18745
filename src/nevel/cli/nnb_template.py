"""Write the settings of an .nnb file as YAML, to edit and pass to `convert -s`."""

import argparse

from nevel.cli import conversion_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    conversion_flags.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from nevel.convert import job
    from nevel.convert.options import Options

    options = Options(**conversion_flags.options_in(arguments))
    job.template(*conversion_flags.inputs_and_output(arguments), options)
