import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

import plait
from plait.types import Query
from tests.support.browser import chromium, page  # noqa: F401
from tests.support.demo_corpus import read_demo_documents
from tests.support.generated_runs import generate_runs

CLAIMS_PATH = Path(__file__).parents[1] / "data" / "claims.tsv"


class Collection(NamedTuple):
    documents: list
    queries: list
    qrels: dict


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    return generate_runs(tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="session")
def claims():
    """Thirty claims over sixty of the demo's titles, which are short enough to rerank quickly."""
    rows = [line.split("\t") for line in CLAIMS_PATH.read_text("utf-8").splitlines()]
    qrels = {query_id: {document_id: 1} for query_id, document_id, _ in rows}
    queries = [Query(id=query_id, text=text) for query_id, _, text in rows]
    titles = {document["id"]: document["title"] for document in read_demo_documents()}
    relevant_ids = [document_id for _, document_id, _ in rows]
    document_ids = list(dict.fromkeys([*relevant_ids, *titles]))[:60]
    documents = [{"id": document_id, "text": titles[document_id]} for document_id in document_ids]
    return Collection(documents, queries, qrels)


@pytest.fixture(scope="session")
def claims_dir(claims, tmp_path_factory):
    directory = tmp_path_factory.mktemp("claims")
    plait.Index(dir=directory).ingest(claims.documents)
    return directory


@pytest.fixture
def index(claims_dir):
    index = plait.Index(dir=claims_dir)
    yield index
    index.save_default(None)


@pytest.fixture
def command(tmp_path):
    """Returns a function that runs `plait` in an empty directory."""

    def run_command(*arguments):
        command_line = [sys.executable, "-m", "plait", *map(str, arguments)]
        return subprocess.run(command_line, cwd=tmp_path, capture_output=True, text=True)

    return run_command
