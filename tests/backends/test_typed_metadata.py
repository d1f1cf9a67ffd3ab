"""Metadata in the user's own queries, on both engines."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import plait
from plait.backends.cluster.metadata_fields import MAX_FIELD_COUNT, count_fields
from plait.backends.cluster.metadata_mapper import read_metadata_fields
from plait.kibana.dashboards import build_saved_objects
from tests.support.format1 import ingest_as_format1
from tests.support.helpers import read_stored_documents, send_request

CATALOG = """\
id,text,topic,views,price,published,added,active,zip,serial
a,rain,garden,999925,"1,250.00",2024-03-16,15/03/2024,true,01234,9007199254740993
b,rain,kitchen,12247753,"1,100",2023-01-02 10:00:00,03/04/2024,FALSE,12345,9007199254740992
c,rain,garden,n/a,99.5,2024/12/01,2024-01-01,True,23456,7
"""
KEYS = [
    "a",
    "b",
    "a.b",
    "a.b.c",
    "b.keyword",
    "",
    " ",
    ".",
    "a.",
    "a..b",
    "_id",
    "type",
    "*",
    "é\n",
    "k" * 300,
]
SCALARS = [
    *(0, -1, 2**63 - 1, 1.0, 2.5, 1e300, True, False, "", "TRUE", "text", "12", "1.5", "007", "10D", "NaN"),
    *(
        str(2**70),
        "1,250.00",
        "1e999999999",
        "2024-03-16",
        "0001-01-01T00:00+23:00",
        "31/02/2024",
        "x" * 40_000,
    ),
]


def search_ids(index, url, **body):
    response = send_request(url, "POST", f"/{index.name}/_search", {"sort": ["id"], **body})
    assert "error" not in response, response
    return "".join(hit["_id"] for hit in response["hits"]["hits"])


def query_ids(index, url, query):
    return search_ids(index, url, query={"query_string": {"query": query}})


def ingest_metadata(index, metadata_by_id, **options):
    documents = [plait.Document(id, "rain", metadata=metadata) for id, metadata in metadata_by_id.items()]
    report = index.ingest(documents, lexical_only=True, **options)
    assert not report.rejections


def serialize_metadata(metadata_by_id):
    """Unlike equality, this distinguishes 1, 1.0 and True."""
    return {id: json.dumps(metadata, sort_keys=True) for id, metadata in metadata_by_id.items()}


def assert_stored_exactly(index, expected):
    stored = {id: document.metadata for id, document in read_stored_documents(index).items()}
    assert serialize_metadata(stored) == serialize_metadata(expected)


def generate_value(rng, depth):
    match rng.randrange(4 if depth else 1):
        case 0 | 1:
            return rng.choice(SCALARS)
        case 2:
            return [generate_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    return {key: generate_value(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(3))}


def test_csv_columns_are_queried_sorted_and_aggregated_by_type(direct_index, url, tmp_path):
    index, file = direct_index, tmp_path / "catalog.csv"
    file.write_text(CATALOG)
    index.ingest(file, lexical_only=True)
    expected_ids = {
        "metadata.topic:garden": "ac",
        "metadata.views:>1000000": "b",
        "metadata.price:[1000 TO 1200]": "b",
        "metadata.published:>=2024-01-01": "ac",
        "metadata.added:2024-04-03": "b",
        "metadata.active:true": "ac",
        "metadata.zip:01234": "a",
        "metadata.serial:9007199254740993": "a",
    }
    assert {query: query_ids(index, url, query) for query in expected_ids} == expected_ids
    assert search_ids(index, url, sort=[{"metadata.views": "desc"}]) == "bac"
    aggregations = {
        "price": {"sum": {"field": "metadata.price"}},
        "topic": {"terms": {"field": "metadata.topic"}},
    }
    results = send_request(url, "POST", f"/{index.name}/_search", {"aggs": aggregations})["aggregations"]
    assert results["price"]["value"] == 2449.5
    assert results["topic"]["buckets"][0] == {"key": "garden", "doc_count": 2}

    [hit] = index.search("rain", "bm25", filter={"topic": "kitchen"})
    assert (hit.metadata["price"], hit.metadata["active"]) == ("1,100", "FALSE")
    copy = plait.Index("copy", dir=tmp_path)
    copy.ingest(copy.cluster_source(index.name, url), lexical_only=True)
    assert copy.get("b") == index.get("b")

    data_view = build_saved_objects(index.name, read_metadata_fields(index.backend.client, index.name))[0]
    types = {field["name"]: field["type"] for field in json.loads(data_view["attributes"]["fields"])}
    names = ("topic", "views", "added", "active")
    assert [types[f"metadata.{name}"] for name in names] == ["string", "number", "date", "boolean"]


def test_later_values_of_another_type_match_nothing_wrongly(direct_index, url):
    expected = {"a": {"size": 10}, "b": {"size": 11}}
    ingest_metadata(direct_index, expected)
    later_values = {"c": 10.5, "d": "XL", "e": "10D", "f": {"eu": 10}, "g": [{"eu": 1}, 12], "h": True}
    for id, value in later_values.items():
        ingest_metadata(direct_index, {id: expected.setdefault(id, {"size": value})})
    assert_stored_exactly(direct_index, expected)
    assert search_ids(direct_index, url, sort=["metadata.size"], size=4) == "acbg"
    assert query_ids(direct_index, url, "metadata.size:10") == "a"
    assert query_ids(direct_index, url, "metadata.size.keyword:XL") == "d"


def test_random_metadata_from_concurrent_writers_is_stored_exactly(direct_index, caplog):
    rng = random.Random(0)
    typed_values = {"double": 1, "long": 2**60, "date": "2024-01-01", "boolean": True, "object": {"a": 1}}
    expected = {"first": typed_values}
    ingest_metadata(direct_index, expected)
    deep_value = 1
    for _ in range(60):
        deep_value = {"a": deep_value}
    batches = [
        {
            f"{batch}-{number}": {
                key: generate_value(rng, 3) for key in rng.sample([*KEYS, *typed_values], 4)
            }
            for number in range(40)
        }
        for batch in range(6)
    ]
    batches.append({f"scalar-{n}": dict.fromkeys(typed_values, value) for n, value in enumerate(SCALARS)})
    batches.append({"deep": deep_value})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda batch: ingest_metadata(direct_index, batch), batches))
    expected |= {id: metadata for batch in batches for id, metadata in batch.items()}
    assert_stored_exactly(direct_index, expected)
    direct_index.ingest(rebuild=True)
    assert_stored_exactly(direct_index, expected)
    assert "HTTP 400" not in caplog.text
    assert "did not change" not in caplog.text


def test_thousands_of_keys_lose_nothing_and_frequent_keys_are_mapped(direct_index, url, caplog):
    expected = {
        str(number): {**{f"key{number}_{key}": key for key in range(10)}, "views": number}
        for number in range(300)
    }
    ingest_metadata(direct_index, expected)
    assert_stored_exactly(direct_index, expected)
    assert (
        count_fields(read_metadata_fields(direct_index.backend.client, direct_index.name)) == MAX_FIELD_COUNT
    )
    assert query_ids(direct_index, url, "metadata.views:299") == "299"
    assert caplog.text.count(f"limit of {MAX_FIELD_COUNT} fields") == 1


def test_lower_field_limit_of_the_index_loses_nothing(direct_index, url):
    ingest_metadata(direct_index, {"a": {}})
    send_request(url, "PUT", f"/{direct_index.name}/_settings", {"index.mapping.total_fields.limit": 50})
    expected = {"a": {f"key{number}": number for number in range(100)}}
    ingest_metadata(direct_index, expected)
    assert_stored_exactly(direct_index, expected)


def test_value_changed_through_the_engine_replaces_its_original(direct_index, url):
    ingest_metadata(direct_index, {"a": {"price": "1,250.00", "cost": "2,000.50"}})
    source = send_request(url, "GET", f"/{direct_index.name}/_doc/a")["_source"]
    source["metadata"]["price"] = 5
    send_request(url, "PUT", f"/{direct_index.name}/_doc/a?refresh=true", source)
    assert direct_index.ingest([{"id": "b", "text": "fog"}]).repaired == 1
    assert direct_index.get("a").metadata == {"price": 5, "cost": "2,000.50"}


def test_format1_keeps_its_source_until_rebuilt(direct_index, url):
    metadata = {"price": "1,250.00", "views": 3}
    ingest_as_format1(direct_index, [{"id": "a", "text": "rain"}], lexical_only=True)
    direct_index.update_metadata({"a": metadata})
    source = send_request(url, "GET", f"/{direct_index.name}/_doc/a")["_source"]
    assert (source["metadata"], "original_metadata" in source) == (metadata, False)
    direct_index.ingest(rebuild=True)
    assert query_ids(direct_index, url, "metadata.price:>1000") == "a"
