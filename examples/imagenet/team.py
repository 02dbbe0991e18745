"""The processes that train together. All that depends on their number is here."""

import numpy as np


class Team:
    """A team of one process. The loaders take it as their `kv`."""

    rank = 0
    num_workers = 1

    def average_gradients(self, parameters: dict) -> None:
        """Give every process the mean of all their gradients, which for one are its own."""

    def total(self, counts: np.ndarray) -> np.ndarray:
        """The sum of `counts` over all processes."""
        return counts
