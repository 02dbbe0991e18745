"""The command `train`."""

from nevel.cli.functions import add_train_command, train_command
