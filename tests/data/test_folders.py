import json

import numpy as np
import pytest
from PIL import Image

from nnabla.utils.create_cache import CreateCache
from nnabla.utils.data_iterator import data_iterator_cache


@pytest.fixture
def source(tmp_path):
    Image.fromarray(np.full((2, 2), 51, np.uint8)).save(tmp_path / "a.png")
    (tmp_path / "d.csv").write_text("x:image,y\n" + "".join(f"a.png,{i}\n" for i in range(230)))
    return tmp_path / "d.csv"


@pytest.mark.parametrize("normalize", [False, True])
def test_a_shuffled_cache_has_every_sample_in_the_order_that_it_lists(source, normalize):
    CreateCache(source, shuffle=True).create(folder := source.with_suffix(".cache"), normalize)
    with data_iterator_cache(folder, 230) as batches:
        x, y = batches.next()
    listed = np.loadtxt(folder / "order.csv", delimiter=",")[:, 1]
    assert y.ravel().tolist() == listed.tolist() != sorted(listed) == list(range(230))
    np.testing.assert_allclose(x, np.full((230, 1, 2, 2), 0.2), 1e-6)


def test_a_failure_leaves_no_folder_and_harms_none(source):
    source.write_text(source.read_text() + "missing.png,0\n")
    with pytest.raises(FileNotFoundError, match=r"missing\.png"):
        CreateCache(source).create(source.with_suffix(".cache"))
    assert sorted(each.name for each in source.parent.iterdir()) == ["a.png", "d.csv"]


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        ("cache_00000100_00000199.npy", 200, "00000199.npy is not a whole cache file"),
        ("cache_index.csv", 10, "a file name and a count"),
        ("cache_index.csv", 30, "not 10 rows"),
        ("cache_info.csv", 0, "is empty"),
    ],
)
def test_a_file_that_is_cut_short_is_named(source, name, size, message):
    CreateCache(source).create(folder := source.with_suffix(".cache"))
    (folder / name).write_bytes((folder / name).read_bytes()[:size])
    with pytest.raises(ValueError, match=message):
        data_iterator_cache(folder, 230, use_thread=False).next()


EPOCHS = """
import json, os, numpy as np
from nnabla.utils.create_cache import CreateCache
from nnabla.utils.data_iterator import data_iterator_cache

def epochs(folder, memory):
    batches = data_iterator_cache(folder, 230, True, np.random.RandomState(5), False, True, memory)
    found = [[array.tolist() for array in batches.next()] for _ in range(4)]
    return found[:1] + found[2:] if memory else found  # there, nnabla repeats the first order
"""


@pytest.mark.oracle
def test_folders_and_their_batches_are_nnablas(source, oracle, tmp_path):
    CreateCache(source, shuffle=True).create(ours := tmp_path / "ours", False)
    create = "os.mkdir('theirs'); CreateCache('d.csv', shuffle=True).create('theirs', False)\n"
    printed = oracle(EPOCHS + create + "print(json.dumps([epochs('ours', m) for m in (0, 1)]))")
    for file in (tmp_path / "theirs").iterdir():
        assert (ours / file.name).read_bytes() == file.read_bytes(), file.name
    exec(EPOCHS, scope := {})
    assert [scope["epochs"](ours, m) for m in (0, 1)] == json.loads(printed.splitlines()[-1])
