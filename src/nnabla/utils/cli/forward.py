"""The commands `forward` and `infer`."""

from nevel.cli.calls import (
    add_forward_command,
    add_infer_command,
    forward_command,
    infer_command,
)
