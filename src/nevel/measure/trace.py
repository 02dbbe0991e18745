"""Times as a file in Chrome's trace event format, which Perfetto opens."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from nevel.formats.atomic import atomic_write


class Span(NamedTuple):
    """A part of a network, and how long it takes."""

    name: str
    seconds: float


def write_trace(
    path: str | os.PathLike[str], tracks: Mapping[str, Iterable[tuple[str, float]]]
) -> None:
    """Write a track for each list of names and seconds. Its spans lie end to end, from time 0."""
    events: list[dict[str, Any]] = []
    for number, (title, spans) in enumerate(tracks.items(), 1):
        track = {"pid": 1, "tid": number}
        events.append({**track, "ph": "M", "name": "thread_name", "args": {"name": title}})
        start = 0  # in whole nanoseconds, or rounding would make neighbours overlap
        for name, seconds in spans:
            length = round(seconds * 1e9)
            events.append(
                {**track, "ph": "X", "name": name, "ts": start / 1e3, "dur": length / 1e3}
            )
            start += length
    with atomic_write(path) as file:
        file.write(json.dumps({"traceEvents": events}, allow_nan=False).encode())
