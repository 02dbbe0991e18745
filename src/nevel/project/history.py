"""The epochs that a run has finished, and how to tell the best of them."""

import dataclasses
import math
from collections.abc import Sequence

DEFAULT_MONITOR = "valid_error"


@dataclasses.dataclass(frozen=True)
class Epoch:
    number: int
    """From 1. Number 0 is the model before any training."""
    cost: float = math.nan
    scores: dict[str, float] = dataclasses.field(default_factory=dict)
    """The value of each monitor, if they ran."""
    rates: dict[str, float] = dataclasses.field(default_factory=dict)
    """Each optimizer's learning rate in the last iteration."""

    def curves(self) -> dict[str, float]:
        """All its numbers, by the names that trackers show."""
        rates = {f"learning_rate/{name}": rate for name, rate in self.rates.items()}
        return {"cost": self.cost, **{f"monitor/{k}": v for k, v in self.scores.items()}, **rates}


@dataclasses.dataclass(frozen=True)
class Goal:
    """What training is after: the lowest value of a monitor, or with `maximize` the highest."""

    monitor: str = DEFAULT_MONITOR
    maximize: bool = False
    patience: int | None = None
    """Training stops after this many monitored epochs in a row that bring no better value."""

    def loss(self, epoch: Epoch) -> float:
        """Lower is better. A value that is not finite loses; without the monitor, all tie."""
        score = epoch.scores.get(self.monitor, 0.0)
        if not math.isfinite(score):
            return math.inf
        return -score if self.maximize else score

    def is_given_up(self, history: Sequence[Epoch]) -> bool:
        if self.patience is None:
            return False
        losses = [self.loss(epoch) for epoch in history if self.monitor in epoch.scores]
        return bool(losses) and len(losses) - 1 - losses.index(min(losses)) >= self.patience
