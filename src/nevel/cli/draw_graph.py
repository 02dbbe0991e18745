"""Draw a model's networks with Graphviz."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=Path, help="the model: .nnp, .nntxt, .protobuf or .sdcproj")
    add("-o", "--output-dir", type=Path, default=Path("draw_out"), help="the folder (%(default)s)")
    add("-n", "--network", action="append", help="a network to draw, instead of all of them")
    add("-f", "--format", default="png", help="png, pdf, svg or another of Graphviz's (png)")


def run(arguments: argparse.Namespace) -> None:
    from nevel.console import read_project
    from nevel.formats.errors import ModelError, listing
    from nevel.formats.streams import as_file_name
    from nevel.measure.drawing import draw_network

    networks = {each.name: each for each in read_project(arguments.input).proto.network}
    if not networks:
        raise ModelError(f"{arguments.input} holds no network.")
    if unknown := [name for name in arguments.network or () if name not in networks]:
        raise ModelError(
            f"{arguments.input} has no network {unknown[0]!r}, only {listing(list(networks))}."
        )
    for name in arguments.network or networks:
        path = arguments.output_dir / as_file_name(name or "network")
        print(draw_network(networks[name], path, arguments.format))
