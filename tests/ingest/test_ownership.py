"""Which source a document belongs to, and when another source may replace it."""

import json
import shutil

import pytest

import plait
from tests.support.helpers import build_index_flags, get_counts, read_contents, run_plait


@pytest.fixture
def index(create_index):
    index = create_index()
    index.ingest([], lexical_only=True)
    return index


@pytest.fixture
def write_directory(tmp_path):
    def write_directory(name, **texts):
        directory = tmp_path / name
        directory.mkdir(exist_ok=True)
        for stem, text in texts.items():
            (directory / f"{stem}.md").write_text(text)
        return directory

    return write_directory


def read_texts(index):
    return {id: text for id, (_, text, *_) in read_contents(index).items()}


@pytest.mark.parametrize("rebuild", [False, True], ids=["update", "rebuild"])
def test_path_id_of_another_source_is_rejected(index, write_directory, rebuild):
    first, second = write_directory("a", README="alpha"), write_directory("b", README="beta", usage="use")
    index.ingest(first)
    report = index.ingest(second, rebuild=rebuild)
    assert (get_counts(report), report.rejections[0].id) == ((1, 0, 1), "README.md")
    assert str(first) in report.rejections[0].reason
    assert get_counts(index.ingest(second / "README.md", rebuild=rebuild)) == (0, 0, 1)
    assert read_texts(index) == {"README.md": "alpha", "usage.md": "use"}


@pytest.mark.parametrize("source_name", [None, "manual"])
def test_path_id_of_source_without_path_is_rejected(index, write_directory, source_name):
    index.ingest([{"id": "README.md", "text": "alpha"}], source_name=source_name)
    assert get_counts(index.ingest(write_directory("b", README="beta"))) == (0, 0, 1)
    assert read_texts(index) == {"README.md": "alpha"}


def test_ingest_with_id_prefix_keeps_both_sources(index, backend_options, write_directory):
    first, second = write_directory("a", README="alpha"), write_directory("b", README="beta", old="old")
    index.ingest(first)
    assert (
        run_plait(
            "ingest", second, "--id-prefix", "b/", *build_index_flags(index, backend_options)
        ).returncode
        == 0
    )
    (second / "old.md").unlink()
    (second / "README.md").write_text("")
    report = index.ingest(second, id_prefix="b/", prune=True)
    assert (report.pruned, report.rejections[0].id) == (1, "b/README.md")
    assert read_texts(index) == {"README.md": "alpha", "b/README.md": "beta"}


def test_ingest_of_identical_file_keeps_first_owner(index, write_directory):
    first, second = write_directory("a", LICENSE="terms"), write_directory("b", LICENSE="terms", usage="use")
    index.ingest(first)
    assert get_counts(index.ingest(second)) == (1, 1, 0)
    (second / "LICENSE.md").unlink()
    assert (index.ingest(second, prune=True).pruned, index.count()) == (0, 2)


def test_same_file_updates_through_any_spelling(index, write_directory, tmp_path):
    directory = write_directory("a", README="first")
    (tmp_path / "link").symlink_to(directory)
    index.ingest(directory)
    sources = [directory / "README.md", directory, tmp_path / "link", directory / ".." / "a"]
    for number, source in enumerate(sources):
        write_directory("a", README=f"edit {number}")
        assert get_counts(index.ingest(source)) == (1, 0, 0)
    write_directory("a", README="named")
    assert get_counts(index.ingest(directory, source_name="manual")) == (1, 0, 0)


def test_file_moved_between_pruned_directories_changes_owner(index, write_directory):
    first, second = write_directory("a", guide="old", x="x"), write_directory("b", y="y")
    index.ingest(first, second)
    (first / "guide.md").unlink()
    write_directory("b", guide="new")
    report = index.ingest(first, second, prune=True)
    assert (get_counts(report), report.reassigned, index.get("guide.md").text) == ((1, 2, 0), 1, "new")


def test_explicit_id_updates_across_sources_and_is_counted(index, backend_options, tmp_path):
    first, second = tmp_path / "a.csv", tmp_path / "b.csv"
    first.write_text("id,text\nd1,old\nd2,kept\n")
    second.write_text("id,text\nd1,new\nd3,added\n")
    assert index.ingest(first).reassigned == 0
    report = json.loads(
        run_plait("ingest", second, "--json", *build_index_flags(index, backend_options)).stdout
    )
    assert (report["indexed"], report["reassigned"], index.get("d1").text) == (2, 1, "new")
    assert index.ingest(second).reassigned == 0


@pytest.mark.parametrize("is_working_directory", [False, True])
def test_prune_after_symlink_is_retargeted_deletes_removed_files(
    index, write_directory, tmp_path, monkeypatch, is_working_directory
):
    link = tmp_path / "current"
    for release in (write_directory("v1", a="old", withdrawn="text"), write_directory("v2", a="new")):
        link.unlink(missing_ok=True)
        link.symlink_to(release)
        if is_working_directory:
            monkeypatch.chdir(link)
            monkeypatch.setenv("PWD", str(link))
        report = index.ingest("." if is_working_directory else link, prune=True)
    assert (report.pruned, report.refused, read_texts(index)) == (1, None, {"a.md": "new"})


def test_prune_after_rename_reports_documents_of_the_old_name(index, write_directory, tmp_path):
    old = write_directory("v1", a="old", withdrawn="text")
    index.ingest(old)
    shutil.rmtree(old)
    new = write_directory("v2", a="new")
    report = index.ingest(new, prune=True)
    assert (get_counts(report), report.pruned, str(old) in report.refused) == ((1, 0, 0), 0, True)
    assert index.ingest(new, prune=True, source_name=str(old)).pruned == 1
    assert (index.ingest(new, prune=True).refused, read_texts(index)) == (None, {"a.md": "new"})


def test_ingest_with_input_as_rejections_file_raises(tmp_path, write_directory):
    index, directory = plait.Index(dir=tmp_path), write_directory("a", README="alpha", empty="")
    corpus, qrels, link = tmp_path / "a.csv", tmp_path / "a.qrels", tmp_path / "link"
    corpus.write_text("id,text\nd1,rain\nd2,\n")
    qrels.write_text("q1 0 d1 1\n")
    link.hardlink_to(corpus)
    for source, output, options in [
        (corpus, corpus, {"source_name": "named"}),
        (corpus, link, {}),
        (corpus, qrels, {"sample": 1, "qrels": qrels}),
        (corpus, qrels, {"expand": plait.Expansion(predictions=qrels)}),
        (directory, directory / "README.md", {}),
    ]:
        expected = output.read_text()
        with pytest.raises(plait.errors.InputError, match="rejections"):
            index.ingest(source, rejections=output, lexical_only=True, **options)
        assert output.read_text() == expected
