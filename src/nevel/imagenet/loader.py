"""The loader of packed images, which prepares its coming steps on other threads."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Protocol

from nevel.imagenet.epochs import Batch, Loader
from nevel.imagenet.schedules import Schedule, Share


class Renderer(Protocol):
    """Makes batches of records."""

    threads: int

    def start(self, share: Share, device: int, pool: Executor) -> Callable[[], Batch]:
        """Begin a batch on `pool`, and return the function that waits for it."""


class RecordLoader(Loader):
    """Has up to `prefetch` steps of the epoch under way, beyond the one that was last taken."""

    def __init__(self, schedule: Schedule, renderer: Renderer, prefetch: int) -> None:
        super().__init__()
        self._schedule, self._renderer, self._prefetch = schedule, renderer, prefetch
        self._begin_anew()

    def steps(self, epoch: int) -> int:
        return self._schedule.steps(epoch)

    def seek(self, epoch: int, step: int = 0) -> None:
        super().seek(epoch, step)
        if self._under_way:
            self._abandon()

    def _batches(self) -> list[Batch]:
        if self._process != os.getpid():  # a forked child has none of the pool's threads
            self._begin_anew()
        end = min(self.step + 1 + self._prefetch, len(self))
        try:
            for step in range(self.step + len(self._under_way), end):
                shares = enumerate(self._schedule.shares(self.epoch, step))
                begun = [self._renderer.start(share, i, self._pool) for i, share in shares]
                self._under_way.append(begun)
            return [wait() for wait in self._under_way.popleft()]
        except BaseException:  # the step is not passed over: asking again tries it again
            self._abandon()
            raise

    def _abandon(self) -> None:
        if self._process == os.getpid():
            self._pool.shutdown(wait=False, cancel_futures=True)
        self._begin_anew()

    def _begin_anew(self) -> None:
        self._process = os.getpid()
        self._pool = ThreadPoolExecutor(self._renderer.threads, "nevel-imagenet")
        self._under_way: deque[list[Callable[[], Batch]]] = deque()
