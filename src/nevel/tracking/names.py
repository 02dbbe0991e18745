"""MLflow makes a path of a metric's name, and so refuses many that a monitor may have."""

import re
import zlib


def mlflow_name(name: str) -> str:
    """`name`, if MLflow takes it on every system.

    Otherwise underscores stand for what it refuses, and a checksum keeps such names apart.
    """
    parts = (re.sub(r"[^\w. -]|^\.\.|^\.?$", "_", part) for part in name.split("/"))
    plain = "/".join(parts)
    return name if plain == name else f"{plain}-{zlib.crc32(name.encode()):08x}"
