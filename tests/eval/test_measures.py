import math
import re
from statistics import fmean

import pytest

import plait
from plait.errors import InputError
from plait.eval.measures import Measure
from plait.formats.runs import stream_run
from tests.support.reference_measures import CUTOFFS, compute_measures

TREC_NAMES = {
    "map": "AP{rel}",
    "recip_rank": "RR{rel}",
    "Rprec": "Rprec{rel}",
    "bpref": "Bpref{rel}",
    "success_5": "Success{rel}@5",
    "set_P": "P{rel}",
    "set_recall": "R{rel}",
    "ndcg": "nDCG",
    **{f"ndcg_cut_{cutoff}": f"nDCG@{cutoff}" for cutoff in CUTOFFS},
    **{f"map_cut_{cutoff}": f"AP{{rel}}@{cutoff}" for cutoff in CUTOFFS},
    **{f"P_{cutoff}": f"P{{rel}}@{cutoff}" for cutoff in CUTOFFS},
    **{f"recall_{cutoff}": f"R{{rel}}@{cutoff}" for cutoff in CUTOFFS},
}
DL19_QRELS_PATH = "msmarco-passage/dl19.qrels"


def compute_means(qrels, run, *measures, queries=None):
    return plait.evaluate(None, queries, qrels, [run], measures=measures).means["run"]


def read_trec_eval_output(path, names):
    rows = (line.split() for line in path.read_text().splitlines())
    return {(names[row[0]], row[1]): float(row[2]) for row in rows if row and row[0] in names}


@pytest.mark.parametrize("relevance_threshold", [1, 2])
@pytest.mark.parametrize("omitted_query_count", [0, 5])
def test_evaluate_generated_run_equals_reference_measures(
    generated, tmp_path, relevance_threshold, omitted_query_count
):
    run = dict(list(generated.runs["weak"].items())[omitted_query_count:])
    lines = generated.run_paths["weak"].read_text().splitlines(keepends=True)
    run_path = tmp_path / "weak.run"
    run_path.write_text("".join(line for line in lines if line.split()[0] in run))
    expected = {
        query: compute_measures(grades, run.get(query, {}), relevance_threshold)
        for query, grades in generated.qrels.items()
    }
    measures = list(expected["1"])

    report = plait.evaluate(None, None, generated.qrels_path, {"run": run_path}, measures=measures)

    system = report.systems["run"]
    for measure in measures:
        expected_values = {query: values[measure] for query, values in expected.items()}
        assert system.values[measure] == pytest.approx(expected_values), measure
        assert system.means[measure] == pytest.approx(fmean(expected_values.values())), measure


@pytest.mark.parametrize(
    ("output", "qrels", "relevance_threshold"),
    [("out.test.aq", "qrels.test", 1), ("out.test.aql", "qrels.rel_level", 2)],
)
def test_reference_measures_trec_eval_test_files_equal_its_output(data, output, qrels, relevance_threshold):
    directory = data / "trec_eval"
    names = {
        name: measure.format(rel="(rel=2)" if relevance_threshold == 2 else "")
        for name, measure in TREC_NAMES.items()
    }
    printed = read_trec_eval_output(directory / output, names)
    expected = {(measure, query): value for (measure, query), value in printed.items() if query != "all"}
    grades, run = plait.read_qrels(directory / qrels), plait.read_run(directory / "results.test")
    actual = {
        (measure, query): compute_measures(grades[query], run[query], relevance_threshold)[measure]
        for measure, query in expected
    }
    assert len(actual) > 50
    assert actual == pytest.approx(expected, abs=0.0000501)


@pytest.mark.parametrize(("system", "expected"), [("bm25", 0.5058), ("tasb", 0.7210), ("splade", 0.7308)])
def test_evaluate_dl19_run_equals_published_ndcg(data, system, expected):
    run = plait.read_run(data / f"runs/dl19.{system}.top100.run")
    assert compute_means(data / DL19_QRELS_PATH, run, "nDCG@10") == {
        "nDCG@10": pytest.approx(expected, abs=0.00005)
    }


@pytest.mark.parametrize(
    ("output", "qrels", "run", "rel"),
    [
        ("trec_eval/out.test.aq", "trec_eval/qrels.test", "trec_eval/results.test", ""),
        ("trec_eval/out.test.aqc", "trec_eval/qrels.test", "trec_eval/results.trunc", ""),
        ("trec_eval/out.test.aql", "trec_eval/qrels.rel_level", "trec_eval/results.test", "(rel=2)"),
        ("runs/dl19.bm25base_p.treceval", DL19_QRELS_PATH, "runs/dl19.bm25base_p.run.gz", ""),
        ("runs/dl19.bm25base_p.ndcgeval", DL19_QRELS_PATH, "runs/dl19.bm25base_p.run.gz", ""),
    ],
)
def test_evaluate_trec_eval_test_files_equal_its_output(data, output, qrels, run, rel):
    expected = read_trec_eval_output(
        data / output, {name: measure.format(rel=rel) for name, measure in TREC_NAMES.items()}
    )
    report = plait.evaluate(
        None, None, data / qrels, {"run": data / run}, measures={measure for measure, _ in expected}
    )
    system = report.systems["run"]
    actual = {
        (measure, query): system.means[measure] if query == "all" else system.values[measure][query]
        for measure, query in expected
    }
    assert len(actual) > 50
    assert actual == pytest.approx(expected, abs=0.0000501)


