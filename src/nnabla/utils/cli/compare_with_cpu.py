"""The command `compare_with_cpu`."""

from nevel.cli.functions import add_compare_with_cpu_command, compare_with_cpu_command
