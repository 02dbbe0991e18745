import numpy as np
import pytest

from nnabla.utils.data_iterator import (
    data_iterator,
    data_iterator_concat_datasets,
    data_iterator_csv_dataset,
    data_iterator_simple,
)
from nnabla.utils.data_source import DataSource, DataSourceWithFileCacheError
from nnabla.utils.data_source_implements import CsvDataSource, SimpleDataSource


class Digits(DataSource):
    """The numbers below 5, each with a count of the samples made so far, in a reused array."""

    def __init__(self, shuffle, rng=None):
        super().__init__(shuffle, rng)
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


def test_a_subclass_of_a_ready_source_is_obeyed(counting):
    class Doubled(CsvDataSource):
        def _get_data(self, position):
            (y,) = super()._get_data(position)
            return ([2 * y[0]],)

    for file_cache in (False, True):
        batches = data_iterator(Doubled(counting(3)), 3, with_file_cache=file_cache)
        assert batches.next()[0].tolist() == [[0], [2], [4]]


@pytest.mark.parametrize("stored", [False, True])
def test_concatenated_sources_keep_their_samples_together(tmp_path, stored):
    parts = []
    for name, rows in [("a.csv", range(4)), ("b.csv", range(4, 11))]:
        (tmp_path / name).write_text("x,y\n" + "".join(f"{i},{-i}\n" for i in rows))
        parts.append(CsvDataSource(tmp_path / name))
    if not stored:
        parts[0] = SimpleDataSource(lambda i: ([i], [-i]), 4)
    x, y = data_iterator_concat_datasets(parts, 11, True, np.random.RandomState(3)).next()
    assert x.ravel().tolist() == (-y).ravel().tolist()
    assert x.ravel().tolist() == np.random.RandomState(3).permutation(11).tolist()
    with pytest.raises(ValueError, match="equally many variables"):
        data_iterator_concat_datasets([*parts, SimpleDataSource(lambda i: (i,), 1)], 1)


@pytest.mark.parametrize("file_cache", [False, True])
def test_samples_of_many_shapes_come_one_at_a_time(file_cache):
    caches = {"with_memory_cache": True, "with_file_cache": file_cache}
    batches = data_iterator_simple(lambda i: (np.ones(i, "u1"),), 3, 1, **caches)
    assert [batches.next()[0].shape for _ in range(5)] == [(1, 0), (1, 1), (1, 2), (1, 0), (1, 1)]


@pytest.mark.parametrize("folder", [None, "c"])
def test_a_file_cache_asks_once_and_holds_only_numbers(tmp_path, folder):
    options = {"with_file_cache": True, "cache_dir": folder and tmp_path / folder}
    batches = data_iterator(Digits(False), 5, with_memory_cache=False, **options)
    assert [batches.next()[1].tolist() for _ in range(2)] == [[1, 2, 3, 4, 5]] * 2
    for value in ["cat", np.array([{}])]:
        with pytest.raises(DataSourceWithFileCacheError):
            data_iterator_simple(lambda i, value=value: (value,), 2, 1, **options)


def test_writing_into_a_batch_harms_no_cache(counting):
    own = data_iterator_simple(lambda i: (np.array([i]),), 3, 3, with_memory_cache=True)
    for batches in (own, data_iterator_csv_dataset(counting(3), 3)):
        for _ in range(3):
            (y,) = batches.next()
            assert y.ravel().tolist() == [0, 1, 2]
            y += 1


def test_a_programs_source_is_restored_with_its_frozen_samples_but_only_forward():
    def make():
        rng = np.random.RandomState(1)
        return data_iterator(Digits(True, rng), 2, rng)

    first, second = make(), make()
    spelled(first, 9)
    second.set_state(state := first.get_state())
    for _ in range(9):
        np.testing.assert_equal(second.next(), first.next())
    with pytest.raises(ValueError, match="cannot go back"):
        first.set_state(state)


def test_a_sample_that_is_none_is_named():
    batches = data_iterator_simple(lambda i: None if i else (i,), 2, 2)
    with pytest.raises(ValueError, match="gave None for a sample"):
        batches.next()
