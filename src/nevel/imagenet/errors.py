"""What can be wrong with a packed data set, or with the flags that describe its use."""

from nevel.base.errors import NevelError
from nevel.data.errors import DataError


class RecordError(DataError):
    """A record that cannot be used. The message names its file, key and offset."""


class PictureError(NevelError, ValueError):
    """Why an image cannot be used. Whoever knows where it came from adds that."""


class FlagError(NevelError, ValueError):
    """A flag's value, or a combination of flags, that no loader can follow."""
