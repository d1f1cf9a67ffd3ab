import pytest

import plait
from tests.backends.conftest import name  # noqa: F401
from tests.eval.fruit_collection import DOCUMENTS


@pytest.fixture
def index(name, url, tmp_path):  # noqa: F811
    """The fruit collection, on each engine."""
    index = plait.Index(name, url, dir=tmp_path)
    index.ingest(DOCUMENTS, lexical_only=True, source_name="fruit")
    return index
