"""Indexes written in format 1 remain readable and writable.

The files in format1/ contain `DOCUMENTS` as the first release stored them. Never regenerate them: a failure
here means that users' indexes would fail too. A new format gets its own directory.
"""

import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

import plait
from plait.backends.settings import Settings
from plait.types import Document
from tests.compatibility import RELEASE_DIRECTORY
from tests.support.format1 import get_format_version
from tests.support.helpers import get_counts, get_ids, read_stored_documents, send_request

FIXTURE_DIRECTORY = Path(__file__).parent / "format1"
DOCUMENTS = [
    Document(
        "007", "Rain falls today. Snow falls on hills.", "Weather", {"year": 2020, "tags": ["wet", "雨"]}
    ),
    Document("loaf", "Bread rises.", metadata={"baked": {"on": "2021-05-01", "fresh": True}}),
    Document("given", "A vector came with this.", vector=[0, 0, 2]),
]


class TinyEncoder:
    identity = "tiny-1"

    def encode_documents(self, texts):
        return [[text.lower().count(word) + 0.1 for word in ("snow", "bread", "zebra")] for text in texts]

    encode_queries = encode_documents


def assert_index_answers(index):
    assert [index.get(document.id) for document in DOCUMENTS] == DOCUMENTS
    assert read_stored_documents(index)["007"].spans == [(0, 18), (18, 38)]
    assert index.status()["default"] == "rrf(bm25, dense)"
    for query, id in (("falling", "007"), ("weather", "007"), ("sourdough", "loaf")):
        assert get_ids(index.search(query, "bm25")) == [id]
    for query, id in (("snow", "007"), ("bread", "loaf"), ("zebra", "given")):
        top_hit = index.search(query, "dense")[0]
        assert (top_hit.id, top_hit.score) == (id, pytest.approx(1, abs=0.01))
    filters = [
        {"year": {"gte": 2020}},
        {"tags": "雨"},
        {"baked.fresh": True},
        {"baked.on": {"lt": "2022-01-01"}},
    ]
    filtered_ids = [get_ids(index.search("snow", filter=filter)) for filter in filters]
    assert filtered_ids == [["007"], ["007"], ["loaf"], ["loaf"]]


def assert_index_accepts_writes(index):
    report = index.ingest([*DOCUMENTS, Document("new", "Zebras.")], source_name="first")
    assert get_counts(report) == (1, 3, 0)
    assert index.ingest(DOCUMENTS[1:], source_name="first", prune=True).pruned == 2


def assert_index_is_usable(open_index):
    index = open_index(model=TinyEncoder())
    assert_index_answers(index)
    assert_index_accepts_writes(index)
    assert get_format_version(index) == 1
    report = index.ingest(rebuild=True)
    assert (report.carried, report.embedded, get_ids(index.search("sourdough", "bm25"))) == (2, 0, ["loaf"])


def assert_rebuild_upgrades(open_index, sources):
    # Without the encoder, any attempt to load it or to embed raises.
    index = open_index()
    expected = read_stored_documents(index)
    report = index.ingest(*sources, rebuild=True, source_name="first")
    assert (report.live, report.embedded, get_format_version(index)) == (True, 0, 2)
    for id, document in read_stored_documents(index).items():
        original = expected.pop(id)
        assert replace(document, version=document.version._replace(ingested_at=0)) == replace(
            original, version=original.version._replace(ingested_at=0)
        )
    assert not expected
    index = open_index(model=TinyEncoder())
    assert_index_answers(index)
    assert_index_accepts_writes(index)


@pytest.fixture
def open_embedded_index(tmp_path):
    shutil.copytree(FIXTURE_DIRECTORY / "embedded", tmp_path / "docs")
    return partial(plait.Index, "docs", dir=tmp_path)


@pytest.fixture
def open_cluster_index(direct_index, name, url, tmp_path):
    engine = direct_index.backend.dialect
    saved = json.loads(
        (FIXTURE_DIRECTORY / f"{engine.name.lower()}.json").read_text("utf-8").replace("NAME", name)
    )
    if engine.version < (3,):
        del saved["definition"]["settings"]["index"]["knn.derived_source.enabled"]
    assert send_request(url, "PUT", f"/{name}-plait-1", saved["definition"])["acknowledged"]
    for source in saved["documents"]:
        assert (
            send_request(url, "PUT", f"/{name}/_doc/{source['id']}?refresh=true", source)["result"]
            == "created"
        )
    return partial(plait.Index, name, url, dir=tmp_path)


def test_embedded_index_format_1_is_usable(open_embedded_index):
    assert_index_is_usable(open_embedded_index)


def test_cluster_index_format_1_is_usable(open_cluster_index):
    assert_index_is_usable(open_cluster_index)


@pytest.mark.parametrize("sources", [[], [DOCUMENTS]], ids=["stored", "source"])
def test_embedded_index_format_1_rebuild_upgrades_without_model(open_embedded_index, sources):
    assert_rebuild_upgrades(open_embedded_index, sources)


@pytest.mark.parametrize("sources", [[], [DOCUMENTS]], ids=["stored", "source"])
def test_cluster_index_format_1_rebuild_upgrades_without_model(open_cluster_index, sources):
    assert_rebuild_upgrades(open_cluster_index, sources)


@pytest.mark.parametrize(
    "directory",
    [FIXTURE_DIRECTORY / "embedded", RELEASE_DIRECTORY / "indexes" / "docs"],
    ids=["tiny", "docs"],
)
def test_compute_digest_format_1_equals_released_generation_name(directory):
    [settings_path] = directory.glob("*/settings.json")
    digest = Settings.from_json(json.loads(settings_path.read_bytes())).compute_digest()
    assert settings_path.parent.name.startswith(f"plait-generation-{digest}-")
