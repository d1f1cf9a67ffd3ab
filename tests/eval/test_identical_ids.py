import json
import random

import pytest

import plait
from plait.formats import write_qrels

QUERIES = {f"a{n}": f"topic{n} claim{n}" for n in range(12)}
QRELS = {f"a{n}": {f"b{n}": 1} for n in range(12)}


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    """A BEIR directory in which each query is also a document, with an index in it."""
    directory = tmp_path_factory.mktemp("arguments")
    (directory / "qrels").mkdir()
    rows = "".join(f"a{n}\tb{n}\t1\n" for n in range(12))
    (directory / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\n" + rows)
    (directory / "queries.jsonl").write_text(
        "".join(json.dumps({"_id": id, "text": text}) + "\n" for id, text in QUERIES.items())
    )
    texts = QUERIES | {f"b{n}": f"topic{n} rebuttal" for n in range(12)}
    documents = [{"id": id, "text": text} for id, text in texts.items()]
    plait.Index(dir=directory / "index").ingest(documents, lexical_only=True)
    return directory


@pytest.mark.parametrize("qrels_path", ["", "qrels/test.tsv"])
def test_evaluate_beir_collection_ignores_identical_ids_and_fills_limit(collection, qrels_path):
    index = plait.Index(dir=collection / "index")
    systems = {
        "pipeline": "rrf(bm25, bm25(text=2))",
        "callable": lambda query, k: index.search(query, "bm25", limit=k),
        "run": {id: {id: 2, f"b{id[1:]}": 1} for id in QUERIES},
    }
    report = plait.evaluate(index, QUERIES, collection / qrels_path, systems, measures="P@1", limit=1)
    assert report.means == {name: {"P@1": 1} for name in systems}
    assert report.warnings == report.systems["pipeline"].misses == []
    assert {value for _, value in report.sweeps[0].points} == {1}


@pytest.mark.parametrize(
    ("option", "expected", "warning_count"), [(None, 0.5, 1), (False, 0.5, 0), (True, 1, 0)]
)
def test_evaluate_other_collection_warns_unless_option_is_set(option, expected, warning_count):
    systems = {"run": {"t1": {"t1": 9, "t2": 5}}}
    report = plait.evaluate(
        None, None, {"t1": {"t2": 1}}, systems, measures="RR", ignore_identical_ids=option
    )
    assert (report.means["run"]["RR"], len(report.warnings)) == (expected, warning_count)


@pytest.mark.parametrize("option", [None, True])
def test_evaluate_relevant_identical_id_is_kept_without_warning(option):
    systems = {"run": {"7": {"7": 9, "8": 5}}}
    report = plait.evaluate(None, None, {"7": {"7": 1}}, systems, measures="RR", ignore_identical_ids=option)
    assert (report.means["run"]["RR"], report.warnings) == (1, [])


@pytest.mark.parametrize(("query_count", "document_count"), [(225, 1400), (40, 40), (20, 10)])
@pytest.mark.parametrize("is_systematic", [False, True])
def test_evaluate_numeric_ids_warn_only_above_chance(query_count, document_count, is_systematic):
    generator, run, qrels = random.Random(0), {}, {}
    for query_id in range(query_count):
        ids = generator.sample(range(document_count), 10)
        run[query_id] = {id: -rank for rank, id in enumerate(ids)} | ({query_id: 1} if is_systematic else {})
        qrels[query_id] = {ids[-1]: 1}
    assert bool(plait.evaluate(None, None, qrels, {"run": run}).warnings) == is_systematic


def test_eval_command_option_overrides_beir_default(collection, command, tmp_path):
    (tmp_path / "own.run").write_text("".join(f"a{n} a{n} 1\na{n} b{n} 2\n" for n in range(12)))
    result = command(
        "eval", "--qrels", collection, "own.run", "-m", "RR", "--json", "--no-ignore-identical-ids"
    )
    assert json.loads(result.stdout)["systems"] == {"own.run": {"RR": 0.5}}


def test_tune_identical_ids_are_ignored_for_beir_and_noted_otherwise(collection, tmp_path):
    index = plait.Index(dir=collection / "index")
    result = plait.tune(index, collection, collection, measure="P@1")
    assert (result.findings[0].held_out, result.notes) == (1, [])
    write_qrels(tmp_path / "qrels.txt", QRELS)
    result = plait.tune(index, QUERIES, tmp_path / "qrels.txt", measure="P@1")
    assert result.findings[0].held_out == 0
    assert "12 of 12 queries" in result.notes[0]


def test_run_command_beir_judgments_replace_identical_ids(collection, command, tmp_path):
    options = ["--dir", collection / "index", "-p", "bm25", "--limit", 1, "-o", "bm25.run"]
    command("run", "--queries", collection, "--qrels", collection, *options)
    run = plait.read_run(tmp_path / "bm25.run")
    assert {id: list(scores) for id, scores in run.items()} == {
        id: list(grades) for id, grades in QRELS.items()
    }
