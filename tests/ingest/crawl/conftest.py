import pytest

from tests.ingest.crawl.sites import Site


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def other_site():
    """A second host, which no crawl may contact."""
    with Site() as site:
        yield site
    assert site.requests == []
