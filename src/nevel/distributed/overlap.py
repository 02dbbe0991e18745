"""Sums gradients bucket by bucket, while the backward pass goes on with earlier layers."""

from collections.abc import Sequence
from typing import Any

from nevel.array import Storage
from nevel.distributed.group import Group
from nevel.distributed.packs import Pack, Wire, batches, untouched_everywhere
from nevel.graph.hooks import CommunicatorBackwardCallback


class OverlappedSum(CommunicatorBackwardCallback):
    """Buckets leave in one order, from the last gradient to the first, however the pass runs.

    So one rank may follow a plan while another is interpreted, or has a different graph.
    """

    def __init__(
        self,
        group: Group,
        gradients: Sequence[Storage],
        wire: Wire,
        pack_size: int,
        scale: float,
        keep_dtype: bool,
    ) -> None:
        self._group, self._wire, self._scale, self._keep_dtype = group, wire, scale, keep_dtype
        self._buckets = batches(reversed(gradients), pack_size)
        self._gradients = [storage for bucket in self._buckets for storage in bucket]
        self._complete: set[Storage] = set()
        self._zeroing: list[bool] = []
        self._under_way: list[tuple[Pack, Any]] = []

    def on_start_backward(self) -> None:
        sizes = [[storage.size for storage in bucket] for bucket in self._buckets]
        call = f"all_reduce_callback of {sum(map(sum, sizes))} values"
        self._group.roll_call(call, (sizes, self._wire.dtype, self._scale))
        self._complete, self._zeroing, self._under_way = set(), [], []

    def on_gradient(self, gradient: Storage) -> None:
        self._complete.add(gradient)
        self._send_complete_buckets()

    def on_finish_backward(self) -> None:
        self._complete.update(self._gradients)
        self._send_complete_buckets()
        notes = self._group.roll_call("the end of a backward pass", note=any(self._zeroing))
        while self._under_way:
            pack, work = self._under_way.pop(0)
            self._group.wait(work)
            pack.unpack(self._keep_dtype)
        unused = untouched_everywhere(self._group, self._zeroing, notes)
        for gradient, is_unused in zip(self._gradients, unused, strict=True):
            if is_unused:
                gradient.fill(0, zeroing=True)

    def _send_complete_buckets(self) -> None:
        for bucket in self._buckets[len(self._under_way) :]:
            if not self._complete.issuperset(bucket):
                return
            self._zeroing += [gradient.zeroing for gradient in bucket]
            pack = Pack(bucket, self._wire)
            if self._scale != 1:
                pack.flat.mul_(self._scale)  # before the sum, which in half could overflow
            self._under_way.append((pack, self._group.start_all_reduce(pack.flat)))