def test_evaluate_cutoff_equals_trec_eval_option_m(data):
    directory = data / "trec_eval"
    expected = read_trec_eval_output(directory / "out.test.aqcM", {"recip_rank": "RR@100", "map": "AP@100"})
    actual = compute_means(
        directory / "qrels.test", plait.read_run(directory / "results.trunc"), "RR@100", "AP@100"
    )
    assert actual == pytest.approx({measure: expected[measure, "all"] for measure in actual}, abs=0.00005)


def test_evaluate_float32_ties_rank_by_descending_id():
    run = {"q": {"a": 1.0 + 1e-12, "b": 1.0, "c": 1.0}}
    assert compute_means({"q": {"a": 1}}, run, "RR@10", "RR@2", "RR") == {
        "RR@10": 1 / 3,
        "RR@2": 0,
        "RR": 1 / 3,
    }


def test_ndcg_ideal_ranking_uses_all_judgments():
    actual = compute_means({"q": {"found": 1, "missed": 3}}, {"q": {"found": 1.0}}, "nDCG@10")
    assert actual["nDCG@10"] == pytest.approx(1 / (3 + 1 / math.log2(3)))


def test_evaluate_averages_over_supplied_and_judged_queries():
    qrels = {"hit": {"d": 1}, "no hits": {"d": 1}, "nothing relevant": {"d": 0}, "spam": {"d": -2}}
    run = {query: {"d": 1.0} for query in ("hit", "nothing relevant", "spam", "unjudged")}
    assert compute_means(qrels, run, "RR") == {"RR": 1 / 4}
    report = plait.evaluate(None, {"hit": "a", "no hits": "b", "unjudged": "c"}, qrels, [run], measures="RR")
    assert report.means == {"run": {"RR": 1 / 2}}
    assert report.counts == {"judged": 4, "supplied": 3, "evaluated": 2}
    assert "no hits for 1 of 2" in report.warnings[0]


def test_judged_is_fraction_of_hits_with_any_grade():
    run = {"q": {"a": 4.0, "x": 3.0, "b": 2.0, "y": 1.0}}
    actual = compute_means({"q": {"a": 0, "b": 2}}, run, "Judged@3", "Judged@10")
    assert actual == {"Judged@3": 2 / 3, "Judged@10": 1 / 2}


def test_measure_parse_any_spelling_prints_canonical_name():
    canonical_names = [
        str(Measure.parse(name)) for name in ("ndcg@10", "MRR@10", "map (rel=2)", "Recall(rel=1)@5")
    ]
    assert canonical_names == ["nDCG@10", "RR@10", "AP(rel=2)", "R@5"]


@pytest.mark.parametrize(
    "name", ["", "F1", "P@0", "P@-1", "nDCG(rel=2)@10", "Judged", "Rprec@5", "AP(rel=0)"]
)
def test_measure_parse_invalid_name_raises_input_error(name):
    with pytest.raises(InputError, match=re.escape(f"got {name!r}")):
        Measure.parse(name)


def test_evaluate_disjoint_ids_reports_examples():
    qrels = {"1": {"D7": 1}}
    with pytest.raises(InputError, match=r"No query id of run \('q1'\) matches the judgments \('1'\)"):
        compute_means(qrels, {"q1": {"D7": 1.0}})
    with pytest.raises(InputError, match=r"No query id of the queries \('q1'\)"):
        compute_means(qrels, {"1": {"D7": 1.0}}, queries={"q1": "rain"})
    [warning] = plait.evaluate(None, None, qrels, [{"1": {"7": 1.0}}]).warnings
    assert warning.startswith("No document id of run ('7') matches the judgments ('D7')")


def test_stream_run_ungrouped_queries_are_merged(tmp_path):
    path = tmp_path / "a.run"
    path.write_text("1 Q0 a 1 2 t\n1 Q0 b 2 1 t\n2 Q0 a 1 5 t\n")
    assert list(stream_run(path)) == [("1", {"a": 2, "b": 1}), ("2", {"a": 5})]
    path.write_text("1 Q0 a 1 2 t\n2 Q0 a 1 5 t\n1 Q0 b 2 1 t\n")
    assert dict(stream_run(path)) == {"1": {"a": 2, "b": 1}, "2": {"a": 5}}
    path.write_text("1 Q0 a 1 2 t\n2 Q0 a 1 5 t\n1 Q0 a 2 1 t\n")
    with pytest.raises(InputError, match=r"a\.run:3: document 'a' is ranked twice"):
        list(stream_run(path))
