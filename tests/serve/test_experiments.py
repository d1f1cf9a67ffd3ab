from contextlib import closing

from tests.experiments.helpers import create_log
from tests.serve.helpers import get_hit_ids, post_search, start_server


def test_interleaved_search_paginated_is_consistent_and_counts_clicks_once(index):
    with closing(create_log()) as log, start_server(index, experiment_log=log) as client:
        response = post_search(client, user="ada", limit=9)
        hit_ids = get_hit_ids(response)
        pages = [post_search(client, user="ada", limit=3, offset=offset) for offset in (0, 3, 6)]
        assert [id for page in pages for id in get_hit_ids(page)] == hit_ids
        assert {index.search("rain", pipeline)[0].id for pipeline in log.get_pipelines()} <= set(hit_ids[:2])
        assert [hit["score"] for hit in response.json()["hits"]] == [1 / rank for rank in range(1, 10)]
        for id, status in ((hit_ids[0], 200), (hit_ids[0], 200), ("not shown", 404)):
            click = {"impression": response.json()["impression"], "id": id}
            assert client.post("/click", json=click).status_code == status
        for excluded_options in ({}, {"user": "ada", "pipeline": "bm25"}):
            assert "impression" not in post_search(client, **excluded_options).json()
        assert [(user.impressions, user.clicks) for user in log.list_user_summaries()] == [(4, 1)]


def test_interleaved_search_log_write_fails_returns_hits_without_impression(index):
    with closing(create_log()) as log, start_server(index, experiment_log=log) as client:
        expected_ids = get_hit_ids(post_search(client, user="ada"))
        log.close()  # Discards the in-memory tables.
        response = post_search(client, user="ada")
    assert get_hit_ids(response) == expected_ids
    assert "impression" not in response.json()


def test_ab_search_across_queries_and_restarts_keeps_user_variant(index, tmp_path):
    assignments = set()
    for query in ("rain", "clouds"):
        log = create_log("ab", salt=query, path=tmp_path / "log")
        with closing(log), start_server(index, experiment_log=log) as client:
            for user in range(10):
                response = post_search(client, query, user=f"person-{user}")
                pipeline = response.json()["pipeline"]
                assert get_hit_ids(response) == [hit.id for hit in index.search(query, pipeline)]
                assignments.add((user, pipeline))
    assert (len(assignments), len({pipeline for _, pipeline in assignments})) == (10, 2)
    assert b"person-" not in (tmp_path / "log").read_bytes()


def test_search_and_click_without_experiment_log_nothing(client):
    assert "impression" not in post_search(client, user="ada").json()
    assert client.post("/click", json={"impression": "x", "id": "d1"}).status_code == 404
