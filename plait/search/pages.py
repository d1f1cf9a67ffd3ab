"""Selects the page of hits, the facets and the notes for each query of a batch, or for no query."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from plait.backends.requests import (
    MAX_RESULT_WINDOW,
    AnyId,
    Condition,
    FilterRequest,
    intersect_conditions,
)
from plait.errors import format_option
from plait.search.collapse import Collapser, collapse_ranking, create_group_encoder
from plait.search.executor import BatchContext, PipelineExecutor, run_retrievers
from plait.search.facets import count_matches
from plait.search.fields import create_format1_error, get_facet_prefix, get_sort_prefixes
from plait.search.match_set import (
    DEFAULT_MATCH_DEPTH,
    build_match_condition,
    get_all_passing_hits,
    get_passing_hits,
)
from plait.search.options import SearchOptions
from plait.search.ranking import Ranking
from plait.search.results import Hits, build_ranked_hits, build_unranked_hits
from plait.search.sorting import SortKey, fetch_sorted_ids
from plait.search.stages.base import Retriever, Stage
from plait.search.stages.exact_first import remove_exact_first
from plait.search.trace import SearchTrace, record_timing
from plait.types import Hit


@dataclass
class _Selection:
    """What is known of one page before its documents are fetched."""

    #: The hits from the first rank up to the end of the page.
    ranking: Ranking = field(default_factory=list)
    total: int | None = None
    facets: dict[str, dict[str, int]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def search_pages(
    executors: Sequence[PipelineExecutor], pipeline: Stage, options: SearchOptions
) -> list[Hits]:
    """Run `pipeline` on new executors of one batch, and return a page for each."""
    batch = executors[0].batch
    selector = _PageSelector(batch, options)
    if options.sort is None:
        length = options.length if options.collapse is None else DEFAULT_MATCH_DEPTH
        with_documents = isinstance(remove_exact_first(pipeline), Retriever) and length <= 2 * options.limit
        run_retrievers(executors, pipeline, length, with_documents=with_documents)
    selections = [selector.select_query_hits(executor, pipeline) for executor in executors]
    rankings = [selection.ranking[options.offset :] for selection in selections]
    with record_timing([executor.trace for executor in executors], "fetch documents", ()):
        batch.fetch_documents(id for ranking in rankings for id, _ in ranking)
    return [
        _create_page(
            build_ranked_hits(executor, pipeline, ranking),
            selection,
            pipeline.expression,
            executor.trace,
            options,
        )
        for executor, selection, ranking in zip(executors, selections, rankings, strict=True)
    ]


def browse_page(batch: BatchContext, options: SearchOptions) -> Hits:
    """Return a page of the documents that pass the batch's filter."""
    selector, selection, trace = _PageSelector(batch, options), _Selection(), SearchTrace()
    selection.ranking = selector.sort_matches(batch.filter, trace, scores={})
    selector.add_counts(selection, batch.filter, trace)
    ids = [id for id, _ in selection.ranking[options.offset :]]
    with record_timing([trace], "fetch documents", ()):
        batch.fetch_documents(ids)
    return _create_page(build_unranked_hits(batch, ids), selection, "", trace, options)


