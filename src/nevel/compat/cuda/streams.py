"""Streams and events, by which a program times the GPU or keeps the host from running ahead."""

from typing import Any

from nevel.base.errors import GraphError
from nevel.base.lazy import torch


def _device(device_id: int | str) -> int:
    """A negative number stands for the current device."""
    return torch.cuda.current_device() if int(device_id) < 0 else int(device_id)


class Event:
    """A point in the work that is queued on a GPU."""

    def __init__(self, device_id: int | str) -> None:
        self._device, self._event = _device(device_id), torch.cuda.Event(enable_timing=True)

    def record(self) -> None:
        self._event.record(torch.cuda.current_stream(self._device))

    def synchronize(self) -> None:
        self._event.synchronize()

    def elapsed(self, start_event: "Event") -> float:
        """The milliseconds from `start_event` to this one. Both must have been reached."""
        return start_event._event.elapsed_time(self._event)


class StreamEventHandler:
    """A second stream, and an event in the stream that functions run on."""

    def __init__(self, device_id: int | str = -1) -> None:
        self.stream_create(device_id)

    def stream_create(self, device_id: int | str) -> None:
        self._device = _device(device_id)
        self._own: Any = torch.cuda.Stream(self._device)
        self._event = torch.cuda.Event()

    def stream_destroy(self) -> None:
        self._own = None

    def add_default_stream_event(self) -> None:
        """Mark the end of the work that has been queued so far."""
        self._event.record(torch.cuda.current_stream(self._device))

    def event_synchronize(self) -> None:
        """Have the host wait for that mark, if there is one."""
        self._event.synchronize()

    def stream_wait_event(self) -> None:
        """Have the second stream wait for that mark."""
        self._stream().wait_event(self._event)

    def stream_synchronize(self) -> None:
        self._stream().synchronize()

    def default_stream_synchronize(self) -> None:
        torch.cuda.current_stream(self._device).synchronize()

    def _stream(self) -> Any:
        if self._own is None:
            raise GraphError("The stream has been destroyed. Call stream_create first.")
        return self._own
