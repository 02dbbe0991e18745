"""The command `train`."""

from nevel.cli.calls import add_train_command, train_command
