"""The command `optimize`."""

from nevel.cli.calls import (
    add_optimize_command,
    optimization_command,
    optimize_nnp_model_command,
    optimize_pb_model_command,
)
