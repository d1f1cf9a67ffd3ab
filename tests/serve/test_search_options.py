from contextlib import closing

import pytest

from tests.experiments.helpers import create_log
from tests.serve.helpers import get_hit_ids, post_search, start_server


@pytest.mark.parametrize(
    "body",
    [
        {"query": "rain", "pipeline": "bm25", "facets": ["year"], "facet_limit": 2, "min_score": 0},
        {"query": "rain", "sort": "year:desc", "collapse": "text", "offset": 1},
        {"filter": {"year": {"gte": 2005}}, "sort": "year"},
        {"query": '"clouds rain"'},
    ],
)
def test_search_with_options_equals_python_api(client, index, body):
    response, hits = client.post("/search", json=body), index.search(**body)
    assert get_hit_ids(response) == [hit.id for hit in hits]
    assert hits.total or hits.notes
    for key in ("total", "facets", "notes"):
        assert response.json()[key] == getattr(hits, key)


@pytest.mark.parametrize(
    "body",
    [
        {"facets": ["year"] * 21},
        {"facets": "year"},
        {"facet_limit": 1001},
        {"sort": "year:down"},
        {"collapse": "x" * 1001},
        {"min_score": "1"},
    ],
    ids=lambda body: next(iter(body)),
)
def test_search_invalid_option_returns_422_that_names_it(client, body):
    response = post_search(client, **body)
    assert response.status_code == 422
    assert next(iter(body)) in response.json()["error"]


def test_experiment_logs_no_search_with_options(index):
    with closing(create_log()) as log, start_server(index, experiment_log=log) as client:
        for option, value in (("facets", ["year"]), ("collapse", "text"), ("min_score", 0)):
            response = post_search(client, user="ada", **{option: value})
            assert response.status_code == 422
            assert response.json()["error"].startswith(f"{option} cannot be used")
        for options in ({"sort": "year"}, {"query": None, "filter": {}}):
            response = post_search(client, user="ada", **options)
            assert get_hit_ids(response)
            assert "impression" not in response.json()
        assert log.list_user_summaries() == []
        assert "remove the quotes" in post_search(client, '"clouds rain"', user="ada").json()["notes"][0]
