import pytest

from tests.imagenet.helpers import encoded, packed, scene


@pytest.fixture(scope="session")
def rec(tmp_path_factory):
    """23 small JPEGs of several shapes."""
    images = (encoded(scene(24 + i, 40 - i // 2, seed=i)) for i in range(23))
    return packed(tmp_path_factory.mktemp("imagenet") / "set.rec", images)
