import numpy as np
import pytest
from PIL import Image

from nnabla.config import nnabla_config


@pytest.fixture
def configure():
    """Changes settings of [DATA_ITERATOR] for one test."""
    before = dict(nnabla_config["DATA_ITERATOR"])
    yield lambda **settings: nnabla_config.read_dict({"DATA_ITERATOR": settings})
    nnabla_config["DATA_ITERATOR"] = before


@pytest.fixture
def counting(tmp_path):
    """Writes a dataset whose only variable is the number of the row."""

    def write(size):
        (tmp_path / "d.csv").write_text("y\n" + "".join(f"{i}\n" for i in range(size)))
        return tmp_path / "d.csv"

    return write


@pytest.fixture
def source(tmp_path):
    """A dataset of 230 rows: a gray image of 51s, and the number of the row."""
    Image.fromarray(np.full((2, 2), 51, np.uint8)).save(tmp_path / "a.png")
    (tmp_path / "d.csv").write_text("x:image,y\n" + "".join(f"a.png,{i}\n" for i in range(230)))
    return tmp_path / "d.csv"
