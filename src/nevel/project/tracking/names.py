"""MLflow makes a path of a metric's name, and so refuses many that a monitor may have."""

import os
import re
import zlib

_ON_WINDOWS = r"|:|[. ]$" if os.name == "nt" else ""
_REFUSED = re.compile(rf"[^\w. :-]|^\.\.|^\.?${_ON_WINDOWS}")
_LONGEST, _CHECKSUM = 250, len("-01234567")


def mlflow_name(name: str) -> str:
    """`name`, if MLflow takes it.

    Otherwise it is cut, underscores stand for what is refused, and a checksum keeps names apart.
    """
    parts = (_REFUSED.sub("_", part) for part in name.split("/"))
    plain = "/".join(parts)
    if plain == name and len(name) <= _LONGEST:
        return name
    return f"{plain[: _LONGEST - _CHECKSUM]}-{zlib.crc32(name.encode()):08x}"
