"""The command `create_object_detection_dataset`."""

from nevel.cli.calls import (
    add_create_object_detection_dataset_command,
    create_object_detection_dataset_command,
)
