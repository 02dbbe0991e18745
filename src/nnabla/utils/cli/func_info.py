"""The command `function_info`."""

from nevel.cli.calls import add_function_info_command, function_info_command
