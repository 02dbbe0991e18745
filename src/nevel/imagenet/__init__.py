"""Image classification data in RecordIO files: packing it, and loading it augmented and sharded."""

import importlib
from typing import TYPE_CHECKING, Any

from nevel.imagenet.flags import add_data_args, add_data_aug_args
from nevel.imagenet.recordio import Record

if TYPE_CHECKING:
    from nevel.imagenet.back_ends import get_data_loader
    from nevel.imagenet.epochs import Batch, Loader
    from nevel.imagenet.prediction import load_image
    from nevel.imagenet.records import RecordFile, write_records

__all__ = [
    "Batch",
    "Loader",
    "Record",
    "RecordFile",
    "add_data_args",
    "add_data_aug_args",
    "get_data_loader",
    "load_image",
    "write_records",
]

_HOMES = {
    "Batch": "epochs",
    "Loader": "epochs",
    "RecordFile": "records",
    "get_data_loader": "back_ends",
    "load_image": "prediction",
    "write_records": "records",
}


def __getattr__(name: str) -> Any:
    """What needs NumPy is imported on first use, as every run of `nevel` imports the flags."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
