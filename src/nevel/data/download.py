"""Files that are fetched once, and kept in the user's home folder."""

import os
from typing import BinaryIO
from urllib import parse

from nevel.base.logger import logger
from nevel.data.errors import DataError
from nevel.data.transfer import transfer


def get_data_home() -> str:
    """The folder `~/nnabla_data`, which is made if need be."""
    home = os.path.expanduser(os.path.join("~", "nnabla_data"))
    os.makedirs(home, exist_ok=True)
    return home


def download(
    url: str,
    output_file: str | os.PathLike[str] | None = None,
    open_file: bool = True,
    allow_overwrite: bool = False,
) -> BinaryIO | None:
    """Save `url` as `output_file`, or in the data home, and open it if `open_file`.

    A file that is already there is used as it is, unless `allow_overwrite`. It is never a part:
    a transfer that breaks off raises, and the next call takes it up where the server allows that.
    """
    if output_file is None:
        if not (name := os.path.basename(parse.urlsplit(url).path)):
            raise DataError(f"{url} ends in no file name. Pass `output_file`.")
        output_file = os.path.join(get_data_home(), name)
    if allow_overwrite or not os.path.exists(output_file):
        transfer(url, output_file, replace=allow_overwrite)
    else:
        logger.info("Using %s. Delete it to fetch it again.", output_file)
    return open(output_file, "rb") if open_file else None
