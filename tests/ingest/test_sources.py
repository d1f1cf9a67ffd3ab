"""Samples, ir_datasets and other indexes as sources, and the command line."""

import json

import pytest
import urllib3

import plait
from plait.errors import BackendError, InputError, MissingIndexError, UnavailableError
from tests.formats.test_ir_datasets import register_dataset  # noqa: F401
from tests.support.fake_models import HashEncoder
from tests.support.helpers import (
    build_index_flags,
    build_reference_contents,
    create_corpus,
    get_counts,
    read_contents,
    run_plait,
    send_request,
    write_jsonl,
)
from tests.support.proxy import Proxy, drop_response


def test_sample_with_larger_size_contains_smaller_sample_and_judged_documents(
    create_index, encoder, tmp_path
):
    index, qrels = create_index(model=encoder), {"q1": {"d3": 1, "d50": 0}, "q2": {"d3": 2, "d99": 1}}
    assert get_counts(index.ingest(create_corpus(100), sample=5, qrels=qrels)) == (8, 0, 0)
    small = read_contents(index).keys()
    assert small > {"d3", "d50", "d99"}
    assert (
        small
        != build_reference_contents(
            tmp_path, create_corpus(100), sample=5, qrels=qrels, seed=1, lexical_only=True
        ).keys()
    )
    assert get_counts(index.ingest(create_corpus(100), sample=12, qrels=qrels)) == (7, 8, 0)
    with pytest.raises(InputError, match="qrels"):
        index.ingest(create_corpus(100), sample=5)


def test_sample_of_ir_datasets_id_uses_bundled_qrels(create_index, register_dataset, tmp_path):  # noqa: F811
    from ir_datasets.formats import TrecQrels, TsvDocs
    from ir_datasets.util import LocalDownload

    documents, qrels = tmp_path / "documents.tsv", tmp_path / "qrels"
    documents.write_text("".join(f"{number:03}\tRain {number}\n" for number in range(20)))
    qrels.write_text("1 0 007 2\n")
    register_dataset("weather/dev", TsvDocs(LocalDownload(documents)), TrecQrels(LocalDownload(qrels), {}))
    index = create_index()
    assert get_counts(index.ingest("weather/dev", sample=2, lexical_only=True)) == (3, 0, 0)
    assert index.get("007").text == "Rain 7"
    assert get_counts(index.ingest("weather/dev", prune=True)) == (17, 3, 0)


@pytest.fixture
def foreign_index(name, url):
    """A user's own index, of more than one page."""
    lines = [({"index": {"_id": f"{n:03}"}}, {"Body": f"rain {n}", "shop": {"aisle": n}}) for n in range(520)]
    body = "".join(f"{json.dumps(line)}\n" for pair in lines for line in pair)
    headers = {"Content-Type": "application/x-ndjson"}
    response = urllib3.request(
        "POST", f"{url}/{name}-theirs/_bulk?refresh=true", body=body, headers=headers, timeout=60
    )
    assert not response.json()["errors"]
    return f"{name}-theirs"


def test_cluster_source_of_foreign_index_sends_only_read_requests(foreign_index, proxied_index, proxy, url):
    assert get_counts(
        proxied_index.ingest(proxied_index.cluster_source(foreign_index), lexical_only=True)
    ) == (
        520,
        0,
        0,
    )
    assert proxied_index.get("007") == plait.Document("007", "rain 7", metadata={"shop": {"aisle": 7}})
    requests = {request.partition("?")[0] for request in proxy.requests if foreign_index in request}
    assert requests == {f"GET /{foreign_index}/_mapping", f"POST /{foreign_index}/_search"}
    send_request(url, "DELETE", f"/{foreign_index}/_doc/007?refresh=true")
    assert proxied_index.ingest(proxied_index.cluster_source(foreign_index), prune=True).pruned == 1
    with pytest.raises(MissingIndexError):
        proxied_index.cluster_source(f"{foreign_index}-not")


def test_cluster_source_page_repeated_by_proxy_stops_the_prune(foreign_index, proxy, tmp_path):
    def repeat_request(body, forward):
        forward(body)
        return forward(body)

    index = plait.Index("copy", dir=tmp_path)
    index.ingest(index.cluster_source(foreign_index, proxy.url), lexical_only=True)
    proxy.inject("POST /_search/scroll", repeat_request)
    with pytest.raises(BackendError, match="20 documents"):
        index.ingest(index.cluster_source(foreign_index, proxy.url), prune=True)
    assert index.count() == 520


