"""PyTorch's OpenMP runtime, found without importing PyTorch. Two pools would compete."""

import ctypes
import functools
import importlib.util
import os
import sys
from pathlib import Path

_SPINS = 20_000
"""How long a thread that waits keeps its core. With GNU's 300,000, a thread on a busy machine
spins away the very time that the thread it waits for needs, and training is ten times slower."""


def _load(name: str) -> ctypes.CDLL:
    """The runtime reads its settings as it loads. The user's own come first."""
    if "GOMP_SPINCOUNT" in os.environ or "OMP_WAIT_POLICY" in os.environ:
        return ctypes.CDLL(name)
    os.environ["GOMP_SPINCOUNT"] = str(_SPINS)
    try:
        return ctypes.CDLL(name)
    finally:
        del os.environ["GOMP_SPINCOUNT"]


@functools.cache
def openmp() -> ctypes.CDLL | None:
    """The runtime, or None if there is none with GNU's entry points."""
    spec = importlib.util.find_spec("torch")
    folder = Path(spec.origin).parent if spec and spec.origin else None
    patterns = ("lib/libgomp*.so*", "../torch.libs/libgomp*.so*", "lib/libomp.dylib")
    bundled = [str(path) for pattern in patterns for path in folder.glob(pattern)] if folder else []
    # conda's PyTorch uses the environment's copy, which must not be forestalled by the system's.
    for name in [*bundled, os.path.join(sys.prefix, "lib", "libgomp.so.1"), "libgomp.so.1"]:
        try:
            library = _load(name)
        except OSError:
            continue
        if hasattr(library, "GOMP_parallel"):
            # A forked child has none of the pool's threads, and would wait for them for ever.
            os.register_at_fork(after_in_child=functools.partial(library.omp_set_num_threads, 1))
            return library
    return None
