"""MaxP scoring: a document that exceeds a model's input length gets the score of its best passage."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple, Protocol

import numpy as np

from plait.backends.documents import Span, StoredDocument
from plait.models.reranker import Reranker
from plait.models.tokenization.tokenizer import TokenCache
from plait.search.highlighting import select_best_spans
from plait.search.passage_cache import PassageScore
from plait.search.stages.base import BestSpan, Stage, StageContext
from plait.types import join_title_and_text

#: The maximum number of passages that are scored in one document.
MAX_PASSAGE_COUNT = 3
#: A text with more characters than this per token of the model's limit is too long without tokenizing it.
_MAX_CHARACTERS_PER_TOKEN = 8
#: The input length assumed for a model whose tokenizer is not available; about 512 tokens.
_ASSUMED_MAX_CHARACTERS = 2000
_MAX_MATCHING_FIELD_COUNT = 4


class ScoringModel(Hashable, Protocol):
    """A loaded cross-encoder, ColBERT model or wrapped `PairScorer`."""

    @property
    def name(self) -> str: ...

    def score(self, query: str, texts: Sequence[str], /) -> np.ndarray: ...


class DocumentScores(NamedTuple):
    #: By document ID.
    scores: dict[str, float]
    #: For the documents that were scored in passages.
    best_spans: list[BestSpan]


def score_max_passage(
    context: StageContext,
    model: ScoringModel,
    ids: Sequence[str],
    *,
    pipeline: Stage,
    token_cache: TokenCache,
    max_passage_count: int = MAX_PASSAGE_COUNT,
) -> DocumentScores:
    """Score a plain text in full if it fits the model, and any other by the best of a few passages.

    Args:
        context: The query, and the cache of scores that earlier stages computed.
        model: The scoring model.
        ids: The documents to score. Any that were deleted since retrieval are omitted from the result.
        pipeline: The pipeline that retrieved `ids`, for error messages.
        token_cache: Token IDs to share with other models that have the same vocabulary.
        max_passage_count: The number of passages to score in a long document, up to `MAX_PASSAGE_COUNT`.
    """
    scorer = model.name, max_passage_count
    cached = context.passage_cache.get_scores(scorer)
    documents = context.get_documents([id for id in ids if id not in cached], pipeline)
    cached |= _score_documents(context, model, documents, token_cache, max_passage_count)
    scored_ids = [id for id in ids if id in cached]
    return DocumentScores(
        {id: cached[id][0] for id in scored_ids},
        [BestSpan(scorer, id, span) for id in scored_ids if (span := cached[id][1])],
    )


def score_passages(
    context: StageContext,
    model: ScoringModel,
    passages: Sequence[tuple[StoredDocument, Span]],
    token_cache: TokenCache,
) -> list[float]:
    """Return the score of each passage, computing only those that no stage has computed for this query."""
    documents = {document.version.id: document for document, _ in passages}
    documents = {id: _add_matching_fields(context, document) for id, document in documents.items()}
    _run_model(context, model, {}, [(documents[d.version.id], span) for d, span in passages], token_cache)
    cached = context.passage_cache.get_span_scores(model.name)
    return [cached[document.version.id, span] for document, span in passages]


def _score_documents(
    context: StageContext,
    model: ScoringModel,
    documents: Sequence[StoredDocument],
    token_cache: TokenCache,
    max_passage_count: int,
) -> dict[str, PassageScore]:
    prefixed = {document.version.id: _add_matching_fields(context, document) for document in documents}
    # A structured document is scored by its sections even if it fits, so that the best one is known.
    plain_documents = [document for document in prefixed.values() if not document.packed_blocks]
    full_text_inputs = _encode_short_documents(model, context.parsed_query.text, plain_documents, token_cache)
    passages = [
        (prefixed[id], span)
        for document in documents
        if (id := document.version.id) not in full_text_inputs
        for span in _select_passages(context, document, max_passage_count)
    ]
    full_text_scores = _run_model(context, model, full_text_inputs, passages, token_cache)
    span_scores = context.passage_cache.get_span_scores(model.name)
    best_scores: dict[str, PassageScore] = {}
    for id, score in full_text_scores.items():
        best_scores[id] = score, None
        if len(spans := prefixed[id].spans) == 1:
            span_scores[id, spans[0]] = score
    # In ascending order, so that each document's highest score is assigned last.
    for id, span in sorted(((d.version.id, span) for d, span in passages), key=span_scores.__getitem__):
        best_scores[id] = span_scores[id, span], span
    return best_scores


def _run_model(
    context: StageContext,
    model: ScoringModel,
    full_text_inputs: Mapping[str, Any],
    passages: Sequence[tuple[StoredDocument, Span]],
    token_cache: TokenCache,
) -> dict[str, float]:
    """In one model call, cache the scores of `passages`, and return those of `full_text_inputs` by ID."""
    query, cached = context.parsed_query.text, context.passage_cache.get_span_scores(model.name)
    texts = {
        key: document.get_model_input(span)
        for document, span in passages
        if (key := (document.version.id, span)) not in cached
    }
    passage_windows = _encode_windows(model, query, list(texts.values()), token_cache)
    if not (inputs := [*full_text_inputs.values(), *chain.from_iterable(passage_windows)]):
        return {}
    scores = map(
        float, model.score_inputs(inputs) if isinstance(model, Reranker) else model.score(query, inputs)
    )
    full_text_scores = {id: next(scores) for id in full_text_inputs}
    for key, windows in zip(texts, passage_windows, strict=True):
        cached[key] = max(islice(scores, len(windows)))
    return full_text_scores


def _add_matching_fields(context: StageContext, document: StoredDocument) -> StoredDocument:
    """Prefix the title with the short fields that the query matches, so that the model sees a brand's hit."""
    if context.generation.settings.format_version == 1:
        return document
    fields = islice(context.matcher.iter_matching_fields(document), _MAX_MATCHING_FIELD_COUNT)
    if not (prefix := " ".join(f"{name}: {value}." for name, value in fields)):
        return document
    return replace(document, title=f"{prefix} {document.title}".rstrip())


