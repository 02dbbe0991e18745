"""Print what a model holds: inputs, outputs, functions and the number of parameters."""

import argparse
import json
from pathlib import Path

from nevel.base.logger import logger


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", type=Path, nargs="+", metavar="FILE", help="model files, merged in order")
    add("-F", "--dump-functions", action="store_true", help="list the functions")
    add("-V", "--dump-variables", action="store_true", help="list variables, with -F by function")
    add("-n", "--dump-variable-name", metavar="NAME", help="print this variable's shape")
    add("-v", "--dump-verbose", action="store_true", help="print every message, without arrays")
    add("--dump-limit", type=int, default=-1, metavar="N", help="list only the first N of each")
    add("--json", action="store_true", help="print everything as JSON, for a program to read")
    add("-I", "--import-format", type=str.upper, choices=["NNP"], help="the files' format")
    add("-E", "--nnp-import-executor-index", type=int, metavar="N", help="only this executor")
    add("--nnp-no-expand-network", action="store_true", help="leave loops rolled up")
    add("--nnp-exclude-preprocess", action="store_true", help="has no effect, as in nnabla")


def run(arguments: argparse.Namespace) -> None:
    from nevel.console import read_project
    from nevel.convert.expanding import expanded
    from nevel.formats import messages
    from nevel.measure import outline
    from nevel.project.errors import within

    if arguments.nnp_exclude_preprocess:
        logger.warning("--nnp-exclude-preprocess has no effect.")
    model = read_project(arguments.files)
    with within(", ".join(map(str, arguments.files))):
        if arguments.nnp_import_executor_index is not None:
            outline.keep_executor(model.proto, arguments.nnp_import_executor_index)
        if not arguments.nnp_no_expand_network:
            model.proto = expanded(model.proto)
        facts = outline.facts_of(model)
        if arguments.json:
            print(json.dumps(facts, indent=2))
            return
        limit = None if arguments.dump_limit < 0 else arguments.dump_limit
        lines = [*outline.lines(facts, arguments.dump_functions, arguments.dump_variables, limit)]
        if arguments.dump_variable_name is not None:
            lines += outline.variable_lines(facts, arguments.dump_variable_name)
    if arguments.dump_verbose:
        print(messages.encode_text(model.proto).decode(), end="")
    print(*lines, sep="\n")
