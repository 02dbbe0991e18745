"""A monitor: the mean of some variables over every row of a dataset."""

import numpy as np

from nevel.base.logger import logger
from nevel.formats.messages import Message
from nevel.graph import Variable, plan_at_once
from nevel.project.binding import Binding, compute
from nevel.project.datasets import Datasets, find_sources, reading
from nevel.project.errors import ProjectError
from nevel.project.project import Project


class Monitor:
    def __init__(self, project: Project, declared: Message, datasets: Datasets) -> None:
        if not declared.monitor_variable:
            raise ProjectError("it has no monitor_variable.")
        self.proto, self.name, self._team = declared, declared.name, project.team
        self.bindings: list[Binding] = []
        self._full = self._last = self._build(project)
        binding = self.bindings[0]
        self._datasets = [datasets[name] for name in declared.dataset_name]
        self._sources = find_sources(binding.data_names, self._datasets)
        self._batch_size = binding.batch_size
        self._size = max(map(len, self._datasets), default=self._batch_size)
        first = np.zeros(self._batch_size, int)
        binding.check_fit({name: each.take(name, first) for name, each in self._sources.items()})

        # The last batch is filled up with rows that are left out of the score. If the network
        # itself averages over rows, that is too late, and it is built again for just the rest.
        rest = self._size % self._batch_size
        if rest and not all(_has_rows(result, self._batch_size) for result in self._full[1]):
            if binding.is_resizable:
                self._last = self._build(project, rest)
            else:
                logger.warning(
                    "The monitor %r has a fixed batch size, so its last batch repeats some rows.",
                    self.name,
                )

    def measure(self) -> float:
        """The sum of the variables' means. The ranks take turns with the batches."""
        total, team = 0.0, self._team
        for start in range(0, self._size, self._batch_size * team.size):
            first = start + self._batch_size * team.rank
            rows = min(self._batch_size, self._size - first)
            binding, results = self._last if 0 < rows < self._batch_size else self._full
            samples = np.arange(first, first + binding.batch_size)
            binding.feed(
                {name: d.take(name, samples % len(d)) for name, d in self._sources.items()}
            )
            with reading((dataset, samples) for dataset in self._datasets):
                values = compute(results)
            if rows <= 0:
                break  # it has run only because a function may wait for every rank
            for result, value in zip(results, values, strict=True):
                scored = value[:rows] if _has_rows(result, binding.batch_size) else value
                total += rows * float(scored.mean(dtype=np.float64))
        return float(team.mean(total, f"the monitor {self.name}")) * team.size / self._size

    def _build(self, project: Project, rows: int | None = None) -> tuple[Binding, list[Variable]]:
        self.bindings.append(binding := Binding(project, self.proto, rows))
        results = binding.results(self.proto.monitor_variable)
        plan_at_once(*results)  # or the first scores after a resume would round differently
        return binding, results


def _has_rows(variable: Variable, batch_size: int) -> bool:
    return variable.shape[:1] == (batch_size,)