def _encode_short_documents(
    model: ScoringModel, query: str, documents: Sequence[StoredDocument], token_cache: TokenCache
) -> dict[str, Any]:
    """Return, by ID, the model input of each document that fits: tokens for a `Reranker`, otherwise text."""

    def select_texts(max_characters: int) -> dict[str, str]:
        return {
            document.version.id: join_title_and_text(document.title, document.text)
            for document in documents
            if len(document.text) <= max_characters
        }

    if not isinstance(model, Reranker):
        return select_texts(_ASSUMED_MAX_CHARACTERS)
    texts = select_texts(model.manifest.max_tokens * _MAX_CHARACTERS_PER_TOKEN)
    pairs = model.tokenizer.encode_fitting_pairs(query, list(texts.values()), token_cache)
    return {id: pair for id, pair in zip(texts, pairs, strict=True) if pair}


def _encode_windows(
    model: ScoringModel, query: str, texts: Sequence[str], token_cache: TokenCache
) -> list[list[Any]]:
    """Return, for each text, the model inputs that together cover it."""
    if isinstance(model, Reranker) and texts:
        return model.tokenizer.encode_pair_windows(query, texts, token_cache)
    return [[text] for text in texts]


def _select_passages(context: StageContext, document: StoredDocument, max_count: int) -> list[Span]:
    if len(document.spans) <= max_count:
        return document.spans
    id, cached_spans = document.version.id, context.passage_cache.candidate_spans
    if id not in cached_spans:
        embedding = context.generation.settings.embedding
        vector = context.get_query_vector() if embedding and context.models.has_encoder(embedding) else None
        cached_spans[id] = select_best_spans(document, context.matcher, vector, MAX_PASSAGE_COUNT)
    return cached_spans[id][:max_count]
