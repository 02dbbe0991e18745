"""Measured times by key, with the machine that they hold for."""

import dataclasses
import json
import math
import os
import statistics
from typing import Any, Self

from nevel.formats import limits
from nevel.formats.atomic import atomic_write
from nevel.formats.streams import read_bytes
from nevel.measure.errors import TableError
from nevel.measure.machine import Machine

FORMAT, FORMAT_VERSION = "nevel latency table", 1


class LatencyTable:
    """Keeps every measurement, and gives the median of a key's, in seconds."""

    def __init__(self, machine: Machine | None = None) -> None:
        self.machine = machine or Machine.here()
        self.samples: dict[str, set[float]] = {}
        """Sets, so that it does no harm to merge the same measurements twice."""

    def __len__(self) -> int:
        return len(self.samples)

    def __contains__(self, key: str) -> bool:
        return key in self.samples

    def __getitem__(self, key: str) -> float:
        return statistics.median(self.samples[key])

    def __repr__(self) -> str:
        return f"<LatencyTable of {len(self)} entries for {self.machine}>"

    def add(self, key: str, seconds: float) -> None:
        if not 0 <= seconds < math.inf:
            raise TableError(f"{seconds!r}, given for {key!r}, is not a time.")
        self.samples.setdefault(key, set()).add(float(seconds))

    def merge(self, other: "LatencyTable") -> None:
        """Take on the measurements of `other`, which must come from a machine like this one's."""
        if other.machine != self.machine:
            differences = other.machine.differences(self.machine)
            raise TableError(f"The tables are of different machines: {differences}.")
        for key, samples in other.samples.items():
            self.samples.setdefault(key, set()).update(samples)

    def save(self, path: str | os.PathLike[str]) -> None:
        content = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "machine": dataclasses.asdict(self.machine),
            "seconds": {key: sorted(self.samples[key]) for key in sorted(self.samples)},
        }
        with atomic_write(path) as file:
            file.write(json.dumps(content, indent=1).encode() + b"\n")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            return cls._from_json(json.loads(read_bytes(path, limits.TEXT_BYTES)))
        except (ValueError, OverflowError, RecursionError) as error:
            raise TableError(f"{os.fspath(path)} is no usable latency table: {error}") from None

    @classmethod
    def _from_json(cls, content: Any) -> Self:
        if _field(content, "format", str) != FORMAT:
            raise ValueError(f"its format is {content['format']!r}.")
        if (version := _field(content, "format_version", int)) != FORMAT_VERSION:
            raise ValueError(f"it has format version {version}, which needs a newer nevel.")
        table = cls(_machine(_field(content, "machine", dict)))
        for key in (entries := _field(content, "seconds", dict)):
            samples = _field(entries, key, list)
            if not samples or any(type(each) not in (int, float) for each in samples):
                raise ValueError(f"{key!r} must have one or more numbers.")
            for seconds in samples:
                table.add(key, seconds)
        return table


def _machine(content: dict[str, Any]) -> Machine:
    fields = dataclasses.fields(Machine)
    machine = Machine(*(_field(content, each.name, each.type) for each in fields))
    if machine.lanes not in (4, 8, 16) or machine.registers not in (16, 32) or machine.cache < 1:
        raise ValueError("its `lanes`, `registers` and `cache` are those of no known CPU.")
    return machine


def _field(content: Any, name: str, kind: Any) -> Any:
    if not isinstance(content, dict) or type(content.get(name)) is not kind:
        raise ValueError(f"it needs {name!r}, of the type {kind.__name__}.")
    return content[name]
