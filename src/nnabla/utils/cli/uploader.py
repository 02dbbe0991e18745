"""The commands `create_tar` and `upload`."""

from nevel.cli.calls import (
    add_create_tar_command,
    add_upload_command,
    create_tar_command,
    upload_command,
)
