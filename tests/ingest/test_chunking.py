import random
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import plait
from plait.ingest.chunking import split_tokens, split_words
from plait.ingest.embedding import embed_passages, split_documents
from plait.types import Document, join_title_and_text
from tests.support.helpers import read_stored_documents

PIECES = [
    "rain",
    "Falls",
    "antidisestablishmentarianism",
    "x" * 150,
    "3.5",
    "雨",
    "。",
    ". ",
    '!" ',
    "👩‍👧",
    "é",
]
texts = st.lists(st.sampled_from([*PIECES, " ", " ", " ", "\n", "\n\n", "\x00"]), max_size=200).map("".join)


@pytest.fixture(scope="module")
def model():
    return plait.Encoder()


def embed_document(document, encoder, passage_tokens):
    [passages] = split_documents([document], encoder, passage_tokens)
    return passages.spans, embed_passages([passages], encoder)[0]


def join_spans(text, spans):
    return "".join(text[start:end] for start, end in spans)


@given(texts, st.integers(1, 40), st.data())
def test_split_tokens_for_any_text_covers_all_tokens_within_limit(text, max_tokens, data):
    starts = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=100)))
    ranges = split_tokens(text, starts, max_tokens)
    assert [index for low, high in ranges for index in range(low, high)] == list(range(len(starts)))
    assert all(high - low <= max_tokens for low, high in ranges)
    assert all(low < high for low, high in ranges) or not starts
    one_paragraph = split_tokens(text.replace("\n", " "), starts, max_tokens)
    assert all(high - low >= max_tokens / 2 for low, high in one_paragraph[:-1])


def test_split_words_with_paragraphs_joins_only_short_ones():
    heading, first, second, last = "Rain\n\n", "one " * 12 + "\n\n", "two " * 45 + "\r\n \r\n", "Last words."
    text = heading + first + second + last
    passages = [text[start:end] for start, end in split_words(text, 40)]
    assert passages == [heading + first, "two " * 40, second[160:], last]
    assert split_words(text, 60) == [(0, len(text))]


@given(texts | st.text(), st.integers(1, 40))
def test_split_words_for_any_text_covers_all_characters(text, max_tokens):
    spans = split_words(text, max_tokens)
    assert join_spans(text, spans) == text
    assert all(len(text[start:end].split()) <= max_tokens for start, end in spans)


@given(text=texts, title=st.sampled_from(["", "Weather", "long title " * 40]))
def test_split_documents_for_any_text_embeds_all_tokens_within_limit(model, text, title):
    inputs = []

    def record_inputs(passages):
        inputs.extend(list(input_ids.ids) for input_ids in passages)
        return np.zeros((len(passages), 1))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model, "encode_passages", record_inputs)
        spans, vectors = embed_document(Document("a", text, title), model, 32)
    assert join_spans(text, spans) == text
    assert len(spans) == len(vectors)
    assert max(map(len, inputs)) <= 32
    expected = model.tokenizer.tokenize_with_offsets([text])[0].ids
    # Each passage is [CLS], the same share of the title, its own tokens and [SEP].
    head, uneven = divmod(sum(len(input_ids) - 2 for input_ids in inputs) - len(expected), len(inputs))
    assert not uneven
    assert [token for input_ids in inputs for token in input_ids[1 + head : -1]] == expected


def test_split_documents_with_title_prefixes_passages_of_full_sentences(model):
    text = " ".join(
        f"The gauge at station {number} measured heavy rainfall overnight." for number in range(30)
    )
    spans, vectors = embed_document(Document("a", text, "Weather"), model, 48)
    assert len(spans) > 5
    assert all(text[start:end].rstrip().endswith("overnight.") for start, end in spans)
    alone = model.encode_documents([join_title_and_text("Weather", text[start:end]) for start, end in spans])
    assert np.vecdot(alone, vectors).min() > 0.999


@pytest.mark.parametrize(
    ("sentence", "max_tokens"),
    [("One two three. ", 7), ("lost its space.They ", 8), ("雨が降る。", 12), ("a b c\n", 7)],
)
def test_split_words_with_sentence_punctuation_splits_after_it(sentence, max_tokens):
    text = sentence * 20
    spans = split_words(text, max_tokens)
    assert len(spans) > 5
    assert all(set(text[end - 6 : end]) & set(".。\n") for _, end in spans[:-1])
    assert all(end == start for (_, end), (start, _) in pairwise(spans))


FACT = "The lighthouse keeper hid the brass telescope under the kitchen stairs."


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    """Embedding it takes a while, so that is done once, and each backend is given the result."""
    rng = random.Random(0)
    words = ["market", "price", "grain", "trade", "tax", "bank", "loan", "wage", "rose", "fell"]
    sentences = [" ".join(rng.choices(words, k=10)).capitalize() + "." for _ in range(5000)]
    index = plait.Index("book", dir=tmp_path_factory.mktemp("book"))
    index.ingest(
        [
            {"id": "book", "title": "Annals", "text": " ".join(sentences) + f"\n\n{FACT}"},
            {"id": "bees", "text": "Whoever tends bees needs a veil."},
            {"id": "opening", "title": "Annals", "text": " ".join(sentences[:200])},
            {"id": "stars", "text": "Saturn's rings can be seen on a clear night."},
            {"id": "soup", "text": "A good kitchen needs one large pot for soup."},
        ]
    )
    return index


def test_search_for_fact_after_50_000_words_returns_that_passage(book, create_index):
    index, documents = create_index(), read_stored_documents(book)
    assert len(documents["book"].text.split()) > 50_000
    with index.backend.open_writer() as writer:
        generation = writer.create_first_generation(book.backend.get_active_generation().settings)
        assert generation.write_documents(list(documents.values())) == {}
        generation.commit()
    query = "where did the lighthouse keeper hide the telescope"
    for pipeline in ("bm25", "dense", "rerank(rrf(bm25, dense))"):
        hits = index.search(query, pipeline)
        assert [hit.id for hit in hits].count("book") == 1
        assert (hits[0].id, FACT in hits[0].passage) == ("book", True), pipeline
    # The reranker's score is that of the passage with the fact, which no other passage comes near.
    assert hits[0].score == pytest.approx(
        plait.Reranker().score(query, [f"Annals {hits[0].passage}"])[0], abs=0.05
    )
    assert hits[0].score > 0


def test_ingest_over_passage_limit_rejects_before_embedding(tmp_path, encoder):
    index = plait.Index(dir=tmp_path, model=encoder)
    records = [{"id": "long", "text": "rain " * 10_001}, {"id": "short", "text": "fog"}]
    report = index.ingest(records, passage_tokens=1)
    assert ([rejection.id for rejection in report.rejections], encoder.texts) == (["long"], ["fog"])
