import csv
import json
import subprocess
import sys

import pytest

import plait
from plait.formats import write_qrels, write_queries
from tests.support.helpers import run_python


@pytest.fixture
def eval_arguments(generated):
    return ["eval", "--qrels", generated.qrels_path]


@pytest.fixture
def claims_arguments(claims, claims_dir, tmp_path):
    write_queries(tmp_path / "queries.tsv", claims.queries[:10])
    write_qrels(tmp_path / "qrels", claims.qrels)
    return ["--dir", claims_dir, "--queries", "queries.tsv", "--qrels", "qrels"]


def test_eval_run_files_need_no_index(command, eval_arguments, generated, tmp_path):
    runs = generated.run_paths
    result = command(*eval_arguments, runs["weak"], runs["strong"], "-m", "ndcg@10", "--json")
    report = json.loads(result.stdout)
    assert report["systems"] == {
        str(runs[system]): {"nDCG@10": pytest.approx(generated.compute_mean(system, "nDCG@10"))}
        for system in ("weak", "strong")
    }
    [comparison] = report["comparisons"]
    assert (comparison["system"], comparison["baseline"]) == (str(runs["strong"]), str(runs["weak"]))
    assert result.stderr == "Queries: 43 judged, 43 evaluated.\n"
    assert not list(tmp_path.iterdir())


def test_eval_single_run_imports_no_heavy_module(eval_arguments, generated):
    runs = generated.run_paths
    command_line = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "plait",
        *eval_arguments,
        runs["weak"],
        "--json",
    ]
    import_log = subprocess.run(command_line, capture_output=True, text=True, check=True).stderr
    imported_modules = {line.rpartition("|")[2].strip() for line in import_log.splitlines()}
    assert imported_modules.isdisjoint({"pandas", "scipy", "onnxruntime", "lightgbm", "plait.index"})


def test_eval_single_run_html_does_not_import_scipy_stats(eval_arguments, generated, tmp_path):
    arguments = [*eval_arguments, generated.run_paths["weak"], "--html", tmp_path / "report.html"]
    result = run_python("-X", "importtime", "-m", "plait", *arguments)
    assert result.returncode == 0
    assert "scipy.special" in result.stderr
    assert "scipy.stats" not in result.stderr


@pytest.mark.parametrize(
    ("saved", "new", "exit_code"), [("strong", "weak", 3), ("strong", "similar", 0), ("weak", "strong", 0)]
)
def test_eval_gate_fails_only_on_significant_decrease(
    command, eval_arguments, generated, saved, new, exit_code
):
    runs = generated.run_paths
    result = command(*eval_arguments, "--gate", runs[saved], runs[new], "-m", "nDCG@10")
    assert result.returncode == exit_code
    decrease = generated.compute_mean(saved, "nDCG@10") - generated.compute_mean(new, "nDCG@10")
    assert (decrease > 0) == (saved == "strong")
    assert (f"is {decrease:.4f} below" in result.stderr) == bool(exit_code)


def test_eval_pipelines_are_named_as_typed(command, claims_arguments, claims, index, tmp_path):
    output_arguments = ["--per-query", "values.csv", "--misses", "misses.csv"]
    result = command(
        "eval",
        *claims_arguments,
        "-p",
        "rrf(bm25,dense)",
        "-p",
        "bm25",
        "-m",
        "P@1",
        "--json",
        *output_arguments,
    )
    expected = plait.evaluate(
        index, claims.queries[:10], claims.qrels, ["rrf(bm25,dense)", "bm25"], measures="P@1"
    )
    assert json.loads(result.stdout)["systems"] == expected.means
    assert "30 judged, 10 supplied, 10 evaluated" in result.stderr
    for name, frame in (("values.csv", expected.per_query()), ("misses.csv", expected.misses())):
        rows = csv.DictReader((tmp_path / name).read_text().splitlines())
        assert [row["query_id"] for row in rows] == frame.query_id.tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "nothing to evaluate"), (["bad.run"], "bad.run:2: "), (["bad.run", "--per-query", "no/a"], "no/a")],
)
def test_eval_invalid_input_prints_one_line(command, eval_arguments, tmp_path, arguments, message):
    (tmp_path / "bad.run").write_text("1 Q0 a 1 2.0 tag\n1 Q0 b 2 high tag\n")
    result = command(*eval_arguments, *arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr


def test_tune_save_stores_printed_pipeline(command, claims_arguments, index):
    result = command("tune", *claims_arguments, "--save", "--json")
    assert result.returncode == 0, result.stderr
    tuning = json.loads(result.stdout)
    assert (tuning["saved"], tuning["pipeline"]) == (True, str(index.resolve_pipeline()))
