import pytest
from support import Bench, Builder


@pytest.fixture(scope="session")
def builder(tmp_path_factory):
    return Builder(tmp_path_factory.mktemp("built"))


@pytest.fixture
def bench(tmp_path, builder):
    return Bench(tmp_path, builder)