def test_cluster_source_lost_scroll_response_is_not_repeated_on_another_node(
    foreign_index, proxy, url, tmp_path
):
    index = plait.Index("copy", dir=tmp_path)
    with Proxy(url) as second_proxy:
        for node in (proxy, second_proxy):
            node.inject("POST /_search/scroll", drop_response)
        with pytest.raises(UnavailableError):
            index.ingest(
                index.cluster_source(foreign_index, f"{proxy.url},{second_proxy.url}"), lexical_only=True
            )
    assert (proxy.requests + second_proxy.requests).count("POST /_search/scroll") == 1


def test_cluster_source_plait_index_keeps_precomputed_vectors(direct_index, url, tmp_path):
    encoder = HashEncoder()
    [vector] = encoder.encode_documents(["violin"])
    direct_index.ingest(
        [{"id": "a", "text": "photo", "vector": vector}, {"id": "b", "text": "rain"}], model=encoder
    )
    copy = plait.Index("copy", dir=tmp_path, model=encoder)
    source = copy.cluster_source(direct_index.name, url)
    assert source.vector_model == direct_index.backend.get_active_generation().settings.embedding
    assert {record.document.id: record.document.vector is not None for record in source} == {
        "a": True,
        "b": False,
    }
    copy.ingest(copy.cluster_source(direct_index.name, url))
    [hit] = copy.search("violin", "dense", limit=1)
    assert (hit.id, hit.score) == ("a", pytest.approx(1, abs=0.01))


def test_cluster_source_of_foreign_index_returns_vectors(direct_index, name, url):
    if "OpenSearch" in direct_index.backend.location:
        field = {"type": "knn_vector", "dimension": 3, "method": {"name": "hnsw", "engine": "lucene"}}
        settings = {"index.knn": True}
    else:
        field, settings = {"type": "dense_vector", "dims": 3, "similarity": "l2_norm"}, {}
    send_request(
        url, "PUT", f"/{name}-vectors", {"settings": settings, "mappings": {"properties": {"vector": field}}}
    )
    send_request(
        url, "PUT", f"/{name}-vectors/_doc/a?refresh=true", {"text": "rain", "vector": [1.0, 0.5, 0.25]}
    )
    source = direct_index.cluster_source(f"{name}-vectors")
    [record] = source
    assert (list(record.document.vector), source.vector_model) == ([1.0, 0.5, 0.25], None)


def test_ingest_command_with_from_index_copies_into_embedded_backend(direct_index, url, tmp_path):
    direct_index.ingest(create_corpus(25), lexical_only=True)
    source = ["--from-index", direct_index.name, "--from-url", url.replace("://", "://user:hunter2@")]
    process = run_plait("ingest", *source, "--dir", tmp_path, "--lexical-only")
    assert (process.returncode, process.stdout) == (0, "25 read: 25 indexed, 0 unchanged, 0 rejected.\n")
    copy = plait.Index(dir=tmp_path)
    assert read_contents(copy) == read_contents(direct_index)
    assert "hunter2" not in process.stderr + str(list(copy.backend.get_active_generation().scan_versions()))


def test_ingest_and_delete_commands_with_json_report_counts_and_exit_status(
    create_index, backend_options, tmp_path
):
    index = create_index()
    file = write_jsonl(tmp_path / "corpus.jsonl", [*create_corpus(9), {"id": "empty", "text": ""}])
    (tmp_path / "qrels").write_text("q 0 d1 1\n")

    def run_command(*arguments):
        process = run_plait(*arguments, *build_index_flags(index, backend_options), "--json")
        return process.returncode, json.loads(process.stdout), process.stderr

    status, report, stderr = run_command(
        "ingest", file, "--lexical-only", "--sample", 3, "--qrels", tmp_path / "qrels"
    )
    assert (status, [report[key] for key in ("read", "indexed", "unchanged", "rejected")]) == (
        3,
        [5, 4, 0, 1],
    )
    assert f"Rejected {file}:10" in stderr
    assert report["rejections_file"] in stderr
    status, report, _ = run_command("ingest", write_jsonl(file, create_corpus(9)), "--prune")
    assert (status, report["indexed"], report["unchanged"]) == (0, 5, 4)
    assert run_command("delete", "d1", "d1", "absent")[:2] == (3, {"deleted": 1, "missing": 1})
    assert run_command("status")[1]["documents"] == 8
    assert run_command("delete", "--whole-index")[:2] == (0, {"deleted": 8, "missing": 0})
    assert not index.exists()
