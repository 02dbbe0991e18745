import numpy as np
import pytest

from nnabla.utils.data_iterator import data_iterator, data_iterator_simple
from nnabla.utils.data_source import DataSource


class Digits(DataSource):
    """The numbers below 5, each with a count of the samples made so far, in a reused array."""

    def __init__(self, shuffle):
        super().__init__(shuffle)
        self._size, self._variables, self.count = 5, ("digit", "count"), np.zeros((), int)
        self.reset()

    def reset(self):
        self.digits = self._rng.permutation(5) if self.shuffle else np.arange(5)
        super().reset()

    def _get_data(self, position):
        self.count += 1
        return self.digits[position], self.count


def spelled(iterator, batches):
    return " ".join("".join(map(str, iterator.next()[0])) for _ in range(batches))


@pytest.mark.parametrize("use_thread", [False, True])
def test_orders_recorded_from_nnabla(use_thread):
    def simple(batch):
        return data_iterator_simple(lambda i: (i,), 5, batch, True, use_thread=use_thread)

    assert spelled(simple(2), 11) == "43 12 04 32 40 14 30 21 30 12 04"
    assert spelled(simple(7), 3) == "4312043 2401324 2143021"
    own = data_iterator(Digits(True), 2, use_thread=use_thread, with_memory_cache=False)
    assert spelled(own, 11) == "13 24 01 43 02 43 01 20 42 31 02"


def test_the_memory_cache_freezes_samples_and_shuffles_every_epoch():
    iterator = data_iterator(Digits(True), 5)
    first, second, *later = spelled(iterator, 4).split()
    assert (first, later) == ("43120", ["02314", "32104"])
    assert second != first and sorted(second) == sorted(first)
    assert sorted(iterator.next()[1]) == [2, 3, 4, 5, 6]  # the first call measures a sample


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="DataSource has no samples"):
        data_iterator(DataSource(), 1)
    with pytest.raises(ValueError, match=r"samples at \[0 1\] differ in shape"):
        data_iterator_simple(lambda i: (np.zeros(i),), 5, 2).next()
