"""The command `profile`."""

from nevel.cli.calls import add_profile_command, profile_command
