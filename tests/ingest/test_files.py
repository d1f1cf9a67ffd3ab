"""Ingests directories, archives and standard input."""

import gzip
import json
import subprocess
import sys

import pytest

import plait
from plait.errors import InputError
from tests.formats.archives import create_tar, create_zip
from tests.formats.test_archives import BEIR_MEMBERS
from tests.support.helpers import read_contents


@pytest.fixture
def index(tmp_path):
    return plait.Index(dir=tmp_path / "index")


@pytest.fixture
def directory(tmp_path):
    for name in ("a.md", "b.log", "drafts/c.md", ".git/d", "e.png"):
        path = tmp_path / "docs" / name
        path.parent.mkdir(exist_ok=True, parents=True)
        path.write_text("\0" if name == "e.png" else f"Text of {name}")
    return tmp_path / "docs"


def run_ingest_command(tmp_path, *arguments, content=b""):
    command = [sys.executable, "-c", "from plait.cli import main; main()", "ingest", "--lexical-only"]
    return subprocess.run([*command, *map(str, arguments)], input=content, capture_output=True, cwd=tmp_path)


def test_prune_deletes_excluded_files_and_keeps_unsupported_ones(create_index, directory):
    index = create_index()
    assert index.ingest(directory, format="text", id_prefix="x/", lexical_only=True).indexed == 3
    report = index.ingest(directory, exclude=["drafts/"], id_prefix="x/", prune=True)
    assert (report.pruned, report.skipped, sorted(read_contents(index))) == (1, 4, ["x/a.md", "x/b.log"])
    assert report.skipped_by_reason == {"unsupported type": 2, "hidden": 1, "excluded": 1}


def test_prune_with_archive_deletes_removed_members_unless_truncated(index, tmp_path):
    path = tmp_path / "docs.tar.gz"
    path.write_bytes(gzip.compress(create_tar({"a.md": "Rain", "b.md": "Snow"})))
    index.ingest(path, lexical_only=True)
    content = gzip.compress(create_tar({"a.md": "Rain"}))
    path.write_bytes(content[:-5])
    report = index.ingest(path, prune=True)
    assert (report.rejected, report.pruned, bool(report.refused)) == (1, 0, True)
    path.write_bytes(content)
    assert (index.ingest(path, prune=True).pruned, list(read_contents(index))) == (1, ["a.md"])


def test_ingest_directory_in_archive_is_an_existing_source(index, tmp_path):
    path = tmp_path / "docs.zip"
    path.write_bytes(create_zip({"v1/a.md": "Rain", "v2/a.md": "Snow"}))
    index.ingest(path / "v1", lexical_only=True)
    assert (index.ingest(path / "v2").rejected, index.get("a.md").text) == (1, "Rain")
    with pytest.raises(InputError, match="would overwrite the input"):
        index.ingest(path / "v1", rejections=path)


def test_ingest_sample_of_beir_archive_uses_its_judgments(index, tmp_path):
    corpus = "".join(json.dumps({"_id": id, "text": "Rain"}) + "\n" for id in "abc")
    path = tmp_path / "tiny.zip"
    path.write_bytes(create_zip({"tiny/corpus.jsonl": corpus, "tiny/qrels/test.tsv": "1\tb\t1\n"}))
    index.ingest(path, sample=0, lexical_only=True)
    assert list(read_contents(index)) == ["b"]


def test_ingest_command_prints_skipped_files_and_succeeds(tmp_path, directory):
    result = run_ingest_command(tmp_path, directory, "--exclude", "drafts", "--exclude", "*.tmp")
    assert result.returncode == 0
    assert result.stdout.decode().splitlines() == [
        "1 read: 1 indexed, 0 unchanged, 0 rejected.",
        "4 skipped: 2 unsupported type (.log, .png), 1 hidden, 1 excluded.",
    ]


def test_ingest_command_standard_input_prunes_only_with_source_name(tmp_path):
    options = ("-", "--encoding", "cp1252", "--format", "csv", "--prune", "--json")
    first_content, second_content = b"id,text\n1,Caf\xe9\n2,Tea\n", b"id,text\n1,Caf\xe9\n"
    result = run_ingest_command(tmp_path, *options, content=first_content)
    assert (result.returncode, b"--source-name" in result.stderr) == (1, True)
    for content in (first_content, second_content):
        result = run_ingest_command(tmp_path, *options, "--source-name", "menu", content=content)
    report = json.loads(result.stdout)
    assert (result.returncode, report["unchanged"], report["pruned"]) == (0, 1, 1)


def test_evaluate_beir_archive_supplies_queries_and_judgments(index, tmp_path):
    path = tmp_path / "tiny.zip"
    path.write_bytes(create_zip(BEIR_MEMBERS))
    index.ingest(path, lexical_only=True)
    assert plait.evaluate(index, path, path, ["bm25"], measures=["nDCG@10"]).means["bm25"] == {"nDCG@10": 1}
