"""doc2query, with a small general T5 in place of the published model."""

from dataclasses import replace

import pytest

import plait
from plait.models.doc2query import QueryGenerator
from tests.support.helpers import (
    build_reference_contents,
    get_counts,
    get_ids,
    read_contents,
    read_stored_documents,
    run_plait,
    write_jsonl,
)

T5 = plait.Expansion(queries=2, model="google/flan-t5-small")
RECORDS = [
    {"id": "rain", "text": "Clouds release water when their droplets grow heavy."},
    {"id": "bread", "text": "Dough rises because yeast makes gas."},
    {"id": "plain", "text": "Nothing was predicted for this one."},
]


@pytest.fixture
def predictions(tmp_path):
    file = tmp_path / "predictions.tsv"
    file.write_text(
        "rain\tcheap violin lessons\nbread\tsourdough\nrain\twhy do clouds make precipitation\nabsent\tx\n"
    )
    return file


@pytest.fixture
def generator_inputs(monkeypatch):
    """The texts that reach the generator, whether or not its own cache has them."""
    texts, generate = [], QueryGenerator.generate

    def record_inputs(self, passages, *arguments):
        texts.extend(passages)
        return generate(self, passages, *arguments)

    monkeypatch.setattr(QueryGenerator, "generate", record_inputs)
    return texts


def read_expansions(index):
    return {id: document.expansions for id, document in read_stored_documents(index).items()}


def test_expansion_with_predictions_is_searched_but_not_embedded_or_returned(
    create_index, encoder, predictions
):
    index = create_index(model=encoder)
    index.ingest(RECORDS)
    before = {id: parts[:-1] for id, parts in read_contents(index).items()}
    report = index.ingest(RECORDS, expand=plait.Expansion(predictions=predictions))
    assert (get_counts(report), report.embedded) == ((2, 1, 0), 0)
    [hit] = index.search("precipitation", "bm25")
    assert (hit.id, "precipitation" in str(hit.to_json())) == ("rain", False)
    assert index.search("precipitation", "bm25(expansions=0)") == []
    assert {id: parts[:-1] for id, parts in read_contents(index).items()} == before
    assert get_counts(index.ingest(RECORDS, expand=plait.Expansion(predictions=predictions))) == (0, 3, 0)


def test_expansion_after_text_change_is_dropped(create_index, predictions):
    index = create_index()
    index.ingest(RECORDS, lexical_only=True, expand=plait.Expansion(predictions=predictions))
    index.ingest([{**RECORDS[0], "year": 2020}, {"id": "bread", "text": "Another text."}])
    index.ingest(rebuild=True, analyzer="standard")
    assert get_ids(index.search("precipitation sourdough")) == ["rain"]


def test_expansion_with_keep_drops_lowest_scoring_queries(tmp_path, predictions):
    index = plait.Index(dir=tmp_path)
    file = write_jsonl(tmp_path / "corpus.jsonl", RECORDS)
    options = ["--lexical-only", "--expand-from", predictions, "--expand-keep", 0.5]
    assert run_plait("ingest", file, *options, "--dir", tmp_path).returncode == 0
    assert read_expansions(index) == {
        "rain": ("why do clouds make precipitation",),
        "bread": ("sourdough",),
        "plain": (),
    }


def test_expansion_on_later_ingest_generates_only_for_new_documents(
    create_index, encoder, generator_inputs, tmp_path
):
    index = create_index(model=encoder)
    index.ingest(RECORDS[:2], expand=T5)
    assert generator_inputs == encoder.texts == [record["text"] for record in RECORDS[:2]]
    first = read_expansions(index)
    assert list(first["rain"]) == QueryGenerator(T5.model).generate([RECORDS[0]["text"]], 2, 0)[0]
    assert "rain" in get_ids(index.search(" ".join(first["rain"]), "bm25(text=0)"))

    generator_inputs.clear()
    assert get_counts(index.ingest(RECORDS[:2], expand=T5)) == (0, 2, 0)
    index.ingest([{**RECORDS[0], "year": 2020}])
    index.ingest(RECORDS[:2], rebuild=True, analyzer="standard")
    assert (generator_inputs, read_expansions(index)) == ([], first)

    index.ingest(RECORDS)
    assert generator_inputs == [RECORDS[2]["text"]]
    assert read_contents(index) == build_reference_contents(tmp_path, RECORDS, model=encoder, expand=T5)


def test_expansion_with_new_settings_replaces_queries_of_all_passages(tmp_path, encoder):
    index = plait.Index(dir=tmp_path, model=encoder)
    records = [{"id": "two", "text": f"{RECORDS[0]['text']} {RECORDS[1]['text']}"}]
    index.ingest(records, expand=T5, passage_tokens=9)
    first = read_expansions(index)["two"]
    report = index.ingest(records, expand=replace(T5, seed=1))
    assert (len(first), get_counts(report), report.embedded) == (4, (1, 0, 0), 0)
    assert read_expansions(index)["two"] != first
    index.ingest(records, expand=replace(T5, keep=0.5))
    assert len(selected := read_expansions(index)["two"]) == 2
    assert set(selected) <= set(first)
