"""Ranks first the document whose ID or code is the whole query."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from plait.backends import codes
from plait.backends.requests import (
    AllOf,
    AnyId,
    AnyOf,
    AnyTerm,
    Condition,
    FilterRequest,
    LexicalRequest,
    Not,
    Request,
    SearchResponse,
    TextMatch,
    intersect_conditions,
)
from plait.backends.settings import Settings
from plait.search.fields import create_format1_error
from plait.search.ranking import Ranking, sort_by_score
from plait.search.stages.base import Retriever, Stage, StageContext, StageResult

_MAX_ID_CHARACTERS = 512
#: An ISBN with spaces has five words.
_MAX_WORD_COUNT = 6
#: Several words can be a code only if they have a digit, or end like a file name.
_MULTI_WORD_CODE_PATTERN = re.compile(r"\d|\w\.\w{1,5}$")
#: The exact ID must be among the hits, even if many IDs differ from it only in case and separators.
_MAX_SIMILAR_ID_COUNT = 100
#: An ID is sequential if this many of the four nearest numbers are IDs too.
_SEQUENTIAL_NEIGHBOR_COUNT = 2
#: Small numbers and years, which are too common in queries to be read as an ID.
_COMMON_NUMBER_RANGES = (range(100), range(1500, 2100))
#: Relative to the input's top score, and large enough to be distinct in float32 and in a run file.
_SCORE_MARGIN = 1e-3


@dataclass(frozen=True, kw_only=True, repr=False)
class CodeLookup(Retriever):
    """Returns the one document that the query identifies, if any. It is not part of the pipeline syntax."""

    name: ClassVar[str] = "code lookup"

    def build_requests(self, context: StageContext, length: int) -> Sequence[Request]:
        if not supports_exact_first(context.generation.settings):
            raise create_format1_error("exact_first")
        text = codes.strip_quotes(context.query.text)
        if not _can_be_code(text):
            return []
        code_condition = _build_term_condition(codes.encode_code_term(text))
        similar_id_condition = _build_term_condition(codes.encode_id_term(text))
        if (number := _parse_row_number(text)) is None:
            exact_id_condition = AnyId((text, context.query.text.strip()))
            id_condition: Condition = AnyOf((exact_id_condition, similar_id_condition))
        else:
            # A row number is certainly a code if the document repeats it in a field such as `sku`.
            id_condition = AnyOf((AllOf((AnyId((str(number),)), code_condition)), similar_id_condition))
        requests = [
            _build_request(_MAX_SIMILAR_ID_COUNT, id_condition, context.filter),
            _build_request(2, code_condition, context.filter),
        ]
        if number is not None and not any(number in numbers for numbers in _COMMON_NUMBER_RANGES):
            requests += _build_row_number_requests(number, context.filter)
        return requests

    def parse_responses(self, context: StageContext, responses: Sequence[SearchResponse]) -> Ranking:
        if not responses:
            return []
        ids, code_ids, *row_number_results = ([id for id, _ in response.hits] for response in responses)
        text = context.query.text
        exact_ids = [id for id in (text.strip(), codes.strip_quotes(text)) if id in ids]
        matching_ids = exact_ids[:1] or ids or code_ids
        if row_number_results and not matching_ids:
            number_ids, neighbor_ids, text_match_ids = row_number_results
            if len(neighbor_ids) < _SEQUENTIAL_NEIGHBOR_COUNT and not text_match_ids:
                matching_ids = number_ids
        return [(matching_ids[0], 1.0)] if len(matching_ids) == 1 else []


_CODE_LOOKUP = CodeLookup()


@dataclass(frozen=True, kw_only=True, repr=False)
class ExactFirst(Stage):
    """Ranks first the one document whose ID or code is the whole query, even if the input missed it."""

    name: ClassVar[str] = "exact_first"
    arity: ClassVar[tuple[int, int]] = (1, 1)

    def get_input_lengths(self, length: int) -> Sequence[int]:
        return [length]

    def iter_inputs(self, length: int) -> Iterator[tuple[Stage, int]]:
        yield from super().iter_inputs(length)
        # As an implicit input, the lookup shares the round trip of the other retrievers.
        yield _CODE_LOOKUP, 1

    def compute_ranking(self, context: StageContext, inputs: Sequence[Ranking], length: int) -> StageResult:
        return StageResult(move_to_top(inputs[0], find_exact_match(context)))


def find_exact_match(context: StageContext) -> str | None:
    """Return the ID of the document that `exact_first` ranks first, or None if the query identifies none."""
    return next((id for id, _ in context.get_ranking(_CODE_LOOKUP, 1)), None)


def move_to_top(ranking: Ranking, top_id: str | None) -> Ranking:
    """Return `ranking` with `top_id` first, scored just above the others, which keep their scores."""
    if top_id is None or (ranking and ranking[0][0] == top_id):
        return ranking
    top_score = ranking[0][1] if ranking else 1.0
    score = top_score + _SCORE_MARGIN * (abs(top_score) or 1.0)
    return sort_by_score([(top_id, score)]) + [hit for hit in ranking if hit[0] != top_id]


def supports_exact_first(settings: Settings) -> bool:
    """Return whether a generation with `settings` has indexed its documents' codes."""
    return settings.format_version >= 2


def add_exact_first(pipeline: Stage, settings: Settings) -> Stage:
    """Return `pipeline` with `exact_first` as its last stage, if `settings` support that."""
    if not supports_exact_first(settings):
        return pipeline
    return ExactFirst(inputs=(remove_exact_first(pipeline),))


def remove_exact_first(pipeline: Stage) -> Stage:
    """Return the input of `pipeline` if its last stage is `exact_first`, and otherwise `pipeline`."""
    return pipeline.inputs[0] if isinstance(pipeline, ExactFirst) else pipeline


def _can_be_code(text: str) -> bool:
    if not 0 < len(text) <= _MAX_ID_CHARACTERS:
        return False
    word_count = len(text.split())
    return word_count == 1 or (word_count <= _MAX_WORD_COUNT and bool(_MULTI_WORD_CODE_PATTERN.search(text)))


def _parse_row_number(text: str) -> int | None:
    digits = unicodedata.normalize("NFKC", text)
    return int(digits) if codes.is_row_number(digits) else None


def _build_term_condition(term: str | None) -> Condition:
    return AnyTerm((term,) if term else ())


def _build_request(limit: int, *conditions: Condition | None) -> Request:
    return FilterRequest(limit=limit, condition=intersect_conditions(*conditions))


def _build_row_number_requests(number: int, filter: Condition | None) -> list[Request]:
    """Return requests for the ID `number`, for its neighbors, and for other documents that mention it.

    The last two ignore `filter`, which does not change whether the IDs are row numbers.
    """
    has_id = AnyId((str(number),))
    neighbor_ids = tuple(str(number + offset) for offset in (-2, -1, 1, 2))
    text_match = TextMatch(LexicalRequest(limit=1, text=str(number), weights={"text": 1.0}))
    return [
        _build_request(1, has_id, filter),
        _build_request(_SEQUENTIAL_NEIGHBOR_COUNT, AnyId(neighbor_ids)),
        _build_request(1, text_match, Not(has_id)),
    ]
