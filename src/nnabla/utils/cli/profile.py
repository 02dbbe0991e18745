"""The command `profile`."""

from nevel.cli.functions import add_profile_command, profile_command
