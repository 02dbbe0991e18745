"""Collectives among some ranks: by Gloo on the host, and by NCCL on NVIDIA GPUs.

Left alone, either library hangs or mixes up data when ranks make different calls, and does not say
which rank it waited for. So a collective begins with a roll call, in which each rank tells each
other what it is about to do.

Values are NumPy arrays on the host, or tensors. A group of one needs no PyTorch.
"""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import datetime
import functools
import hashlib
import os
import struct
import time
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nevel.base.lazy import torch
from nevel.training.distributed.errors import DistributedError, named
from nevel.training.distributed.meeting import meeting, patience

_ANSWER = struct.Struct("<112s8sq")  # the call in words, a digest of all its details, and a note
_LEAST_WAIT = 0.1  # seconds; to Gloo, none means for ever


@dataclasses.dataclass
class Traffic:
    """Totals over all groups of this process."""

    seconds: float = 0.0
    """Spent in collectives, which is mostly waiting for others."""
    summed_bytes: int = 0
    sums: int = 0
    roll_calls: int = 0


traffic = Traffic()


class Group:
    """The `members` are ranks of the job, and `index` is this rank's position among them.

    `roll_call`, `collect` and `collect_bytes` stand alone. A roll call must precede the others.
    """

    def __init__(self, members: Sequence[int], rank: int) -> None:
        self.members, self.index, self.size = tuple(members), members.index(rank), len(members)
        self._backends: dict[tuple[str, str], Any] = {}
        self._call = "connecting"
        self._failure: str | None = None
        _groups.add(self)

    def close(self) -> None:
        """End Gloo's threads, and wait for them."""
        self._failure = "The process is exiting, and has left the other ranks."
        self._backends = {key: each for key, each in self._backends.items() if key[1] != "cpu"}

    def connect(self) -> None:
        """Connect now, while all members are known to be here."""
        with self._collective():
            for lane in ("calls", "background") if self.size > 1 else ():
                self._backend(lane)
        self.roll_call("connecting")  # or rank 0 might leave, and take the store from the others

    def roll_call(self, call: str, details: object = None, note: int = 0) -> list[int]:
        """Wait until each member is at the same `call` and `details`, and return their notes."""
        if self.size == 1:
            return [note]
        self._call = call
        digest = hashlib.blake2b(repr((call, details)).encode(), digest_size=8).digest()
        with self._collective():
            answers = self._exchange(_ANSWER.pack(call.encode(), digest, note))
        traffic.roll_calls += 1
        if any(theirs != digest for _, theirs, _ in answers):
            raise self._fail(self._disagreement(answers))
        return [note for _, _, note in answers]

    def collect(self, values: np.ndarray | Sequence[float], what: str) -> np.ndarray:
        """Each member's `values` as a row, in their own dtype. `what` names them in errors."""
        own = np.array(values)
        if self.size == 1:
            return own[None]
        self.roll_call(f"gathering {what}", (own.shape, own.dtype))
        return self.all_gather(own)

    def collect_bytes(self, data: bytes, what: str) -> list[bytes]:
        """Each member's `data`, of any lengths."""
        if self.size == 1:
            return [data]
        lengths = self.roll_call(f"gathering {what}", note=len(data))
        rows = self.collect(np.frombuffer(data.ljust(max(lengths) or 1), np.uint8), what)
        return [row[:length].tobytes() for row, length in zip(rows, lengths, strict=True)]

    def all_reduce(self, tensor: Any) -> None:
        self.wait(self.start_all_reduce(tensor, "calls"))

    def start_all_reduce(self, tensor: Any, lane: str = "background") -> Any:
        """Begin to sum in place, for `wait` to finish. Other collectives may come in between."""
        if self.size == 1:
            return None
        tensor = torch.as_tensor(tensor)
        traffic.summed_bytes += tensor.nbytes
        traffic.sums += 1
        with self._collective():
            return self._backend(lane, tensor.device.type).allreduce(tensor)

    def wait(self, work: Any) -> None:
        if work is not None:
            with self._collective():
                work.wait()

    def reduce(self, tensor: Any, index: int) -> None:
        """Sum into the tensor of the member at `index`. The others' are spoilt."""
        self._run("reduce", tensor, index)

    def broadcast(self, tensor: Any, index: int) -> None:
        self._run("broadcast", tensor, index)

    def all_gather(self, tensor: Any) -> Any:
        """Each member's values as a row, in an array or a tensor like this one."""
        if self.size == 1:
            return tensor[None]
        own = torch.as_tensor(tensor).reshape(-1)
        rows = own.repeat(self.size, 1)
        with self._collective():
            self._backend("calls", own.device.type).allgather(list(rows), own).wait()
        rows = rows.view(self.size, *tensor.shape)
        return rows.numpy() if isinstance(tensor, np.ndarray) else rows

    def _run(self, method: str, tensor: Any, index: int) -> None:
        if self.size > 1:
            tensor = torch.as_tensor(tensor)
            with self._collective():
                getattr(self._backend("calls", tensor.device.type), method)(tensor, index).wait()

    def _backend(self, lane: str, kind: str = "cpu") -> Any:
        """Each lane has its own connections, and so its own order of collectives."""
        if (lane, kind) not in self._backends:
            name = f"{lane}/{kind}/{self.members}"
            store = torch.distributed.PrefixStore(name, meeting().store)
            make = _nccl if kind == "cuda" else _gloo
            self._backends[lane, kind] = make(store, self.index, self.size)
        return self._backends[lane, kind]

    def _exchange(self, own: bytes) -> list[tuple[bytes, bytes, int]]:
        """Messages between pairs, unlike a collective, show who is missing."""
        backend, seconds = self._backend("calls"), patience().total_seconds()
        table = np.frombuffer(bytearray(own * self.size), np.uint8).reshape(self.size, -1)
        rows, deadline = torch.from_numpy(table), time.monotonic() + seconds
        peers = [index for index in range(self.size) if index != self.index]
        peer, pending = self.index, []
        try:
            for peer in peers:
                pending.append((peer, backend.recv([rows[peer]], peer, 0)))
                pending.append((peer, backend.send([rows[self.index]], peer, 0)))
            for peer, work in pending:  # noqa: B007
                work.wait(datetime.timedelta(seconds=max(deadline - time.monotonic(), _LEAST_WAIT)))
        except RuntimeError as error:
            cause = "has ended, or its connection is lost"
            if time.monotonic() >= deadline - _LEAST_WAIT:
                cause = f"has not come in {seconds:g} seconds (the setting `collective_timeout`)"
            raise self._fail(
                f"Rank {self.members[peer]} {cause}, while rank {self.members[self.index]} "
                f"waits for it in {self._call}."
            ) from error
        return list(_ANSWER.iter_unpack(table.tobytes()))

    def _disagreement(self, answers: Sequence[tuple[bytes, bytes, int]]) -> str:
        camps: dict[tuple[str, bytes], list[int]] = {}
        for rank, (words, digest, _) in zip(self.members, answers, strict=True):
            camps.setdefault((words.rstrip(b"\0").decode(errors="ignore"), digest), []).append(rank)
        calls = "; ".join(f"{named(ranks)} in {words}" for (words, _), ranks in camps.items())
        alike = len({words for words, _ in camps}) == 1
        return f"The ranks make different calls: {calls}.{' Their arguments differ.' * alike}"

    @contextlib.contextmanager
    def _collective(self) -> Iterator[None]:
        """Time it, and word its failure. After one, the connections are not to be trusted."""
        if self._failure is not None:
            raise DistributedError(self._failure)
        started = time.monotonic()
        try:
            yield
        except DistributedError:
            raise
        except RuntimeError as error:
            raise self._fail(
                f"A rank has ended or stalled in the middle of {self._call}: "
                f"{str(error).splitlines()[0]}"
            ) from error
        finally:
            traffic.seconds += time.monotonic() - started

    def _fail(self, message: str) -> DistributedError:
        self._failure = message
        return DistributedError(message)


