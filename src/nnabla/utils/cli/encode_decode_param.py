"""The commands `decode_param` and `encode_param`."""

from nevel.cli.calls import (
    add_decode_param_command,
    add_encode_param_command,
    decode_param_command,
    encode_param_command,
)
