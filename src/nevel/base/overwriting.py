"""Sony's wheels and ours fill the same folders, and pip lets either overwrite the other."""

import importlib.util
import os
from pathlib import Path

_COMPILED = (".so", ".pyd", ".dll", ".dylib")


def foreign_file() -> Path | None:
    """A compiled file where `nnabla` or `nnabla_ext.cuda` is imported from. We have none."""
    for package, below in ("nnabla", ""), ("nnabla_ext", "cuda"):
        spec = importlib.util.find_spec(package)
        for location in (spec and spec.submodule_search_locations) or ():
            if os.path.isdir(folder := Path(location, below)):
                for name in sorted(os.listdir(folder)):
                    if name.endswith(_COMPILED):
                        return folder / name
    return None


def complaint() -> str | None:
    """If Sony's files are in the way: that they are, and the commands that repair it."""
    if (file := foreign_file()) is None:
        return None
    from nevel.base.installation import repair_commands

    found = f"Files of Sony's nnabla, such as {file}, are in place of nevel's. To repair it:"
    return "\n    ".join([found, *repair_commands(file)])
