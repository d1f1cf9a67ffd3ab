import os
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

import plait
from tools.nodes import MissingToolError, Node

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A running cluster takes the place of the nodes that the suite would start.
TEST_URLS = os.environ.get("PLAIT_TEST_URL", "").split()
ENGINES = [f"cluster{number}" for number, _ in enumerate(TEST_URLS)] or [
    "elasticsearch9",
    "opensearch3",
    pytest.param("elasticsearch8", marks=pytest.mark.slow),
    pytest.param("opensearch2", marks=pytest.mark.slow),
]
for variable in ("PLAIT_URL", "PLAIT_CLOUD_ID", "PLAIT_TIMEOUT"):
    os.environ.pop(variable, None)


def skip_or_fail_in_ci(reason):
    """CI may not skip what a developer's machine may."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


# tryfirst adds the marker before pytest applies the -m option.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks each test that uses the `data` fixture as slow, so the default run needs no collection."""
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if "data" in item.fixturenames and "data" not in parameters:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def data():
    """The directory of real collections, whose terms keep them out of the repository."""
    directory = Path(os.environ.get("PLAIT_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not directory.is_dir():
        skip_or_fail_in_ci(
            f"{directory} is not a directory; set PLAIT_DATA to the collections (docs/testing.md)"
        )
    return directory


@pytest.fixture(scope="session")
def get_engine_url():
    """Gives an engine's URL, and starts its node on first use."""
    urls = {f"cluster{number}": url for number, url in enumerate(TEST_URLS)}
    with ExitStack() as nodes:

        def get_engine_url(engine):
            if engine not in urls:
                try:
                    urls[engine] = nodes.enter_context(Node(engine)).url
                except MissingToolError as error:
                    skip_or_fail_in_ci(str(error))
            return urls[engine]

        yield get_engine_url


@pytest.fixture(scope="session", params=ENGINES)
def url(request, get_engine_url):
    """Each engine in turn."""
    return get_engine_url(request.param)


@pytest.fixture(scope="session", params=["embedded", *ENGINES])
def backend_options(request, get_engine_url, tmp_path_factory):
    """Each backend in turn, as keyword arguments for `Index`."""
    options = {"dir": tmp_path_factory.mktemp("indexes")}
    return options if request.param == "embedded" else {**options, "url": get_engine_url(request.param)}


def _manage_indexes(backend_options):
    indexes = []

    def create_unique_index(**options):
        indexes.append(plait.Index(f"test-{uuid.uuid4().hex[:12]}", **backend_options | options))
        return indexes[-1]

    yield create_unique_index
    for index in indexes:
        index.drop()


@pytest.fixture
def create_index(backend_options):
    """Makes empty indexes on each backend in turn, and drops them after the test."""
    yield from _manage_indexes(backend_options)


@pytest.fixture(scope="module")
def create_module_index(backend_options):
    """As `create_index`, for an index that a module's tests only read."""
    yield from _manage_indexes(backend_options)
