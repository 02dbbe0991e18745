"""The command `compare_with_cpu`."""

from nevel.cli.calls import add_compare_with_cpu_command, compare_with_cpu_command
