"""Saved defaults, LTR files, experiment logs and published evaluations that release 0.1.0 wrote."""

import json
import shutil
import subprocess
import sys
import uuid
from contextlib import contextmanager

import pytest
import urllib3

import plait
from plait.eval.publish import publish
from plait.search.pipelines import parse
from tests.compatibility import RELEASE_DIRECTORY
from tests.compatibility.examples import RESULT_KINDS, delete_published_evaluations, run_command
from tests.compatibility.models import WordCountEncoder, WordOverlapReranker
from tests.support.format1 import ingest_as_format1

EXPECTED = json.loads((RELEASE_DIRECTORY / "expected.json").read_text("utf-8"))
EXPERIMENT_LOGS = list(EXPECTED["experiments"])
#: The fields of a published row that differ between two runs of one evaluation.
VARIABLE_FIELDS = {"evaluation", "published_at", "ms", "median_ms", "p95_ms"}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Run each test in a copy of the fixtures, which name each other by relative path."""
    monkeypatch.chdir(shutil.copytree(RELEASE_DIRECTORY, tmp_path / "release"))


@pytest.fixture
def embedded_index():
    with plait.Index(
        "docs", dir="indexes", model=WordCountEncoder(), reranker=WordOverlapReranker()
    ) as index:
        yield index


def assert_rankings_equal(index, pipeline, expected_rankings):
    for query, expected_scores in expected_rankings.items():
        hits = index.search(query, pipeline, limit=len(expected_scores))
        assert [hit.id for hit in hits] == list(expected_scores)
        assert [hit.score for hit in hits] == pytest.approx(list(expected_scores.values()), abs=1e-4)


def assert_fields_equal(actual, expected):
    """Compare the fields that `expected` has; a later release may add others."""
    for name, expected_value in expected.items():
        assert actual[name] == pytest.approx(expected_value), name


def send_request(method, url, body=None):
    response = urllib3.request(method, url, json=body, timeout=60)
    assert response.status < 300, response.data
    return response.json()


@contextmanager
def start_server(*options):
    """Run `plait serve` on a free port, and yield its URL once it is ready."""
    command = [sys.executable, "-m", "plait", "serve", "--port", "0", "--json", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            output = ""
            while not output.rstrip().endswith("}") and (line := process.stdout.readline()):
                output += line
            server_url = json.loads(output)["url"]
            retries = urllib3.Retry(300, status_forcelist=[503], backoff_factor=0.1, backoff_max=0.2)
            urllib3.request("GET", f"{server_url}/ready", retries=retries, timeout=60)
            yield server_url
        finally:
            process.terminate()


def test_saved_default_from_release_ranks_identically(embedded_index):
    expected = EXPECTED["saved_default"]
    assert embedded_index.status()["default"] == expected["pipeline"]
    assert_rankings_equal(embedded_index, "default", expected["rankings"])


def test_rebuild_command_index_from_release_upgrades_and_keeps_default(embedded_index):
    flags = ["--index", "docs", "--dir", "indexes"]
    assert "plait ingest --rebuild" in run_command(["status", *flags])
    assert json.loads(run_command(["status", *flags, "--json"]))["upgrade_available"]

    report = json.loads(run_command(["ingest", "--rebuild", *flags, "--json"]))

    status = json.loads(run_command(["status", *flags, "--json"]))
    assert (report["embedded"], report["carried"]) == (0, status["documents"])
    assert (status["settings"]["format"], status["upgrade_available"]) == (2, False)
    assert status["default"] == EXPECTED["saved_default"]["pipeline"]
    assert "--rebuild" not in run_command(["status", *flags])
    for query, expected_scores in EXPECTED["ltr"]["rankings"].items():
        hits = embedded_index.search(query, EXPECTED["ltr"]["pipeline"], limit=len(expected_scores))
        assert hits[0].id in expected_scores


@pytest.mark.parametrize("expression", EXPECTED["expressions"])
def test_parse_expression_from_release_prints_identically(expression):
    # Saved defaults, LTR files and experiment logs hold these strings, and compare them.
    assert str(parse(expression)) == expression


def test_ltr_file_from_release_ranks_identically(embedded_index):
    assert_rankings_equal(embedded_index, EXPECTED["ltr"]["pipeline"], EXPECTED["ltr"]["rankings"])


@pytest.mark.parametrize("log_file", EXPERIMENT_LOGS)
def test_experiment_command_log_from_release_reports_same_outcome(log_file):
    outcome = json.loads(run_command(["experiment", log_file, "--json"]))
    assert_fields_equal(outcome, EXPECTED["experiments"][log_file]["outcome"])


@pytest.mark.parametrize("log_file", EXPERIMENT_LOGS)
def test_serve_log_from_release_resumes_with_same_assignments(log_file):
    expected = EXPECTED["experiments"][log_file]
    ingest_as_format1(plait.Index("lexical", dir="indexes"), "corpus.jsonl", lexical_only=True)
    with start_server("--index", "lexical", "--dir", "indexes", *expected["options"]) as server_url:
        for search in expected["searches"]:
            response = send_request("POST", f"{server_url}/search", search["request"])
            assert [hit["id"] for hit in response["hits"]] == search["ids"]

    outcome = json.loads(run_command(["experiment", log_file, "--json"]))
    assert outcome["users"] == expected["outcome"]["users"]
    assert outcome["impressions"] == expected["outcome"]["impressions"] + len(expected["searches"])


def test_publish_to_indexes_from_release_appends_same_rows(url):
    index = plait.Index(f"test-{uuid.uuid4().hex[:12]}", url)
    with open("published.json", encoding="utf-8") as file:
        released = json.loads(file.read().replace("NAME", index.name))
    try:
        for kind in RESULT_KINDS:
            alias_url = f"{url}/{index.name}-plait-{kind}"
            send_request("PUT", f"{alias_url}-1", released[kind]["definition"])
            for row in released[kind]["rows"]:
                send_request("POST", f"{alias_url}/_doc", row)
        index.ingest("corpus.jsonl", lexical_only=True)

        inputs = EXPECTED["evaluation"]
        report = plait.evaluate(
            index, inputs["queries"], inputs["qrels"], inputs["pipelines"], measures=inputs["measures"]
        )
        published = publish(report, index)

        for kind in RESULT_KINDS:
            response = send_request("GET", f"{url}/{index.name}-plait-{kind}/_search?size=1000")
            rows = [hit["_source"] for hit in response["hits"]["hits"]]
            old_rows = sort_rows(row for row in rows if row["evaluation"] != published.evaluation)
            new_rows = sort_rows(row for row in rows if row["evaluation"] == published.evaluation)
            assert old_rows == sort_rows(released[kind]["rows"])
            for new_row, old_row in zip(new_rows, old_rows, strict=True):
                assert new_row.keys() >= old_row.keys()
                assert_fields_equal(
                    new_row, {name: old_row[name] for name in old_row.keys() - VARIABLE_FIELDS}
                )
    finally:
        index.drop()
        delete_published_evaluations(url, index.name)


def sort_rows(rows):
    key_fields = ("system", "measure", "query_id", "document")
    return sorted(rows, key=lambda row: [row.get(name, "") for name in key_fields])
