import numpy as np
import pytest

from benchmarks import latency


def test_the_rank_correlation_is_spearman_s():
    a, b = np.random.default_rng(0).random((2, 9))
    gaps = [(a < x).sum() - (b < y).sum() for x, y in zip(a, b, strict=True)]
    assert latency.rank_correlation(a, b) == pytest.approx(1 - 6 * np.square(gaps).sum() / 720)
