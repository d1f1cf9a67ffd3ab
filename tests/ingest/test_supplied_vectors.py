"""Supplied vectors survive whatever does not ask to replace them."""

import pytest

import plait
from plait.errors import InputError
from tests.support.helpers import CountingEncoder, get_counts, read_contents, read_stored_documents

WORDS = ["cat", "dog", "bird"]


@pytest.fixture
def records(encoder):
    vectors = encoder.encode_queries(WORDS)
    return [
        {"id": word, "text": "a photo", "vector": vectors[position]} for position, word in enumerate(WORDS)
    ]


@pytest.fixture
def index(create_index, encoder, records):
    index = create_index(model=encoder)
    index.ingest(records)
    return index


def count_exact_matches(index):
    best_hits = {word: index.search(word, "dense")[0] for word in WORDS}
    return sum(hit.id == word and hit.score > 0.99 for word, hit in best_hits.items())


def test_rebuild_with_new_passage_length_keeps_supplied_vectors(index, records):
    assert index.ingest(rebuild=True, passage_tokens=100).embedded == 0
    assert (count_exact_matches(index), get_counts(index.ingest(records))) == (3, (0, 3, 0))


def test_rebuild_with_new_model_replaces_supplied_vectors_only_on_request(index, records):
    expected, model = read_contents(index), CountingEncoder("new")
    with pytest.raises(InputError, match="ignore_vectors"):
        index.ingest(rebuild=True, model=model)
    assert read_contents(index) == expected
    assert index.ingest(rebuild=True, model=model, ignore_vectors=True).embedded == 3
    assert (get_counts(index.ingest(records)), count_exact_matches(index)) == ((3, 0, 0), 3)


def test_rebuild_with_new_model_and_new_vectors_succeeds(index, records):
    assert index.ingest(records, rebuild=True, model=CountingEncoder("new")).embedded == 0
    assert count_exact_matches(index) == 3


def test_ingest_after_lexical_only_period_restores_supplied_vectors(create_index, encoder, records):
    index = create_index()
    index.ingest(records, lexical_only=True)
    index.ingest(rebuild=True, model=encoder)
    assert (get_counts(index.ingest(records)), count_exact_matches(index)) == ((3, 0, 0), 3)


def test_ingest_with_replaced_vector_under_old_fingerprint_restores_it(index, records):
    documents = read_stored_documents(index)
    documents["cat"].packed_vectors = documents["dog"].packed_vectors
    with index.backend.open_writer() as writer:
        generation = writer.get_active_generation()
        generation.write_documents([documents["cat"]])
        generation.commit()
    assert (get_counts(index.ingest(records)), count_exact_matches(index)) == ((1, 2, 0), 3)


def test_cluster_source_with_vectors_of_other_model_raises(direct_index, url, encoder, records, tmp_path):
    direct_index.ingest(records, model=encoder)
    target = plait.Index("copy", dir=tmp_path, model=CountingEncoder("other"))
    with pytest.raises(InputError, match=encoder.identity):
        target.ingest(target.cluster_source(direct_index.name, url))
    assert target.ingest(target.cluster_source(direct_index.name, url), ignore_vectors=True).embedded == 3
