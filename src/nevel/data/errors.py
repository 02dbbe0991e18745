"""What can be wrong with a dataset."""

from nevel.base.errors import NevelError


class DataError(NevelError, ValueError):
    """A dataset, or a file that it names, cannot be read."""


class MissingDataError(NevelError, FileNotFoundError):
    """A dataset, or a file that it names, is not there."""


class TransferError(NevelError, OSError):
    """A server cannot be reached, or does not hand over a whole file."""


class DataSourceWithFileCacheError(DataError):
    """Samples cannot be stored in a cache, or a cache cannot be put where it was asked for."""
