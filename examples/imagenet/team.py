"""The processes that train together. All that depends on their number is here."""

import numpy as np

import nnabla as nn
import nnabla.communicators as C
from nnabla.ext_utils import get_extension_context

BUCKET = 2**22  # gradients that travel together


class Team:
    """The ranks of a launcher, or this process alone. The loaders take it as their `kv`."""

    def __init__(self) -> None:
        self.comm = C.MultiProcessCommunicator(nn.get_current_context())
        self.comm.init()
        self.rank, self.num_workers = self.comm.rank, self.comm.size

    def take_gpu(self, gpus: list[int]) -> int:
        """Compute on this rank's one of `gpus` from now on."""
        if self.comm.local_rank >= len(gpus) or self.num_workers < len(gpus):
            raise SystemExit("--gpus needs one ID for each rank on a host, and a rank for each ID.")
        gpu = gpus[self.comm.local_rank]
        self.comm.ctx = get_extension_context("cudnn", device_id=gpu)
        nn.set_default_context(self.comm.ctx)
        return gpu

    def averaging(self, parameters: dict):
        """For `backward`, which then gives every process the mean of all their gradients."""
        if self.num_workers == 1:
            return None
        gradients = [parameter.grad for parameter in parameters.values()]
        return self.comm.all_reduce_callback(gradients, BUCKET, division=True)

    def average_statistics(self, parameters: dict) -> None:
        """Batch norm's differ from rank to rank, but a checkpoint holds one set for all."""
        statistics = [each.data for each in parameters.values() if not each.need_grad]
        self.comm.all_reduce(statistics, division=True)

    def total(self, counts: np.ndarray) -> np.ndarray:
        """The sum of `counts` over all processes."""
        return self.comm.group().collect(counts, "counts").sum(axis=0)
