"""The threads that read and decode. They survive a fork, and the end of the main thread."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

_SLOW = 500e-6
"""Seconds. On shorter jobs, threads lose more than they gain in passing the interpreter's lock."""


class ReadingThread:
    """Does jobs in order, on one thread that ends when nothing refers to this any more."""

    def __init__(self) -> None:
        self._executors: dict[int, ThreadPoolExecutor] = {}
        """By process, for a fork takes no thread along."""

    def start(self, job: Callable[[], Result]) -> Future[Result] | None:
        """None if the main thread has ended, after which Python's executors take no job."""
        if (process := os.getpid()) not in self._executors:
            self._executors[process] = ThreadPoolExecutor(1, "nevel-data")
        try:
            return self._executors[process].submit(job)
        except RuntimeError as error:
            if "shutdown" in str(error):
                return None
            raise


def for_each(job: Callable[[int], None], count: int, threads: int) -> None:
    """Do the jobs below `count`, in one run for each thread. The earliest error is raised.

    The threads last for this call alone, so there is nothing to close, or for a fork to lose.
    """
    errors: dict[int, Exception] = {}
    runs = min(threads, count)

    def work(run: int) -> None:
        try:
            for number in range(run * count // runs, (run + 1) * count // runs):
                job(number)
        except Exception as error:
            errors[run] = error

    others = [threading.Thread(None, work, "nevel-decode", (run,)) for run in range(1, runs)]
    for thread in others:
        thread.start()
    work(0)
    for thread in others:
        thread.join()
    if errors:
        raise errors[min(errors)]


def for_each_light(job: Callable[[int], None], count: int, threads: int) -> None:
    """Like `for_each`, but alone until two jobs in a row are slow, as on a network's disk."""
    done = slow = 0
    while done < count and slow < 2:
        start = time.perf_counter()
        job(done)
        done, slow = done + 1, slow + 1 if time.perf_counter() - start > _SLOW else 0
    if done < count:
        for_each(lambda number: job(done + number), count - done, threads)
