"""The command `create_image_classification_dataset`."""

from nevel.cli.functions import (
    add_create_image_classification_dataset_command,
    create_image_classification_dataset_command,
)
