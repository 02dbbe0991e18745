"""Image classification data in RecordIO files: packing it, and loading it augmented and sharded."""

from nevel.imagenet.back_ends import get_data_loader
from nevel.imagenet.epochs import Batch, Loader
from nevel.imagenet.flags import add_data_args, add_data_aug_args
from nevel.imagenet.prediction import load_image
from nevel.imagenet.recordio import Record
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
