import random

import numpy as np
import pytest

from nevel.data import plain


def read(rows, delimiter=",", ending="\n"):
    text = "".join(delimiter.join(row) + ending for row in [["title"], *rows])
    return plain.read_matrix(text.encode(), 1, delimiter, len(rows[0]))


@pytest.mark.parametrize("seed", range(40))
def test_every_number_is_the_float_that_python_reads(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(plain, "_BLOCK_BYTES", rng.choice([1, 50, 10**6]))
    longest, rare = rng.choice([3, 7, 12]), rng.choice(["-0.0", "-.0", "1e-7", " 5 ", "inf"])

    def number():
        whole, part = ("".join(rng.choices("0123456789", k=rng.randint(1, longest))) for _ in "12")
        forms = [whole, f"{whole}.{part}", f"{whole}.", f".{part}"]
        return rare if rng.random() < 0.02 else rng.choice(["", "-"]) + rng.choice(forms)

    width = rng.choice([1, 4])
    rows = [[number() for _ in range(width)] for _ in range(50)]
    found = read(rows, rng.choice(",;\t"), rng.choice(["\n", "\r\n", "\r"]))
    assert found.tobytes() == np.array([list(map(float, row)) for row in rows]).tobytes()


@pytest.mark.parametrize("cell", ["1.2.3", ".-5", "1-2", "-", ".", "", " ", "1,2", "#1", "a.png"])
@pytest.mark.parametrize("block", [1, 10**6])
def test_anything_else_is_declined(cell, block, monkeypatch):
    monkeypatch.setattr(plain, "_BLOCK_BYTES", block)
    assert read([["1.5"], [cell], ["2"]]) is None
    assert read([["1.5", "2"], ["3", cell]]) is None