class _PageSelector:
    """Applies `options`, whose fields it resolves once for the batch's generation.

    Raises:
        InputError: An option names a field that no document has.
        UnsupportedError: The generation's format does not support an option.
    """

    def __init__(self, batch: BatchContext, options: SearchOptions) -> None:
        self._batch, self._options = batch, options
        generation, sort, collapse = batch.generation, options.sort, options.collapse
        if generation.settings.format_version == 1 and (options.facets or sort):
            option = format_option("facets", "--facet") if options.facets else format_option("sort")
            raise create_format1_error(f"The option {option}")
        self._facet_prefixes = {field: get_facet_prefix(generation, field) for field in options.facets}
        self._sort_key = SortKey(get_sort_prefixes(generation, sort.field), sort.descending) if sort else None
        self._group_encoder = create_group_encoder(generation, collapse) if collapse else None

    def select_query_hits(self, executor: PipelineExecutor, pipeline: Stage) -> _Selection:
        options, selection = self._options, _Selection()
        if options.sort is None:
            if collapser := self._create_collapser():
                selection.ranking = collapse_ranking(executor, pipeline, collapser, options.min_score)
            else:
                selection.ranking = get_passing_hits(executor, pipeline, options.length, options.min_score)
        if options.sort or options.facets:
            scores: dict[str, float] = {}
            if options.min_score is None:
                condition = build_match_condition(executor, pipeline)
            else:
                scores = dict(get_all_passing_hits(executor, pipeline, options.min_score))
                condition = AnyId(tuple(scores))
            if len(scores) == MAX_RESULT_WINDOW:
                selection.notes.append(
                    f"Only the first {MAX_RESULT_WINDOW:,} hits at or above {format_option('min_score')} "
                    "are counted and sorted; raise the threshold, or narrow the search."
                )
            if options.sort:
                selection.ranking = self.sort_matches(condition, executor.trace, scores)
            self.add_counts(selection, condition, executor.trace)
        if not selection.ranking:
            selection.notes += explain_missing_phrases(executor)
        return selection

    def sort_matches(
        self, condition: Condition | None, trace: SearchTrace, scores: dict[str, float]
    ) -> Ranking:
        """Return the documents that match `condition` in sort order. Those not in `scores` score 0."""

        def fetch_hits(exclusion: Condition | None, length: int) -> Ranking:
            remaining = intersect_conditions(condition, exclusion)
            ids = fetch_sorted_ids(self._batch, remaining, self._sort_key, length)
            return [(id, scores.get(id, 0.0)) for id in ids]

        collapser = self._create_collapser()
        with record_timing([trace], "sort + collapse" if collapser else "sort", ()):
            if collapser is None:
                return fetch_hits(None, self._options.length)
            collapser.add_remaining_hits(fetch_hits)
            return collapser.ranking

    def add_counts(self, selection: _Selection, condition: Condition | None, trace: SearchTrace) -> None:
        limit = self._options.facet_limit
        with record_timing([trace], "count matches", ()):
            counts = count_matches(self._batch, condition, self._facet_prefixes, limit)
        selection.total, selection.facets = counts.total, counts.facets
        selection.notes += [
            f"The facet {field!r} lists only its {limit:,} most frequent values; "
            f"raise {format_option('facet_limit')} for more."
            for field in counts.truncated_fields
        ]

    def _create_collapser(self) -> Collapser | None:
        encoder = self._group_encoder
        return Collapser(self._batch, encoder, self._options.length) if encoder else None


def explain_missing_phrases(executor: PipelineExecutor) -> list[str]:
    """Return a note if the required phrases, rather than the filter or `min_score`, exclude all documents."""
    if not (phrases := executor.parsed_query.required_phrases):
        return []
    with_phrases, without_phrases = executor.generation.execute_requests(
        [FilterRequest(condition=condition, limit=1) for condition in (executor.condition, executor.filter)]
    )
    if with_phrases.hits or not without_phrases.hits:
        return []
    subject = "No document" if executor.filter is None else "No document that passes the filter"
    noun = "the phrase" if len(phrases) == 1 else "all of the phrases"
    quoted = ", ".join(f'"{phrase.text}"' + (f"~{phrase.slop}" if phrase.slop else "") for phrase in phrases)
    return [f"{subject} contains {noun} {quoted}; remove the quotes to widen the search."]


def sum_timings(trace: SearchTrace) -> dict[str, float]:
    """Return the total seconds of each step."""
    seconds: dict[str, float] = {}
    for timing in trace.timings:
        seconds[timing.label] = seconds.get(timing.label, 0.0) + timing.seconds
    return seconds


def _create_page(
    hits: list[Hit], selection: _Selection, pipeline: str, trace: SearchTrace, options: SearchOptions
) -> Hits:
    return Hits(
        hits if options.include_text else [replace(hit, text="") for hit in hits],
        pipeline=pipeline,
        seconds=sum_timings(trace),
        ended=len(selection.ranking) < options.length,
        offset=options.offset,
        total=selection.total,
        facets=selection.facets,
        notes=selection.notes,
    )