_groups: weakref.WeakSet[Group] = weakref.WeakSet()


@atexit.register
def _close_groups() -> None:
    """A thread of Gloo needs the GIL to let go of an array, which it does after `wait` returns.

    If Python is shutting down by then, the process aborts.
    """
    for group in list(_groups):
        group.close()


if hasattr(os, "register_at_fork"):  # a child has none of those threads to wait for
    os.register_at_fork(after_in_child=_groups.clear)


@functools.cache
def group_of(members: tuple[int, ...], rank: int) -> Group:
    """The connected group of `members`, who must all ask for it. Communicators share it."""
    if len(members) > 1:
        meeting()
    (group := Group(members, rank)).connect()
    return group


def _gloo(store: torch.distributed.Store, index: int, size: int) -> Any:
    gloo: Any = torch.distributed.ProcessGroupGloo
    options = gloo._Options()  # the only way to choose an address
    options._timeout = patience()
    options._devices = [gloo.create_device(hostname=meeting().own_address)]
    return gloo(store, index, size, options)


def _nccl(store: torch.distributed.Store, index: int, size: int) -> Any:
    if not torch.distributed.is_nccl_available():
        raise DistributedError("GPUs exchange data by NCCL, and this PyTorch is built without it.")
    if meeting().job.is_on_one_host:
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    nccl: Any = torch.distributed.ProcessGroupNCCL
    options = nccl.Options()
    options._timeout = patience()
    return nccl(store, index, size, options)
