from types import SimpleNamespace

import pytest

from plait.errors import InputError
from plait.formats import open_corpus, read_qrels, read_queries
from plait.types import Document, Query

from .helpers import ContainsText, read_documents


@pytest.fixture
def register_dataset(tmp_path, monkeypatch):
    """Return a function that registers a dataset in an empty registry, so that nothing can be downloaded."""
    monkeypatch.setenv("IR_DATASETS_HOME", str(tmp_path / "home"))
    import ir_datasets

    monkeypatch.setattr(ir_datasets, "registry", ir_datasets.util.Registry())
    return lambda name, *parts: ir_datasets.registry.register(name, ir_datasets.Dataset(*parts))


def test_readers_dataset_id_return_documents_queries_and_judgments(register_dataset, write_file):
    from ir_datasets.formats import TrecQrels, TsvDocs, TsvQueries
    from ir_datasets.util import LocalDownload

    register_dataset(
        "weather/dev",
        TsvDocs(LocalDownload(write_file("d.tsv", "007\tRain falls\n"))),
        TsvQueries(LocalDownload(write_file("q.tsv", "1\train\n"))),
        TrecQrels(LocalDownload(write_file("qrels", "1 0 007 2\n")), {}),
    )
    assert open_corpus("weather/dev").name == "ir_datasets:weather/dev"
    assert (
        read_documents("weather/dev")
        == read_documents("ir_datasets:weather/dev")
        == [Document("007", "Rain falls")]
    )
    assert read_queries("weather/dev") == [Query("rain", "1")]
    assert read_qrels("weather/dev") == {"1": {"007": 2}}


def test_readers_failing_or_unknown_dataset_report_error(register_dataset):
    from ir_datasets.formats import GenericDoc

    def docs_iter():
        yield GenericDoc("1", "a")
        raise OSError("connection\nlost")

    register_dataset("flaky", SimpleNamespace(docs_handler=None, docs_iter=docs_iter))
    corpus = open_corpus("flaky")
    _, rejection = corpus
    assert (rejection.reason, corpus.complete) == (ContainsText("connection lost"), False)
    with pytest.raises(InputError, match="has no qrels"):
        read_qrels("flaky")
    with pytest.raises(InputError, match="no such file, directory or ir_datasets id"):
        open_corpus("unheard/of")
