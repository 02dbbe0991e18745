"""nevel runs nnabla's programs through `import nnabla`, and trained models through `nevel.load`."""

import sys
from typing import TYPE_CHECKING

from nevel.base.pickles import StoredNames

__all__ = ["load"]

sys.meta_path.append(StoredNames())

__version__ = "0.2.0"

INTERFACE_VERSION = "1.39.0"
"""The release of nnabla whose interface this is."""

if TYPE_CHECKING:
    from nevel.serving import load
else:

    def __getattr__(name: str) -> object:
        """`load` is imported on first use, since every module of nevel imports this one."""
        if name != "load":
            raise AttributeError(f"module 'nevel' has no attribute {name!r}")
        from nevel.serving import load

        return load
