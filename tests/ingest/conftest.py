import pytest

from plait.ingest import concurrency
from tests.backends.conftest import direct_index, name, proxied_index, proxy  # noqa: F401
from tests.support.helpers import CountingEncoder


@pytest.fixture
def encoder():
    return CountingEncoder()


@pytest.fixture
def small_batches(monkeypatch):
    """So that a small corpus has several batches in flight."""
    monkeypatch.setattr(concurrency, "MAX_BATCH_DOCUMENTS", 10)
