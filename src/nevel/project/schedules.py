"""A solver's schedule in a project: it maps an iteration, from 0, to a learning rate."""

from collections.abc import Callable

from nevel.formats.messages import Message
from nevel.project.errors import ProjectError
from nevel.training import schedules
from nevel.training.schedules import cosine, exponential, linear_warm_up, polynomial, step


class Scheduler(schedules.BaseLearningRateScheduler):
    """The decay and the warm-up that a `Solver` message describes, together.

    The message counts batches, of which an iteration takes one on each of the `ranks`.
    """

    def __init__(self, solver: Message, init_lr: float, ranks: int = 1) -> None:
        self.init_lr, self._ranks = init_lr, ranks
        self._decay, self._warm_up = _decay(solver), _warm_up_length(solver)

    def get_learning_rate(self, iter: int) -> float:
        batches = iter * self._ranks
        return self.init_lr * (self._decay(batches) * linear_warm_up(batches, self._warm_up))


def _decay(solver: Message) -> Callable[[int], float]:
    # A field that was left out reads as 0, and then there is no decay.
    match solver.lr_scheduler_type:
        case "":
            return lambda i: exponential(i, solver.lr_decay or 1, max(solver.lr_decay_interval, 1))
        case "Exponential":
            given = solver.exponential_scheduler_param
            return lambda i: exponential(i, given.gamma or 1, max(given.iter_interval, 1))
        case "Step":
            given = solver.step_scheduler_param
            return lambda i: step(i, given.gamma or 1, given.iter_steps)
        case "Polynomial":
            given = solver.polynomial_scheduler_param
            length = _length(given) if given.power else 1
            return lambda i: polynomial(i, length, given.power)
        case "Cosine":
            length = _length(solver.cosine_scheduler_param)
            return lambda i: cosine(min(i, length), length)
    raise ProjectError(
        f"lr_scheduler_type is {solver.lr_scheduler_type!r}. "
        "Use Exponential, Step, Polynomial or Cosine."
    )


def _warm_up_length(solver: Message) -> int:
    match solver.lr_warmup_scheduler_type:
        case "" | "None":
            return 0
        case "Linear":
            return solver.linear_warmup_scheduler_param.warmup_iter
    raise ProjectError(
        f"lr_warmup_scheduler_type is {solver.lr_warmup_scheduler_type!r}. Use Linear or None."
    )


def _length(given: Message) -> float:
    if not given.max_iter > 0:
        raise ProjectError(f"The scheduler's max_iter must be above 0, not {given.max_iter:g}.")
    return given.max_iter
