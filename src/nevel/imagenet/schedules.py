"""Which records each device gets at each step. All of it follows from the seed and the position."""

import abc
import bisect
import functools
import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Draw(NamedTuple):
    """A record, and the pass over the data in which it is drawn. The two seed its augmentation."""

    record: int
    lap: int = 0


class Share(NamedTuple):
    """What one device gets at one step. The last `pad` draws only fill the batch."""

    draws: list[Draw]
    pad: int = 0


@dataclass(frozen=True)
class Team:
    """This process's place among those that share a data set."""

    rank: int
    workers: int
    devices: int
    """Of each worker."""


class Schedule(abc.ABC):
    """Divides `records` among a team. Every rank takes the same number of steps."""

    def __init__(self, records: int, team: Team, batch: int, seed: int = 0) -> None:
        self.records, self.team, self.batch = records, team, batch
        self._shuffled = functools.lru_cache(2 * team.devices)(functools.partial(_shuffled, seed))

    @abc.abstractmethod
    def steps(self, epoch: int) -> int: ...

    @abc.abstractmethod
    def shares(self, epoch: int, step: int) -> list[Share]:
        """One for each device."""


class WorkerShards(Schedule):
    """MXNet's way. A worker keeps one shard, and splits each `batch` among its devices."""

    @property
    def slots(self) -> int:
        """The size of a full shard. Shorter ones are padded to it."""
        return _ceiling(self.records, self.team.workers)

    @property
    def shard(self) -> range:
        return range(self.records)[self.team.rank * self.slots :][: self.slots]

    def _split(self, draws: list[Draw], real: int) -> list[Share]:
        edges = _edges(self.batch, self.team.devices)
        return [
            Share(draws[start:end], min(max(end - real, 0), end - start))
            for start, end in itertools.pairwise(edges)
        ]


class WorkerValidation(WorkerShards):
    def steps(self, epoch: int) -> int:
        return _ceiling(self.slots, self.batch)

    def shares(self, epoch: int, step: int) -> list[Share]:
        draws, pad = _in_order(self.shard, step, self.batch)
        return self._split(draws, self.batch - pad)


class WorkerTraining(WorkerShards):
    """The last batch is filled from the next pass, and the next epoch goes on from there."""

    def steps(self, epoch: int) -> int:
        return len(_steps_of(epoch, self.slots, self.batch))

    def shares(self, epoch: int, step: int) -> list[Share]:
        shard, slots, draws = self.shard, self.slots, []
        start = _steps_of(epoch, slots, self.batch)[step] * self.batch
        if slots < self.batch:  # then no pass is left to go on with
            start = epoch * slots
        for position in range(start, start + self.batch):
            lap, slot = divmod(position, slots)
            order = self._shuffled(len(shard), lap, self.team.rank)
            draws.append(Draw(shard[order[slot % len(shard)]] if shard else 0, lap))
        return self._split(draws, real=epoch * slots + len(shard) - start)


class DeviceShards(Schedule):
    """DALI's way. Each device has a shard and a `batch` of its own."""

    @functools.cached_property
    def edges(self) -> list[int]:
        return _edges(self.records, self.team.workers * self.team.devices)

    @property
    def own(self) -> range:
        """The numbers of this worker's shards."""
        return range(self.team.rank * self.team.devices, (self.team.rank + 1) * self.team.devices)


class DeviceValidation(DeviceShards):
    def steps(self, epoch: int) -> int:
        return _ceiling(self.records, (len(self.edges) - 1) * self.batch)

    def shares(self, epoch: int, step: int) -> list[Share]:
        return [_in_order(range(*self.edges[s : s + 2]), step, self.batch) for s in self.own]


class DeviceTraining(DeviceShards):
    """A device reads on into the next shard, and around the file. An epoch is only a count."""

    def __init__(self, records: int, team: Team, batch: int, seed: int, examples: int) -> None:
        super().__init__(records, team, batch, seed)
        self._per_epoch = examples // team.workers
        self._per_step = batch * team.devices

    def steps(self, epoch: int) -> int:
        return len(_steps_of(epoch, self._per_epoch, self._per_step))

    def shares(self, epoch: int, step: int) -> list[Share]:
        start = _steps_of(epoch, self._per_epoch, self._per_step)[step] * self.batch
        counts = range(start, start + self.batch)
        return [Share([self._draw(home, count) for count in counts]) for home in self.own]

    def _draw(self, home: int, count: int) -> Draw:
        """What the device that began at the shard `home` reads after `count` records."""
        edges = self.edges
        circuits, position = divmod(edges[home] + count, self.records)
        shard = bisect.bisect_right(edges, position) - 1
        lap = circuits * (len(edges) - 1) + shard - home  # together, the devices cover the file
        order = self._shuffled(edges[shard + 1] - edges[shard], lap, shard)
        return Draw(edges[shard] + int(order[position - edges[shard]]), lap)


def _steps_of(epoch: int, per_epoch: int, per_step: int) -> range:
    """An epoch's steps, counted from the start of training. Its excess counts toward the next."""
    per_epoch = max(per_epoch, per_step)
    return range(_ceiling(epoch * per_epoch, per_step), _ceiling((epoch + 1) * per_epoch, per_step))


def _in_order(shard: range, step: int, batch: int) -> Share:
    real = shard[step * batch :][:batch]
    return Share(
        [Draw(real[i % len(real)] if real else 0) for i in range(batch)], batch - len(real)
    )


def _shuffled(seed: int, size: int, lap: int, shard: int) -> np.ndarray:
    # Unlike a `Generator`, a `RandomState` draws the same in every release of NumPy.
    return np.random.RandomState(np.random.PCG64([seed, lap, shard])).permutation(size)


def _edges(total: int, parts: int) -> list[int]:
    return [part * total // parts for part in range(parts + 1)]


def _ceiling(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
