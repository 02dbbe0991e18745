"""Compiles a plan's kernels on several cores. One process can use LLVM on only one thread.

Helper processes work through the kernels from the end and put them into the cache, where this
process, working from the start, then finds them. So a helper that fails costs only time.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence

from nevel.base import threads
from nevel.base.logger import logger
from nevel.base.progress import Listener
from nevel.engine.native import compiler
from nevel.engine.native.kernel import Kernel
from nevel.engine.native.target import Target

PATIENCE = 1.0
"""After so many seconds of compiling, the user is told what the pause is."""

_KERNELS_PER_HELPER = 24  # fewer are compiled in the time that a process takes to start
_MOST_HELPERS = 7
_TOGETHER = 12  # more would save little, and a helper could share its work less soon


def load_all(kernels: Iterable[Kernel], target: Target) -> dict[Kernel, compiler.Code]:
    code: dict[Kernel, compiler.Code] = {}
    kernels = list(dict.fromkeys(kernels))
    missing = [each for each in kernels if compiler.would_cache(each, target)]
    count = min(_spare_cores(), len(missing) // _KERNELS_PER_HELPER, _MOST_HELPERS)
    with contextlib.ExitStack() as helpers:
        for number in range(count):
            helpers.enter_context(_helper(missing[::-1][number::count], target))
        start, show = time.monotonic(), None
        for loaded in _in_batches(kernels, target):
            code.update(loaded)
            if show is None and time.monotonic() - start > PATIENCE:
                show = helpers.enter_context(_announced(len(kernels)))
            if show is not None:
                show("", len(code), len(kernels))
    return code


def _in_batches(kernels: Sequence[Kernel], target: Target) -> Iterator[dict[Kernel, compiler.Code]]:
    for start in range(0, len(kernels), _TOGETHER):
        batch = kernels[start : start + _TOGETHER]
        yield dict(zip(batch, compiler.load_kernels(batch, target), strict=True))


def _announced(count: int) -> contextlib.AbstractContextManager[Listener]:
    from nevel.base.display import progress_display  # rich is for pauses that are long anyway

    logger.info("Compiling %d kernels for this CPU.", count)
    return progress_display("Compiling")


def _spare_cores() -> int:
    # In a frozen or embedding application, `sys.executable` would start that application.
    python = os.path.basename(sys.executable or "").startswith("python")
    return threads.count() - 1 if python and not getattr(sys, "frozen", False) else 0


@contextlib.contextmanager
def _helper(kernels: Sequence[Kernel], target: Target) -> Iterator[None]:
    process = None
    try:
        with tempfile.TemporaryFile() as work:
            pickle.dump((kernels, target), work)
            work.seek(0)
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=work,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            )
    except OSError as error:
        logger.debug("Kernels are compiled without a helper: %s", error)
    try:
        yield
    finally:
        if process is not None:
            process.kill()
            process.wait()


def _help() -> None:
    kernels, target = pickle.load(sys.stdin.buffer)  # written by the parent, just above
    for _ in _in_batches(kernels, target):
        pass


if __name__ == "__main__":
    _help()
