import json
import os
import shlex
import socket
import subprocess
import sys
from importlib import resources

import pytest
from typer.main import get_command

import plait
from plait.cli import app

DATA_DIRECTORY = resources.files("plait.cli") / "demo_data"


def run_demo(directory, *arguments):
    """Run `plait demo` in `directory`, with PLAIT_URL set to a reserved port that refuses connections."""
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        environment = {
            "PLAIT_URL": f"http://127.0.0.1:{reserved_socket.getsockname()[1]}",
            "TMPDIR": str(directory),
        }
        command = [sys.executable, "-m", "plait", "demo", *arguments]
        process = subprocess.run(
            command, cwd=directory, env=os.environ | environment, capture_output=True, text=True
        )
    assert process.returncode == 0, process.stderr
    return process


def test_demo_data_every_query_has_top_grade_document_in_corpus():
    ids = [
        json.loads(line)["id"] for line in (DATA_DIRECTORY / "corpus.jsonl").read_text("utf-8").splitlines()
    ]
    qrels = plait.read_qrels(DATA_DIRECTORY / "qrels.txt")
    assert len(set(ids)) == len(ids) == 100
    assert [query.id for query in plait.read_queries(DATA_DIRECTORY / "queries.tsv")] == list(qrels)
    for grades in qrels.values():
        assert grades.keys() <= set(ids)
        assert max(grades.values()) == 3


def test_demo_json_output_covers_all_steps_and_leaves_no_files(tmp_path):
    result = json.loads(run_demo(tmp_path, "--json").stdout)
    ingest = result["ingest"]
    assert (ingest["read"], ingest["indexed"], ingest["rejected"]) == (100, 100, 0)
    assert ingest["embedded"] > 100, "the long documents split into passages"
    assert "Mending a puncture" in [hit["title"] for hit in result["search"]["hits"]]
    assert list(result["systems"]) == ["bm25", "dense", "rrf(bm25, dense)", "default"]
    assert result["queries"]["evaluated"] == 20
    assert result["systems"]["bm25"]["nDCG@10"] == pytest.approx(0.4656, abs=1e-4)
    assert result["systems"]["dense"]["nDCG@10"] == pytest.approx(0.886, abs=0.03)
    assert result["systems"]["default"]["nDCG@10"] > 0.7
    assert "model-labelled" in result["note"]
    assert not [*tmp_path.glob("plait-demo-*"), *tmp_path.glob(".plait")]


def test_demo_text_output_ends_with_parsable_commands(tmp_path):
    process = run_demo(tmp_path, "--html", "demo.html")
    assert "embedded" in process.stderr
    assert "100 read: 100 indexed" in process.stdout
    assert "model-labelled" in process.stdout
    assert "model-labelled" in (tmp_path / "demo.html").read_text("utf-8")
    for line in process.stdout.splitlines()[-3:]:
        program, name, *arguments = shlex.split(line, comments=True)
        assert program == "plait"
        get_command(app).commands[name].make_context(name, arguments)
