"""Kibana does not run in tests, so these translate each panel to a search request for a real node."""

import json
from itertools import product

from plait.eval.publish import publish
from plait.kibana.dashboards import build_saved_objects
from plait.kibana.publish import create_result_indexes
from tests.eval.fruit_collection import RUN, evaluate_systems


def get_search_source(saved_object):
    return json.loads(saved_object["attributes"]["kibanaSavedObjectMeta"]["searchSourceJSON"])


def resolve_reference(saved_objects, saved_object, reference_name):
    [reference] = [
        candidate for candidate in saved_object["references"] if candidate["name"] == reference_name
    ]
    [target] = [
        candidate
        for candidate in saved_objects
        if (candidate["type"], candidate["id"]) == (reference["type"], reference["id"])
    ]
    return target


def list_panels(saved_objects):
    return [
        resolve_reference(saved_objects, dashboard, panel["panelRefName"])
        for dashboard in saved_objects
        if dashboard["type"] == "dashboard"
        for panel in json.loads(dashboard["attributes"]["panelsJSON"])
    ]


def build_aggregations(metric, buckets):
    if not buckets:
        return {"next": {"avg": {"field": metric["params"]["field"]}}} if metric["type"] == "avg" else {}
    (bucket, *inner), params = buckets, buckets[0]["params"]
    body = {name: params[name] for name in ("field", "size", "interval") if name in params}
    if bucket["type"] == "terms":
        body["order"] = {{"_key": "_key", metric["id"]: "_count"}[params["orderBy"]]: params["order"]}
    else:
        body["min_doc_count"] = 1
    return {"next": {bucket["type"]: body, "aggs": build_aggregations(metric, inner)}}


def flatten_buckets(aggregation):
    inner = aggregation.get("next", {"value": aggregation.get("doc_count")})
    if "buckets" not in inner:
        return [(inner["value"],)]
    return [(bucket["key"], *rest) for bucket in inner["buckets"] for rest in flatten_buckets(bucket)]


def query_panels(index):
    """Return the rows of each panel, by title."""
    saved_objects, rows = build_saved_objects(index.name), {}
    for panel in list_panels(saved_objects):
        source, attributes = get_search_source(panel), panel["attributes"]
        view = resolve_reference(saved_objects, panel, source["indexRefName"])["attributes"]
        body = {"query": {"query_string": {"query": source["query"]["query"] or "*"}}, "size": 50}
        if panel["type"] == "search":
            body["sort"] = [{field: order} for field, order in attributes["sort"]]
        else:
            metric, *buckets = json.loads(attributes["visState"])["aggs"]
            body["aggs"] = build_aggregations(metric, buckets)
        response = index.backend.client.request_with_retry("POST", f"/{view['title']}/_search", body)
        rows[attributes["title"].split(" (")[0]] = (
            [tuple(map(hit["_source"].get, attributes["columns"])) for hit in response["hits"]["hits"]]
            if panel["type"] == "search"
            else flatten_buckets(response["aggregations"])
        )
    return rows


def test_build_saved_objects_references_and_fields_exist():
    saved_objects = build_saved_objects("docs")
    assert len({saved_object["id"] for saved_object in saved_objects}) == len(saved_objects) == 17
    assert list_panels(saved_objects) == [
        saved_object for saved_object in saved_objects if saved_object["type"] in ("search", "visualization")
    ]
    for panel in list_panels(saved_objects):
        view, attributes = (
            resolve_reference(saved_objects, panel, get_search_source(panel)["indexRefName"]),
            panel["attributes"],
        )
        fields = {field["name"]: field["aggregatable"] for field in json.loads(view["attributes"]["fields"])}
        aggs = json.loads(attributes.get("visState", "{}")).get("aggs", [])
        aggregated_fields = [agg["params"]["field"] for agg in aggs if agg["type"] != "count"]
        assert all(fields[name] for name in [*aggregated_fields, *dict(attributes.get("sort", []))])
        assert set(attributes.get("columns", [])) <= fields.keys()


def test_build_saved_objects_two_indexes_share_no_id():
    assert {saved_object["id"] for saved_object in build_saved_objects("a")}.isdisjoint(
        saved_object["id"] for saved_object in build_saved_objects("b")
    )


def test_build_saved_objects_panels_fill_grid_without_overlap():
    for dashboard in (
        saved_object for saved_object in build_saved_objects("docs") if saved_object["type"] == "dashboard"
    ):
        grids = [panel["gridData"] for panel in json.loads(dashboard["attributes"]["panelsJSON"])]
        cells = [
            cell
            for grid in grids
            for cell in product(
                range(grid["x"], grid["x"] + grid["w"]), range(grid["y"], grid["y"] + grid["h"])
            )
        ]
        assert sorted(cells) == list(product(range(48), range(len(cells) // 48)))


def test_build_saved_objects_data_views_match_index_fields(index):
    create_result_indexes(index)
    for view in (
        saved_object["attributes"]
        for saved_object in build_saved_objects(index.name)
        if saved_object["type"] == "index-pattern"
    ):
        field_capabilities = index.backend.client.request_with_retry(
            "GET", f"/{view['title']}/_field_caps?fields=*"
        )["fields"]
        for field in json.loads(view["fields"]):
            assert (
                field_capabilities[field["name"]][field["esTypes"][0]]["aggregatable"]
                == field["aggregatable"]
            )


def test_build_saved_objects_panel_queries_return_published_values(index):
    create_result_indexes(index)
    assert [title for title, rows in query_panels(index).items() if rows] == [
        "Documents by source",
        "Documents",
    ]
    publish(evaluate_systems(index, {"earlier": RUN}), index)
    report = evaluate_systems(index)
    latest = publish(report, index).evaluation
    rows = query_panels(index)
    assert len(rows) == 10
    assert rows["Documents by source"] == [("fruit", 3)]
    assert ("lime", "Lime", "green lime", "fruit") in rows["Documents"]
    assert rows["Quality"] == [
        (latest, "R@10", "bm25", 0.5),
        (latest, "R@10", "saved", 0.25),
        (latest, "RR@10", "bm25", 1),
        (latest, "RR@10", "saved", 0.25),
    ]
    assert rows["Latency"][0] == (latest, "bm25", report.systems["bm25"].latency["median_ms"])
    assert [row[1:4] for row in rows["Scorecard"][::2]] == [
        ("bm25", "R@10", 0.5),
        ("bm25", "RR@10", 1),
        ("earlier", "R@10", 0.25),
    ]
    assert rows["Values by query"] == [
        (latest, 0, "saved", 1),
        (latest, 0.5, "saved", 1),
        (latest, 1, "bm25", 2),
    ]
    assert (latest, "not in the index", "bm25", 1) in rows["Where documents were lost"]
    assert rows["Largest losses to the baseline"] == [
        (latest, "saved", "q2", "green", "RR@10", 0, -1),
        (latest, "saved", "q1", "apple", "RR@10", 0.5, -0.5),
    ]
    assert {row[3] for row in rows["Missed documents"]} == {"cherry", "pear"}
    assert [row[3:6] for row in rows["Top ten hits"][:3]] == [
        ("bm25", 1, "apple"),
        ("saved", 1, "lime"),
        ("saved", 2, "apple"),
    ]
