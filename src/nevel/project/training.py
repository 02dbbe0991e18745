"""The training loop."""

import math
import time
from pathlib import Path

import numpy as np

from nevel.base.logger import logger
from nevel.formats.errors import listing
from nevel.formats.model import Model
from nevel.nnp.network import build_network, missing_parameters
from nevel.parameters.files import snapshot
from nevel.project.datasets import Datasets, find_sources, reading
from nevel.project.errors import DivergenceError, ProjectError, within
from nevel.project.monitor import Monitor
from nevel.project.optimizer import Optimizer
from nevel.project.progress import Listener, Progress
from nevel.project.project import Project
from nevel.project.results import BEST_BY, Results

_ALWAYS_MONITORED_EPOCHS = 5
_DEFAULT_MONITOR_INTERVAL = 10
_SOLVER_STATE_INTERVAL = 5
_ADVICE = "Models saved so far are kept. Lower the learning rate, or look for NaN in the data."


def train(project: Project, outdir: Path, listener: Listener | None = None) -> None:
    """Run every epoch, and write the report, the best model and checkpoints to `outdir`."""
    with project.running(), Datasets(project) as datasets:
        training = _Training(project, datasets)
        results = Results(outdir, training.snapshot, training.config.save_best)
        with Progress(outdir, "Training", training.iterations, listener) as progress:
            try:
                training.run(results, progress)
            finally:
                results.write_report()
    if results.best_epoch is None:
        raise DivergenceError(f"{BEST_BY} was never a finite number, so no model is the best.")
    logger.info("%s holds the model of epoch %d.", results.best_path, results.best_epoch)


def _initialize_parameters(project: Project) -> None:
    """Draw those that no file has given: network by network from one stream, as nnabla does."""
    proto, rng, drawn = project.proto, np.random.RandomState(0), []
    in_use = {user.network_name for user in (*proto.optimizer, *proto.monitor, *proto.executor)}
    for network in proto.network:
        if network.name in in_use and (missing := missing_parameters(network)):
            build_network(network, rng=rng)
            drawn += missing
    if drawn and project.model.parameters:
        logger.warning("No weights are given for %s, which start afresh.", listing(drawn))


class _Training:
    def __init__(self, project: Project, datasets: Datasets) -> None:
        self._project, self._datasets = project, datasets
        self.config = config = project.proto.training_config
        if not project.proto.optimizer:
            raise ProjectError("there is no optimizer, so nothing can be trained.")
        if config.max_epoch < 0 or (config.max_epoch > 0 and config.iter_per_epoch < 1):
            raise ProjectError("training_config needs max_epoch >= 0 and iter_per_epoch >= 1.")
        self.iterations = config.max_epoch * config.iter_per_epoch
        _initialize_parameters(project)

        self._optimizers: list[Optimizer] = []
        for declared in project.proto.optimizer:
            with within(f"the optimizer {declared.name!r}"):
                optimizer = Optimizer(project, declared)
                names = [n for n in optimizer.binding.data_names if n not in self._counters(0)]
                find_sources(names, [datasets[name] for name in declared.dataset_name])
            self._optimizers.append(optimizer)
        self._monitors: list[Monitor] = []
        for declared in project.proto.monitor:
            with within(f"the monitor {declared.name!r}"):
                self._monitors.append(Monitor(project, declared, datasets))

    def run(self, results: Results, progress: Progress) -> None:
        epochs = self.config.max_epoch
        interval = self.config.monitor_interval or _DEFAULT_MONITOR_INTERVAL
        if epochs == 0:
            results.offer(0, {})
        for epoch in range(1, epochs + 1):
            started = time.monotonic()
            cost, errors = self._epoch(epoch, progress), {}
            if epoch <= _ALWAYS_MONITORED_EPOCHS or epoch % interval == 0:
                errors = self._measure()
                results.offer(epoch, errors)
            results.report(epoch, {"cost": cost, **errors})
            results.checkpoint(epoch, force=epoch == epochs)
            scores = "".join(f" {name}={value:.6f}" for name, value in errors.items())
            seconds = time.monotonic() - started
            logger.info(
                "epoch %d of %d cost=%.6f%s time=%.1fs", epoch, epochs, cost, scores, seconds
            )

    def snapshot(self, epoch: int) -> Model:
        parameters = snapshot()
        if broken := [name for name, (array, _) in parameters.items() if np.isnan(array).any()]:
            raise DivergenceError(
                f"After epoch {epoch} there is NaN in {listing(broken)}. {_ADVICE}"
            )
        states = {}
        if epoch > 0 and epoch % _SOLVER_STATE_INTERVAL == 0:
            states = {each.name: each.solver.saved_states() for each in self._optimizers}
        return Model(self._project.model.proto, parameters, states)

    def _epoch(self, epoch: int, progress: Progress) -> float:
        """Train for an epoch, and return the mean cost of the iterations that had work."""
        length = self.config.iter_per_epoch
        total, count = 0.0, 0
        for iteration in range((epoch - 1) * length, epoch * length):
            if costs := self._iteration(iteration):
                total, count = total + sum(costs), count + 1
            progress.update(iteration + 1, f"cost={total / max(count, 1):.6f}")
        return total / max(count, 1)

    def _iteration(self, iteration: int) -> list[float]:
        """Step each active optimizer. Those that name the same dataset get the same batch."""
        batches: dict[str, dict[str, np.ndarray]] = {}
        costs = []
        for optimizer in self._optimizers:
            if not optimizer.is_active(iteration):
                continue
            data, rows = self._counters(iteration), []
            for name in optimizer.proto.dataset_name:
                iterator = self._datasets.iterator(name, optimizer.binding.batch_size)
                if name not in batches:
                    batches[name] = dict(zip(iterator.variables, iterator.next(), strict=True))
                data |= batches[name]
                rows.append((self._datasets[name], iterator.samples))
            with within(f"the optimizer {optimizer.name!r}"), reading(rows):
                costs.append(optimizer.accumulate(iteration, data))
                if optimizer.is_due(iteration):
                    optimizer.update(iteration)
            if not math.isfinite(costs[-1]):
                raise DivergenceError(
                    f"The cost of the optimizer {optimizer.name!r} is {costs[-1]} in "
                    f"epoch {iteration // self.config.iter_per_epoch + 1}. {_ADVICE}"
                )
        return costs

    def _counters(self, iteration: int) -> dict[str, np.ndarray]:
        length = max(self.config.iter_per_epoch, 1)
        counters = {
            "%iter": iteration,
            "%max_iter": self.iterations,
            "%epoch": iteration // length,
            "%epochf": iteration / length,
            "%max_epoch": self.config.max_epoch,
            "%progress": iteration / max(self.iterations, 1),
        }
        return {name: np.array(value) for name, value in counters.items()}

    def _measure(self) -> dict[str, float]:
        errors = {}
        for monitor in self._monitors:
            with within(f"the monitor {monitor.name!r}"):
                errors[monitor.name] = monitor.measure()
        return errors
