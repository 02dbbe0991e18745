"""The commands as functions, for programs that run them with no command line.

`train_command(args)` takes any object with the flags as attributes, and raises if it fails.
`add_train_command(subparsers)` puts the command into a program's own parser, as `func`.
"""

import argparse
import os
from collections.abc import Callable, Iterable
from typing import Any

from nevel.base.errors import NevelError
from nevel.cli.app import module_of
from nevel.formats.streams import StrPath


def _call(command: str, args: object, **given: object) -> bool:
    """Run `command`. A flag that is neither `given` nor in `args` has its default."""
    module, parser = module_of(command), argparse.ArgumentParser(add_help=False)
    module.add_arguments(parser)
    arguments = argparse.Namespace()
    for flag in parser._actions:  # argparse has no public list of them
        value = given.get(flag.dest, getattr(args, flag.dest, flag.default))
        try:
            setattr(arguments, flag.dest, _parsed(flag, value))
        except (argparse.ArgumentTypeError, ValueError) as error:
            raise NevelError(f"{command}: `args.{flag.dest}` is wrong: {error}.") from None
    module.run(arguments)
    return True


def _parsed(flag: argparse.Action, value: Any) -> Any:
    """`value` as the command line would have given it. nnabla's parsers leave most as text."""
    if isinstance(value, list):
        return [_parsed(flag, each) for each in value]
    if value is None or value == "":
        if flag.required:
            raise ValueError("it must be given")
        return None if flag.type else flag.default
    if callable(flag.type) and isinstance(value, str | int | os.PathLike):
        value = flag.type(str(value))
    if flag.choices and value not in flag.choices:
        raise ValueError(f"{value!r} is not one of {', '.join(map(str, flag.choices))}")
    return value


def _functions_of(command: str) -> tuple[Callable[[object], bool], Callable[[Any], None]]:
    def run(args: object) -> bool:
        return _call(command, args)

    def add(subparsers: Any) -> None:
        module = module_of(command)
        parser = subparsers.add_parser(command, help=module.__doc__)
        module.add_arguments(parser)
        parser.set_defaults(func=run)

    return run, add


train_command, add_train_command = _functions_of("train")
forward_command, add_forward_command = _functions_of("forward")
infer_command, add_infer_command = _functions_of("infer")
profile_command, add_profile_command = _functions_of("profile")
compare_with_cpu_command, add_compare_with_cpu_command = _functions_of("compare_with_cpu")
conv_dataset_command, add_conv_dataset_command = _functions_of("conv_dataset")
create_image_classification_dataset_command, add_create_image_classification_dataset_command = (
    _functions_of("create_image_classification_dataset")
)
create_object_detection_dataset_command, add_create_object_detection_dataset_command = (
    _functions_of("create_object_detection_dataset")
)
create_tar_command, add_create_tar_command = _functions_of("create_tar")
upload_command, add_upload_command = _functions_of("upload")
decode_param_command, add_decode_param_command = _functions_of("decode_param")
encode_param_command, add_encode_param_command = _functions_of("encode_param")
plot_series_command, add_plot_series_command = _functions_of("plot_series")
plot_timer_command, add_plot_timer_command = _functions_of("plot_timer")
draw_graph_command, add_draw_graph_command = _functions_of("draw_graph")
optimization_command, add_optimize_command = _functions_of("optimize")
function_info_command, add_function_info_command = _functions_of("function_info")
convert_command, _add_convert = _functions_of("convert")
dump_command, _add_dump = _functions_of("dump")
nnb_template_command, _add_nnb_template = _functions_of("nnb_template")
version_command, _ = _functions_of("version")


def add_convert_command(subparsers: Any) -> None:
    """Add `dump`, `nnb_template` and `convert`."""
    for add in _add_dump, _add_nnb_template, _add_convert:
        add(subparsers)


def convert_files(args: object, ifiles: Iterable[StrPath], output: StrPath) -> bool:
    return _call("convert", args, files=[*ifiles, output])


def nnb_template(args: object, ifiles: Iterable[StrPath], output: StrPath) -> bool:
    return _call("nnb_template", args, files=[*ifiles, output])


def dump_files(args: object, ifiles: Iterable[StrPath]) -> bool:
    return _call("dump", args, files=[*ifiles])


def optimize_nnp_model_command(input_file: StrPath, output_file: StrPath) -> None:
    _call("optimize", None, input_file=[input_file], output_file=[output_file])


def optimize_pb_model_command(input_pb_file: StrPath, output_pb_file: StrPath) -> None:
    """Refused, as all TensorFlow files are."""
    optimize_nnp_model_command(input_pb_file, output_pb_file)
