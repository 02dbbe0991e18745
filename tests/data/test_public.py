"""Real users' datasets and the console's caches."""

import numpy as np
import pytest

from nnabla.utils.data_source_implements import CsvDataSource

READ = """
import numpy as np
from nnabla.utils.data_iterator import data_iterator_cache, data_iterator_csv_dataset

def read(paths):
    found = {}
    for path in paths:
        make = data_iterator_cache if path.endswith(".cache") else data_iterator_csv_dataset
        with make(path, 1, use_thread=False) as batches:
            samples = [batches.next() for _ in range(batches.size)]
            for name, column in zip(batches.variables, zip(*samples)):
                found[f"{paths.index(path)} {name}"] = np.concatenate(column)
    return found
"""


@pytest.mark.shared
@pytest.mark.oracle
def test_public_data_gives_nnablas_arrays(shared, oracle, tmp_path):
    patterns = ["*/data/*.csv", "*/data/*.cache", "cloud-*/*.csv"]
    paths = [str(path) for pattern in patterns for path in (shared / "public").glob(pattern)]
    paths.remove(gaps := str(shared / "public/titanic-table/data/test.csv"))  # nnabla fails too
    with pytest.raises(ValueError, match="row 154, column 6: the cell is empty"):
        CsvDataSource(gaps)
    assert len(paths) == 8
    oracle(f"{READ}\nnp.savez('read', **read({paths!r}))")
    exec(READ, scope := {})
    found, expected = scope["read"](paths), np.load(tmp_path / "read.npz")
    assert list(found) == expected.files
    for name, array in found.items():
        np.testing.assert_array_equal(array, expected[name], name, strict=True)
