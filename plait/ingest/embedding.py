"""Converts documents to passages and vectors."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from plait.errors import ModelError
from plait.ingest.chunking import convert_to_spans, split_document_words, split_tokens
from plait.ingest.section_chunking import split_sections
from plait.models.adapters import EncoderAdapter
from plait.models.encoder import Encoder
from plait.models.registry import AnyEncoder
from plait.types import Document, EmbeddingConfig, Span, join_title_and_text
from plait.utils.outline import Outline
from plait.utils.vectors import l2_normalize

#: Words in a passage where no model's tokens can be counted; about 256 tokens of English.
DEFAULT_PASSAGE_WORDS = 180
MIN_PASSAGE_TOKENS = 32
#: A model with a very long window would average a chapter into one vector.
MAX_DEFAULT_PASSAGE_TOKENS = 512


class Passages(NamedTuple):
    """One document's passages. `inputs` are tokenized for an `Encoder`, and texts for any other encoder."""

    spans: list[Span]
    inputs: list[Any]


def create_embedding_config(encoder: AnyEncoder, passage_tokens: int | None) -> EmbeddingConfig:
    """Return what a new index records about `encoder`."""
    if isinstance(encoder, EncoderAdapter):
        dimension = encoder.encode_queries(["dimension"]).shape[1]
        return EmbeddingConfig(encoder.name, None, dimension, passage_tokens or DEFAULT_PASSAGE_WORDS)
    manifest = encoder.manifest
    if passage_tokens and not MIN_PASSAGE_TOKENS <= passage_tokens <= manifest.max_tokens:
        raise ModelError(
            f"passage_tokens must be from {MIN_PASSAGE_TOKENS} to {manifest.max_tokens} for {encoder.name}, "
            f"got {passage_tokens}."
        )
    tokens = passage_tokens or min(manifest.max_tokens, MAX_DEFAULT_PASSAGE_TOKENS)
    prompts = encoder.query_prompt, encoder.document_prompt
    return EmbeddingConfig(encoder.name, manifest.revision, manifest.dimension, tokens, *prompts)


def split_documents(
    documents: Sequence[Document], encoder: AnyEncoder, passage_tokens: int
) -> list[Passages]:
    """Split each document into passages, each preceded by the document's title and the headings above it."""
    if isinstance(encoder, Encoder):
        return _split_on_tokens(documents, encoder, passage_tokens)
    splits = []
    for document in documents:
        spans = split_document_words(document, passage_tokens)
        outline = Outline(document.text, document.blocks)
        splits.append(Passages(spans, [outline.get_model_input(document.title, *span) for span in spans]))
    return splits


def embed_passages(splits: Sequence[Passages], encoder: AnyEncoder) -> list[np.ndarray]:
    """Return one matrix for each document, with a row for each passage."""
    if not splits:
        return []
    inputs = [passage for passages in splits for passage in passages.inputs]
    encode = encoder.encode_passages if isinstance(encoder, Encoder) else encoder.encode_documents
    return np.split(encode(inputs), np.cumsum([len(passages.spans) for passages in splits])[:-1])


def prepare_supplied_vector(document: Document, encoder: AnyEncoder) -> np.ndarray:
    """Return `document.vector` as a matrix of one row, normalized if the model compares by cosine."""
    vectors = np.asarray([document.vector], np.float32)
    by_cosine = isinstance(encoder, EncoderAdapter) or encoder.manifest.normalized
    return l2_normalize(vectors) if by_cosine else vectors


def _split_on_tokens(documents: Sequence[Document], encoder: Encoder, passage_tokens: int) -> list[Passages]:
    max_tokens = encoder.tokenizer.max_text_tokens - (encoder.manifest.max_tokens - passage_tokens)
    plain_documents = [document for document in documents if not document.blocks]
    plain_splits = iter(_split_plain_texts(plain_documents, encoder, max_tokens))
    return [
        _split_structured_text(document, encoder, max_tokens) if document.blocks else next(plain_splits)
        for document in documents
    ]


def _split_structured_text(document: Document, encoder: Encoder, max_tokens: int) -> Passages:
    tokenizer, text = encoder.tokenizer, document.text
    outline = Outline(text, document.blocks)
    readable_spans = list(outline.iter_readable_spans(0, len(text)))
    encodings = tokenizer.tokenize_with_offsets([text[start:end] for start, end in readable_spans])
    ids = [id for encoding in encodings for id in encoding.ids]
    # Some tokenizers include the preceding space in a word, which belongs to the passage after a boundary.
    token_starts = sorted(
        offset + start + (end - start > 1 and text[offset + start].isspace())
        for (offset, _), encoding in zip(readable_spans, encodings, strict=True)
        for start, end in encoding.offsets
    )

    @cache
    def tokenize_prefix(prefix: str) -> list[int]:
        return tokenizer.tokenize_to_ids([prefix])[0] if prefix else []

    def get_prefix_ids(start: int) -> list[int]:
        context = encoder.document_prompt + outline.get_context(document.title, start)
        header = outline.get_table_header(start)
        return tokenize_prefix(context)[: max_tokens // 3] + tokenize_prefix(header)[: max_tokens // 2]

    spans = split_sections(outline, token_starts, lambda start: max_tokens - len(get_prefix_ids(start)))
    inputs = []
    for start, end in spans:
        passage_ids = ids[bisect_left(token_starts, start) : bisect_left(token_starts, end)]
        model_input = outline.get_model_input(document.title, start, end)
        inputs.append(
            tokenizer.build_text_input(model_input, (get_prefix_ids(start) + passage_ids)[:max_tokens])
        )
    return Passages(spans, inputs)


def _split_plain_texts(documents: Sequence[Document], encoder: Encoder, max_tokens: int) -> list[Passages]:
    tokenizer, prompt = encoder.tokenizer, encoder.document_prompt
    full_texts = [join_title_and_text(document.title, document.text) for document in documents]
    encodings = tokenizer.tokenize_with_offsets([prompt + full_text for full_text in full_texts])
    splits = []
    for document, full_text, encoding in zip(documents, full_texts, encodings, strict=True):
        ids, text = encoding.ids, document.text
        if len(ids) <= max_tokens:
            splits.append(Passages([(0, len(text))], [tokenizer.build_text_input(full_text, ids)]))
            continue
        text_offset = len(prompt) + len(full_text) - len(text)
        offsets = encoding.offsets
        title_token_count = bisect_left(offsets, text_offset + 1, key=lambda offset: offset[1])
        text_ids = ids[title_token_count:]
        token_starts = [max(start - text_offset, 0) for start, _ in offsets[title_token_count:]]
        # A very long title is truncated in favor of the text; BM25 still indexes all of it.
        title_ids = ids[: min(title_token_count, max(max_tokens // 2, max_tokens - len(text_ids)))]
        ranges = split_tokens(text, token_starts, max_tokens - len(title_ids))
        spans = convert_to_spans(text, token_starts, ranges)
        inputs = [
            tokenizer.build_text_input(
                join_title_and_text(document.title, text[start:end]), title_ids + text_ids[low:high]
            )
            for (start, end), (low, high) in zip(spans, ranges, strict=True)
        ]
        splits.append(Passages(spans, inputs))
    return splits
