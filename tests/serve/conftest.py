import pytest

from tests.serve.helpers import create_small_index, start_server
from tests.support.browser import chromium, page  # noqa: F401


@pytest.fixture(scope="package")
def index(tmp_path_factory):
    return create_small_index(tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="package")
def client(index):
    with start_server(index) as client:
        yield client
