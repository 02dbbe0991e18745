import pytest

from nevel.parameters import parameter_scope


@pytest.fixture(autouse=True)
def empty_scope():
    with parameter_scope("", {}):
        yield
