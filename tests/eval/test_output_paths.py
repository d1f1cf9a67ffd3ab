import os
from pathlib import Path

import pytest
from typer.testing import CliRunner

import plait
from plait.cli import app
from plait.errors import InputError
from plait.formats.output_paths import require_not_input
from tests.support.fake_models import HashReranker
from tests.support.helpers import write_jsonl

JUDGED = ["--queries", "queries.tsv", "--qrels", "qrels.txt"]
QUERY_COUNT = 20


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PLAIT_URL", raising=False)
    numbers = range(QUERY_COUNT)
    documents = [{"_id": f"d{number}", "text": f"rain topic{number}"} for number in numbers]
    Path("queries.tsv").write_text("".join(f"q{number}\train topic{number}\n" for number in numbers))
    Path("qrels.txt").write_text("".join(f"q{number} 0 d{number} 1\n" for number in numbers))
    for name in ("saved.run", "new.run"):
        Path(name).write_text("".join(f"q{number} Q0 d{number} 1 1.0 tag\n" for number in numbers))
    Path("beir/qrels").mkdir(parents=True)
    write_jsonl(Path("beir/corpus.jsonl"), documents)
    write_jsonl(
        Path("beir/queries.jsonl"), [{"_id": f"q{number}", "text": f"topic{number}"} for number in numbers]
    )
    Path("beir/qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\nq1\td1\t1\n")
    Path("symlink.txt").symlink_to("qrels.txt")
    Path("hardlink.txt").hardlink_to("qrels.txt")
    index = plait.Index()
    index.ingest(documents, lexical_only=True)
    Path("index-hardlink").hardlink_to(".plait/plait/plait-live")
    index.save_default("bm25")
    return index


def invoke_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", *JUDGED, "--output", "queries.tsv"],
        ["run", *JUDGED, "--output", "beir/../qrels.txt"],
        ["run", *JUDGED, "--output", "symlink.txt"],
        ["run", *JUDGED, "--output", "hardlink.txt"],
        ["run", *JUDGED, "-p", 'rrf(bm25, runfile("saved.run"))', "--output", "saved.run"],
        ["run", *JUDGED, "-p", 'ltr(bm25, model="saved.run")', "--output", "saved.run"],
        ["run", *JUDGED, "-p", 'dsl("saved.run")', "--output", "saved.run"],
        ["run", *JUDGED, "--output", ".plait/plait/plait-live"],
        ["run", *JUDGED, "--output", "index-hardlink"],
        ["run", "--queries", "beir", "--output", "beir/queries.jsonl"],
        ["run", "--queries", "beir", "--output", "beir/corpus.jsonl"],
        ["eval", *JUDGED, "--per-query", "qrels.txt"],
        ["eval", *JUDGED, "--misses", "queries.tsv"],
        ["eval", "new.run", "--qrels", "beir", "--per-query", "beir/qrels/test.tsv"],
        ["eval", "new.run", "--qrels", "qrels.txt", "--html", "new.run"],
        ["eval", "new.run", "--qrels", "qrels.txt", "--gate", "saved.run", "--per-query", "saved.run"],
        ["eval", *JUDGED, "--per-query", "out.csv", "--misses", "beir/../out.csv"],
        ["tune", *JUDGED, "--ltr", "qrels.txt"],
        ["tune", *JUDGED, "-p", 'runfile("saved.run")', "--ltr", "saved.run"],
        ["serve", "--port", "0", "--experiment", "saved.run", "--a", "bm25", "--b", 'runfile("saved.run")'],
    ],
    ids=" ".join,
)
def test_command_output_is_input_rejects_and_changes_nothing(arguments):
    before = read_files()
    error = invoke_cli(*arguments).exception
    assert isinstance(error, InputError)
    assert arguments[-1] in str(error) or "--experiment" in str(error)
    assert "choose a" in str(error)
    assert read_files() == before


def test_run_output_named_by_saved_default_rejects(index):
    index.save_default('runfile("saved.run")')
    assert isinstance(invoke_cli("run", *JUDGED, "--output", "saved.run").exception, InputError)


def test_run_new_file_inside_generation_rejects():
    [directory] = Path(".plait/plait").glob("*/documents")
    assert isinstance(invoke_cli("run", *JUDGED, "--output", directory / "run.txt").exception, InputError)


def test_run_earlier_output_in_beir_directory_replaces_it():
    for limit in (2, 1):
        result = invoke_cli("run", "--queries", "beir", "--limit", limit, "--output", "beir/run.txt")
        assert result.exit_code == 0
    assert len(plait.read_run("beir/run.txt")) == QUERY_COUNT


def test_eval_repeated_device_output_succeeds():
    assert invoke_cli("eval", *JUDGED, "--per-query", os.devnull, "--misses", os.devnull).exit_code == 0


def test_tune_ltr_is_qrels_rejects(index):
    with pytest.raises(InputError, match=r"ltr='symlink\.txt'"):
        plait.tune(index, "queries.tsv", "qrels.txt", ltr="symlink.txt")


def test_tune_model_of_saved_default_retrains_only_on_same_input():
    def train_model(ltr_input):
        plait.tune(index, "queries.tsv", "qrels.txt", ltr="ltr.json", ltr_input=ltr_input)

    index = plait.Index(reranker=HashReranker())
    train_model("bm25")
    index.save_default('ltr(bm25, model="ltr.json")')
    inode = Path("ltr.json").stat().st_ino
    train_model("bm25")
    assert Path("ltr.json").stat().st_ino != inode
    assert index.search("topic3")[0].id == "d3"
    with pytest.raises(InputError, match="would overwrite"):
        train_model("rm3(bm25)")


def test_require_not_input_source_directory_rejects_only_files_that_are_read():
    Path("pages/.plait").mkdir(parents=True)
    for name in (
        "pages/guide.md",
        "pages/rejected.log",
        "pages/.plait/rejected.jsonl",
        "beir/rejected.jsonl",
    ):
        Path(name).write_text("text")
    Path("pages/linked.txt").symlink_to("../qrels.txt")
    for name in ("pages/rejected.log", "pages/.plait/rejected.jsonl", "beir/rejected.jsonl"):
        require_not_input("rejections", name, ["pages", "beir", None])
    for name in ("pages/guide.md", "qrels.txt", "beir/corpus.jsonl", "missing/../pages/guide.md"):
        with pytest.raises(InputError, match="rejections="):
            require_not_input("rejections", name, ["pages", "beir", None])
