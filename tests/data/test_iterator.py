import json

import numpy as np
import pytest

from nnabla.utils.data_iterator import data_iterator_csv_dataset


@pytest.fixture
def counting(tmp_path):
    def write(size):
        (tmp_path / "d.csv").write_text("y\n" + "".join(f"{i}\n" for i in range(size)))
        return tmp_path / "d.csv"

    return write


def rows(batch):
    return batch[0].ravel().astype(int).tolist()


@pytest.mark.parametrize("use_thread", [False, True])
def test_batches_wrap_and_epochs_are_announced(counting, use_thread):
    events = []
    with data_iterator_csv_dataset(
        counting(5),
        2,
        use_thread=use_thread,
        epoch_begin_callbacks=[lambda epoch: events.append(f"begin {epoch}")],
        epoch_end_callbacks=[lambda epoch: events.append(f"end {epoch}")],
    ) as batches:
        assert (batches.size, batches.variables) == (5, ("y",))
        for _ in range(4):
            events.append((rows(batches.next()), batches.epoch))
    assert events == [([0, 1], 0), ([2, 3], 0), "end 0", "begin 1", ([4, 0], 1), ([1, 2], 1)]


@pytest.mark.parametrize("size", [4, 5])
def test_stop_exhausted_ends_after_the_last_full_batch(counting, size):
    batches = data_iterator_csv_dataset(counting(size), 2, stop_exhausted=True)
    assert [rows(batch) for batch in batches] == [[0, 1], [2, 3]]
    assert list(batches) == []


@pytest.mark.parametrize("file_cache", [False, True])
@pytest.mark.parametrize("memory_cache", [False, True])
def test_every_epoch_has_every_row_in_a_new_order(counting, memory_cache, file_cache):
    caches = {"with_memory_cache": memory_cache, "with_file_cache": file_cache}
    batches = data_iterator_csv_dataset(counting(130), 130, shuffle=True, **caches)
    orders = {tuple(rows(batches.next())) for _ in range(10)}
    assert len(orders) == 10
    assert all(sorted(order) == list(range(130)) for order in orders)


def test_an_error_on_the_thread_reaches_the_caller(tmp_path):
    np.save(tmp_path / "here.npy", np.ones(2))
    (tmp_path / "d.csv").write_text("x\nhere.npy\ngone.npy\n")
    batches = data_iterator_csv_dataset(tmp_path / "d.csv", 2)
    with pytest.raises(FileNotFoundError, match=r"d\.csv, row 3, column 1: .*gone\.npy"):
        batches.next()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"batch_size": 0}, "batch_size"),
        ({"uri": "gopher://127.0.0.1/d.csv"}, "must start with http"),
    ],
)
def test_a_bad_argument_is_named(counting, arguments, message):
    with pytest.raises(ValueError, match=message):
        data_iterator_csv_dataset(**{"uri": counting(3), "batch_size": 1} | arguments)


WALK = """
import itertools, json
import numpy as np
from nnabla.utils.data_iterator import data_iterator_csv_dataset

walks = []
for shuffle, memory, file, batch in itertools.product([0, 1], [0, 1], [0, 1], [50, 230]):
    it = data_iterator_csv_dataset(
        "d.csv", batch, shuffle, np.random.RandomState(1), False, True, memory, file
    )
    steps = [(it.next()[0], it.epoch, it.position) for _ in range(1150 // batch)]
    epochs = np.concatenate([step[0] for step in steps]).reshape(5, 230).tolist()
    if shuffle and memory:
        del epochs[1]  # nnabla repeats the first
    walks.append([epochs, str(steps[0][0].dtype), [step[1:] for step in steps]])
with open("walks.json", "w") as out:
    json.dump(walks, out)
"""


@pytest.mark.oracle
def test_batches_are_nnablas(counting, oracle, tmp_path, monkeypatch):
    counting(230)
    oracle(WALK)
    expected = json.loads((tmp_path / "walks.json").read_text())
    monkeypatch.chdir(tmp_path)
    exec(WALK, {})
    assert json.loads((tmp_path / "walks.json").read_text()) == expected


@pytest.mark.parametrize("use_thread", [False, True])
@pytest.mark.parametrize("taken", [0, 1, 3, 17])
def test_a_restored_iterator_goes_on_as_the_saved_one(counting, taken, use_thread):
    first, second = (
        data_iterator_csv_dataset(counting(7), 3, True, use_thread=use_thread) for _ in range(2)
    )
    for _ in range(taken):
        first.next()
    second.set_state(json.loads(json.dumps(first.get_state())))
    for _ in range(9):
        assert (second.epoch, rows(second.next())) == (first.epoch, rows(first.next()))
