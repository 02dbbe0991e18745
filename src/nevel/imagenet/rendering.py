"""Make batches on the CPU: read, decode, transform and resample each image on one thread."""

import math
import threading
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from random import Random

import numpy as np

from nevel.engine.array import NdArray
from nevel.engine.array.blocks import allocate
from nevel.imagenet.cuts import View
from nevel.imagenet.epochs import Batch
from nevel.imagenet.output import Output
from nevel.imagenet.picture import Canvas, Picture
from nevel.imagenet.resampling import resampling
from nevel.imagenet.samples import Samples
from nevel.imagenet.schedules import Draw, Share

Transform = Callable[[Picture, Random], View]


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.canvas = Canvas()


class CpuRenderer:
    def __init__(
        self, samples: Samples, transform: Transform, output: Output, threads: int
    ) -> None:
        self.threads = threads
        self._samples, self._transform, self._output = samples, transform, output
        self._resample = resampling(output)
        self._thread = _PerThread()
        self._spare: dict[int, deque[np.ndarray]] = {}

    def start(self, share: Share, device: int, pool: Executor) -> Callable[[], Batch]:
        data = self._memory(len(share.draws), self._spare.setdefault(device, deque(maxlen=2)))
        labels = np.empty(len(data), np.float32)
        portions = iter(_portions(len(data), self.threads))  # which all the threads take from

        def work() -> None:
            for rows in portions:
                self._fill(share.draws[rows], data[rows], labels[rows])

        workers = [pool.submit(work) for _ in range(min(self.threads, len(data)))]

        def wait() -> Batch:
            for worker in workers:
                worker.result()
            array = NdArray(data.shape)
            array.storage.share(data)
            return Batch([array], [NdArray.from_numpy_array(labels)], share.pad)

        return wait

    def _fill(self, draws: list[Draw], data: np.ndarray, labels: np.ndarray) -> None:
        """Do one stage at a time, as decoding pushes the other stages' code out of the cache."""
        canvas, waiting = self._thread.canvas, []
        canvas.clear()
        read = [self._samples.read(draw, canvas) for draw in draws]
        for draw, (picture, _, random), sample in zip(draws, read, data, strict=True):
            with self._samples.file.naming(draw.record):
                view = self._transform(picture, random)
            if view.pixels.nbytes > canvas.SIZE:  # too large to keep while more are decoded
                self._resample(view, sample)
            else:
                waiting.append((view, sample))
        for view, sample in waiting:
            self._resample(view, sample)
        labels[:] = [label for _, label, _ in read]

    def _memory(self, rows: int, spare: deque[np.ndarray]) -> np.ndarray:
        """Room for a batch, which returns to `spare` once nothing refers to any part of it.

        Fresh memory would cost a page fault for every few rows of every image.
        """
        shape = (rows, *self._output.shape)
        block = spare.pop() if spare else allocate(math.prod(shape), self._output.dtype)
        lent = np.frombuffer(block.data, block.dtype)  # the base of all views that follow
        weakref.finalize(lent, spare.append, block)
        return lent.reshape(shape)


def _portions(rows: int, threads: int) -> list[slice]:
    """They shrink toward the end, so that the threads finish together."""
    portions, start = [], 0
    while start < rows:
        portions.append(slice(start, start := start + min((rows - start) // (2 * threads) + 1, 8)))
    return portions
