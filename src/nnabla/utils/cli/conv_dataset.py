"""The command `conv_dataset`."""

from nevel.cli.calls import add_conv_dataset_command, conv_dataset_command
