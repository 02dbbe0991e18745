"""Whatever follows a run's learning curves from outside, such as TensorBoard."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from nevel.base.logger import logger
from nevel.project.folder import RunFolder
from nevel.project.history import Epoch


class Tracker(Protocol):
    def start(self, folder: RunFolder, history: Sequence[Epoch]) -> None:
        """`history` has the epochs of a resumed run."""

    def add(self, epoch: Epoch) -> None: ...

    def finish(self, outcome: str) -> None:
        """`outcome` is `finished`, `interrupted` or `failed`."""


def outcome_of(error: BaseException) -> str:
    return "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"


@contextlib.contextmanager
def tracking(
    trackers: Iterable[Tracker], folder: RunFolder, history: Sequence[Epoch]
) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for tracker in trackers:
            tracker.start(folder, history)
            stack.enter_context(_finishing(tracker))
        yield


@contextlib.contextmanager
def _finishing(tracker: Tracker) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        try:
            tracker.finish(outcome_of(error))
        except Exception as second:  # which must not hide the first
            logger.warning("%s", second)
        raise
    tracker.finish("finished")
