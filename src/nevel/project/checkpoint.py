"""What a run needs, besides weights and solver states, to go on as if it had never stopped.

It is kept in a model's attachments, which nnabla passes over: numbers as JSON, arrays as HDF5.
"""

import contextlib
import dataclasses
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from nevel.base.errors import NevelError
from nevel.formats import hdf5, limits
from nevel.formats.errors import ModelError
from nevel.project.history import Epoch, Goal

VERSION = 1
_RUN, _ARRAYS, _EPOCH = "run.json", "run.hdf5", "epoch.json"


@dataclasses.dataclass
class RunState:
    """A run between two iterations."""

    goal: Goal
    seed: int | None
    epochs: int = 0
    """How many are finished, monitors and all."""
    iterations: int = 0
    cost: float = 0.0
    """The sum over the epoch under way."""
    busy_iterations: int = 0
    """Those of that epoch in which an optimizer had work."""
    history: list[Epoch] = dataclasses.field(default_factory=list)
    best: Epoch | None = None
    positions: dict[str, dict[str, int]] = dataclasses.field(default_factory=dict)
    """The state of each dataset's iterator."""
    digests: dict[str, str] = dataclasses.field(default_factory=dict)
    """Of each dataset's CSV file, so that a resume notices an edit."""
    arrays: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    """Random streams, gradients that await an update, and what the graphs remember."""

    def as_attachments(self, place: str) -> dict[str, bytes]:
        numbers = dataclasses.asdict(dataclasses.replace(self, arrays={}))
        del numbers["arrays"]
        entries = {key: hdf5.Entry(array, {}) for key, array in self.arrays.items()}
        return {_RUN: _encode(numbers), _ARRAYS: hdf5.encode(entries, place)}

    @classmethod
    def from_attachments(cls, attachments: Mapping[str, bytes], path: Path) -> Self | None:
        """None if there is no such state, as in a checkpoint of nnabla's."""
        if _RUN not in attachments:
            return None
        with _decoding(attachments[_RUN], path) as numbers:
            data = attachments[_ARRAYS]
            entries = hdf5.decode(data, f"{path} ({_ARRAYS})", limits.Allowance(len(data)))
            parts: dict[str, Any] = {
                "goal": Goal(**numbers["goal"]),
                "history": [Epoch(**epoch) for epoch in numbers["history"]],
                "best": numbers["best"] and Epoch(**numbers["best"]),
                "arrays": {key: e.array for key, e in entries.items() if e.array is not None},
            }
            return cls(**numbers | parts)


def epoch_as_attachments(epoch: Epoch) -> dict[str, bytes]:
    """For the best model, which after a kill may be newer than the last checkpoint."""
    return {_EPOCH: _encode(dataclasses.asdict(epoch))}


def epoch_from_attachments(attachments: Mapping[str, bytes], path: Path) -> Epoch | None:
    if _EPOCH not in attachments:
        return None
    with _decoding(attachments[_EPOCH], path) as numbers:
        return Epoch(**numbers)


def _encode(numbers: Mapping[str, Any]) -> bytes:
    return json.dumps({"version": VERSION, **numbers}).encode()


@contextlib.contextmanager
def _decoding(data: bytes, path: Path) -> Iterator[dict[str, Any]]:
    try:
        numbers = json.loads(data)
        if (version := numbers.pop("version")) != VERSION:
            raise ModelError(
                f"{path}: its training state has the format version {version!r}, and this nevel "
                f"reads only {VERSION}. Upgrade nevel."
            )
        yield numbers
    except NevelError:
        raise
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise ModelError(f"{path}: its training state is damaged: {error!r}.") from error
