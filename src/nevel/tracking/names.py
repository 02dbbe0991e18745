"""MLflow makes a path of a metric's name, and so refuses many that a monitor may have."""

import os
import re
import zlib

_COLON = "" if os.name == "nt" else ":"
_REFUSED = re.compile(rf"[^\w. {_COLON}-]|^\.\.|^\.?$")


def mlflow_name(name: str) -> str:
    """`name`, if MLflow takes it.

    Otherwise underscores stand for what it refuses, and a checksum keeps such names apart.
    """
    parts = (_REFUSED.sub("_", part) for part in name.split("/"))
    plain = "/".join(parts)
    return name if plain == name else f"{plain}-{zlib.crc32(name.encode()):08x}"
