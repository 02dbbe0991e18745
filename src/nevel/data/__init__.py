"""Datasets, and the batches drawn from them."""

from nevel.data.creation import CreateCache
from nevel.data.dataset import CsvDataset
from nevel.data.errors import DataError, MissingDataError
from nevel.data.factories import (
    data_iterator,
    data_iterator_cache,
    data_iterator_concat_datasets,
    data_iterator_csv_dataset,
    data_iterator_simple,
)
from nevel.data.iterator import DataIterator
from nevel.data.source import DataSource

__all__ = [
    "CreateCache",
    "CsvDataset",
    "DataError",
    "DataIterator",
    "DataSource",
    "MissingDataError",
    "data_iterator",
    "data_iterator_cache",
    "data_iterator_concat_datasets",
    "data_iterator_csv_dataset",
    "data_iterator_simple",
]
