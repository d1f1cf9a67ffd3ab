import json

import pytest

from plait.serve.schemas import SearchResponse
from tests.serve.helpers import post_search


def test_search_with_passages_matches_python_api(client, index):
    actual = post_search(client, passages=True, limit=3).json()
    assert actual["hits"] == json.loads(json.dumps(index.search_passages("rain", limit=3).to_json()["hits"]))
    assert SearchResponse(**actual).model_dump()["hits"][0].keys() == actual["hits"][0].keys()


def test_search_without_include_text_returns_only_passages(client):
    hits = post_search(client, include_text=False).json()["hits"]
    assert {(hit["text"], bool(hit["passage"])) for hit in hits} == {("", True)}


@pytest.mark.parametrize("options", [{"sort": "year"}, {"facets": ["year"]}, {"query": None}])
def test_search_with_passages_and_document_option_is_rejected(client, options):
    response = post_search(client, passages=True, **options)
    assert response.status_code == 422
    assert next(iter(options)) in response.json()["error"]
