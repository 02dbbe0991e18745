"""The command `create_image_classification_dataset`."""

from nevel.cli.calls import (
    add_create_image_classification_dataset_command,
    create_image_classification_dataset_command,
)
