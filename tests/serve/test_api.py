import json
import subprocess
import sys

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import plait
from plait.search.pipelines import STAGES
from plait.serve.schemas import SearchResponse
from tests.serve.helpers import DOCUMENTS, get_hit_ids, is_ready, post_search
from tools.nodes.system import wait_until


@pytest.mark.parametrize(
    "options",
    [{}, {"pipeline": "bm25", "limit": 3, "offset": 2}, {"filter": {"year": {"gte": 2010}}, "limit": 100}],
)
def test_search_valid_request_matches_python_api(client, index, options):
    actual, expected = post_search(client, **options).json(), index.search("rain", **options).to_json()
    assert set(SearchResponse(**actual).model_dump(exclude_unset=True)["hits"][0]) == set(actual["hits"][0])
    assert actual.pop("milliseconds").keys() == expected.pop("milliseconds").keys()
    assert actual == json.loads(json.dumps({"query": "rain", **expected}))


@pytest.mark.parametrize(
    ("body", "expected_text"),
    [
        ({"query": " "}, "query"),
        ({"query": "a" * 10_001}, "query: "),
        ({"limit": 101}, "limit: "),
        ({"limit": True}, "limit: "),
        ({"offset": 901}, "offset: "),
        ({"filters": {}}, "filters: "),
        ({"filter": {"yaer": 1}}, "year"),
        ({"pipeline": ""}, "pipeline"),
        ({"pipeline": "bm26"}, "bm26"),
        ({"pipeline": "bm25(cls=1)"}, "option"),
        ({"pipeline": f"bm25(depth={'9' * 400}+1j)"}, "option"),
        ({"pipeline": "dense(depth=1001)"}, "1001"),
        ({"pipeline": "rerank(rerank(dense), depth=201)"}, "301"),
        ({"pipeline": "rrf(" * 16 + "bm25" + ")" * 16}, "17"),
    ],
)
def test_search_invalid_request_returns_422_naming_the_cause(client, body, expected_text):
    response = post_search(client, **body)
    assert response.status_code == 422
    assert expected_text in response.json()["error"].replace(",", "")


def test_search_at_limits_succeeds(client):
    assert len(
        get_hit_ids(post_search(client, pipeline="rerank(rerank(dense), depth=200)", limit=100))
    ) == len(DOCUMENTS)
    nested_filter = {"year": {"in": [2003]}}
    for _ in range(7):
        nested_filter = {"and": [nested_filter]}
    assert get_hit_ids(post_search(client, filter=nested_filter)) == ["d3"]


def test_api_schemathesis_requests_conform_to_schema_without_server_errors(client):
    schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
    operations = [operation for path in schema.values() for operation in path.values()]
    checks = schemathesis.checks
    selected_checks = [
        checks.not_a_server_error,
        checks.status_code_conformance,
        checks.response_schema_conformance,
    ]
    cases = [operation.as_strategy() for operation in operations] + [
        operation.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE)
        for operation in operations
        if operation.method.upper() == "POST"
    ]

    @given(st.one_of(cases))
    @settings(max_examples=200, suppress_health_check=list(HealthCheck))
    def validate_case(case):
        case.call_and_validate(base_url=str(client.base_url), checks=selected_checks)

    validate_case()


# Random text is almost never a valid pipeline or filter, so schemathesis does not reach that code.
VALUES = st.sampled_from(
    [None, True, 0, -1, 2, 0.5, 1e308, 2**64, "", "\0", "9999-12-31", "0001-01-01T00:00:00+14:00", [], [1, 0]]
)
OPTIONS = st.sampled_from(["depth", "k", "alpha", "weights", "text", "title", "terms", "model", "inputs"])
PIPELINES = st.recursive(
    st.sampled_from(["bm25", "dense", "ql", "default"]),
    lambda children: st.builds(
        lambda name, inputs, options: (
            f"{name}({', '.join(inputs + [f'{key}={value!r}' for key, value in options.items()])})"
        ),
        st.sampled_from(list(STAGES)),
        st.lists(children, max_size=2),
        st.dictionaries(OPTIONS, VALUES, max_size=1),
    ),
    max_leaves=3,
)
FILTER_KEYS = st.sampled_from(["year", "", "\0", "and", "or", "not", "eq", "in", "gte", "lt", "exists"])
FILTERS = st.dictionaries(
    FILTER_KEYS,
    st.recursive(
        VALUES, lambda children: st.lists(children) | st.dictionaries(FILTER_KEYS, children), max_leaves=3
    ),
    max_size=2,
)


@given(st.fixed_dictionaries({"pipeline": PIPELINES}) | st.fixed_dictionaries({"filter": FILTERS}))
@settings(max_examples=300)
def test_search_generated_pipeline_or_filter_never_returns_server_error(client, body):
    assert post_search(client, **body).status_code in (200, 403, 422)


def test_serve_command_killed_keeps_experiment_events(tmp_path):
    plait.Index(dir=tmp_path).ingest(DOCUMENTS, lexical_only=True)
    command, log_path = [sys.executable, "-m", "plait"], tmp_path / "experiment.db"
    options = [
        "--dir",
        tmp_path,
        "--port",
        "0",
        "--json",
        "--experiment",
        log_path,
        "--a",
        "default",
        "--b",
        "bm25(title=1)",
    ]
    with subprocess.Popen([*command, "serve", *options], stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(b"".join(server.stdout.readline() for _ in range(4)))["url"]
            assert url.startswith("http://127.0.0.1:")
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                assert wait_until(lambda: is_ready(client), 60)
                actual = post_search(client, user="ada").json()
                click = {"impression": actual["impression"], "id": actual["hits"][0]["id"]}
                assert client.post("/click", json=click).status_code == 200
        finally:
            server.kill()
    report = json.loads(subprocess.check_output([*command, "experiment", log_path, "--json"]))
    expected = {
        "a": "exact_first(bm25)",
        "b": "bm25(title=1)",
        "users": 1,
        "impressions": 1,
        "clicks": 1,
        "p": None,
        "winner": None,
    }
    assert report.items() >= expected.items()


def test_cli_import_does_not_load_server_libraries():
    code = "import sys, plait.cli; sys.exit('fastapi' in sys.modules or 'uvicorn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
