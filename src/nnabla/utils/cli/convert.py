"""The commands `dump`, `nnb_template` and `convert`."""

from nevel.cli.calls import add_convert_command, convert_command, dump_command, nnb_template_command
