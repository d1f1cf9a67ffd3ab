"""Scores several systems on the same queries."""

import logging
import time
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from plait.errors import InputError, format_option
from plait.eval.identical_ids import describe_identical_ids
from plait.eval.measures import Measure, Scorer, parse_measures
from plait.eval.report import Report
from plait.eval.results import STORED_HIT_COUNT, Sweep, SystemResult
from plait.eval.significance import normalize_test_name
from plait.eval.systems import RetrieverFunction, SystemsSource, convert_to_ranking, is_pipeline, name_systems
from plait.eval.topics import Topics, describe_id_mismatch
from plait.formats.runs import stream_run
from plait.formats.source_types import QrelsSource, QueriesSource, RunSource
from plait.search.ranking import Ranking, sort_by_score
from plait.types import Progress, ignore_progress

if TYPE_CHECKING:
    from plait.index import Index
    from plait.search.stages.base import Stage

logger = logging.getLogger(__name__)
_DEFAULT_HIT_COUNT = 100
#: The number of retrieved ids that are compared with the judgments before an id mismatch is reported.
_MAX_CHECKED_ID_COUNT = 100_000


def evaluate(
    index: Index | None,
    queries: QueriesSource | None,
    qrels: QrelsSource,
    systems: SystemsSource = ("default",),
    *,
    measures: str | Iterable[str] | None = None,
    limit: int | None = None,
    test: str = "t",
    alpha: float = 0.05,
    sweeps: bool = True,
    query_field: str | Sequence[str] | None = None,
    ignore_identical_ids: bool | None = None,
    progress: Progress = ignore_progress,
) -> Report:
    """Score each system, and compare it with the first.

    Args:
        index: The index that pipelines search. It may be None if no system is a pipeline.
        queries: The queries; those that `qrels` judges are evaluated. If every system is a run it may be
            None, which evaluates every judged query.
        qrels: The relevance judgments.
        systems: A list, or a mapping from names, of pipelines (expressions or stages), runs (paths, mappings
            or DataFrames) and callables `retriever(query, k)`. The first is the baseline.
        measures: Names such as `nDCG@10` or `AP(rel=2)`. The default is nDCG@10, RR@10, AP, P@10 and R@100.
        limit: The number of hits requested from pipelines and callables. The default is 100, or the
            largest cutoff in `measures` if that is larger.
        test: The paired significance test: "t", "randomisation" or "wilcoxon".
        alpha: The significance level. Confidence intervals are at 1 - `alpha`.
        sweeps: Whether to also score the pipelines at other fusion weights and rerank depths.
        query_field: The topic field or column with the query's text, such as "description", or several.
        ignore_identical_ids: Whether to remove a hit that has its query's id, unless it is judged relevant.
            None does so for a BEIR collection.
        progress: Called as `progress(task, completed_count, total_count)`.

    Returns:
        The report. Printing it shows the scorecard.

    Raises:
        InputError: An argument or an input file is invalid, or no query id matches the judgments.
        PlaitError: A pipeline failed; see `Index.search`.
    """
    parsed_measures = parse_measures(measures)
    test = normalize_test_name(test)
    if not 0 < alpha < 1:
        raise InputError(f"alpha must be > 0 and < 1, got {alpha}.")
    sources = name_systems(systems)
    if limit is None:
        limit = max(_DEFAULT_HIT_COUNT, *(measure.cutoff or 0 for measure in parsed_measures))
    elif not isinstance(limit, int) or limit < 1:
        raise InputError(f"limit must be an integer >= 1, got {limit!r}.")
    pipelines = {name: source for name, source in sources.items() if is_pipeline(source)}
    for name, source in sources.items():
        if name in pipelines and index is None:
            raise InputError(
                f"The pipeline {name} needs an index, got index=None. If it is a run file, write ./{name}."
            )
        if queries is None and (name in pipelines or callable(source)):
            raise InputError(f"The system {name} needs the query texts; pass {format_option('queries')}.")

    topics = Topics.read(queries, qrels, query_field=query_field, ignore_identical_ids=ignore_identical_ids)
    evaluator = _Evaluator(topics, parsed_measures, limit, progress)
    results = {name: SystemResult(name) for name in sources}
    # Pipelines are the slowest systems, so they run after every other input has been validated.
    for name, source in sources.items():
        if name in pipelines:
            continue
        if callable(source):
            evaluator.score_callable(results[name], source)
        else:
            evaluator.score_run(results[name], source)
    sweep_results = (
        evaluator.score_pipelines(index, results, pipelines, sweeps) if index and pipelines else []
    )

    warnings = [
        warning
        for name, system in results.items()
        for warning in (
            _build_coverage_warning(system, topics),
            describe_identical_ids(name, system.rankings, topics),
            evaluator.notes.get(name),
        )
        if warning
    ]
    for warning in warnings:
        logger.warning(warning)
    return Report(
        systems=results,
        measures=list(map(str, parsed_measures)),
        qrels=topics.qrels,
        queries=topics.texts,
        counts=topics.counts,
        test=test,
        alpha=alpha,
        sweeps=sweep_results,
        warnings=warnings,
        index=index,
    )


class _Evaluator:
    """Gets each system's rankings, and records them and their measures in its `SystemResult`."""

    def __init__(self, topics: Topics, measures: Sequence[Measure], limit: int, progress: Progress) -> None:
        self._topics = topics
        self._scorers = {str(measure): Scorer(measure, topics.qrels) for measure in measures}
        self._limit = limit
        self._request_limit = topics.get_request_limit(limit)
        self._progress = progress
        #: A warning by system name.
        self.notes: dict[str, str] = {}

    def score_run(self, system: SystemResult, run: RunSource) -> None:
        qrels, unjudged_query_ids = self._topics.qrels, []
        for query_id, scores in stream_run(run):
            if query_id in qrels:
                ranking = self._topics.remove_identical_id(query_id, sort_by_score(scores.items()))
                self._record_ranking(system, query_id, ranking)
                self._progress(system.name, len(system.rankings), len(qrels))
            else:
                unjudged_query_ids.append(query_id)
        if unjudged_query_ids and not system.rankings:
            raise InputError(describe_id_mismatch("query", system.name, unjudged_query_ids, qrels))
        for query_id in qrels:
            if query_id not in system.rankings:
                self._record_ranking(system, query_id, [])

    def score_callable(self, system: SystemResult, retriever: RetrieverFunction) -> None:
        for completed_count, (query_id, text) in enumerate(self._topics.texts.items(), 1):
            start_time = time.perf_counter()
            ranking = convert_to_ranking(retriever(text, self._request_limit), text)
            system.latency_seconds[query_id] = time.perf_counter() - start_time
            self._record_ranking(system, query_id, self._select_hits(query_id, ranking))
            self._progress(system.name, completed_count, len(self._topics.texts))

    def score_pipelines(
        self,
        index: Index,
        results: dict[str, SystemResult],
        pipelines: dict[str, str | Stage],
        include_sweeps: bool,
    ) -> list[Sweep]:
        from plait.eval.failure_analysis import find_missed_documents
        from plait.eval.latency import rank_with_timings, warm_up_pipelines
        from plait.eval.sweeps import Sweeper
        from plait.search.results import validate_page
        from plait.search.stages.run_file import RunFile

        validate_page(self._limit)
        stages = {name: index.resolve_pipeline(pipeline) for name, pipeline in pipelines.items()}
        for name, stage in stages.items():
            if isinstance(stage, RunFile) and stage.is_candidate_list:
                self.notes[name] = (
                    f"{stage.file} is an unordered candidate list, so {name} has the order of bm25."
                )
        queries, first_scorer = self._topics.queries, next(iter(self._scorers.values()))
        sweeper = Sweeper(stages.values() if include_sweeps else (), first_scorer, self._topics, self._limit)
        warm_up_pipelines(index, queries, stages.values())
        for completed_count, (query_id, query) in enumerate(zip(self._topics.texts, queries, strict=True), 1):
            executor = index.create_executor(query)
            timed_rankings = rank_with_timings(executor, stages.values(), self._request_limit)
            rankings = {
                stage: self._select_hits(query_id, ranking) for stage, (ranking, _) in timed_rankings.items()
            }
            misses = find_missed_documents(
                executor, rankings, self._topics.qrels[query_id], first_scorer.measure
            )
            for name, stage in stages.items():
                system = results[name]
                _, system.latency_seconds[query_id] = timed_rankings[stage]
                system.pipeline = stage.expression
                system.misses += misses[stage]
                self._record_ranking(system, query_id, rankings[stage])
            sweeper.add_query(executor)
            self._progress("Searching", completed_count, len(queries))
        return sweeper.build_sweeps()

    def _select_hits(self, query_id: str, ranking: Ranking) -> Ranking:
        return self._topics.remove_identical_id(query_id, ranking)[: self._limit]

    def _record_ranking(self, system: SystemResult, query_id: str, ranking: Ranking) -> None:
        document_ids, grades = [document_id for document_id, _ in ranking], self._topics.qrels[query_id]
        for measure, scorer in self._scorers.items():
            system.values.setdefault(measure, {})[query_id] = scorer(query_id, document_ids)
        system.rankings[query_id] = ranking[: max(STORED_HIT_COUNT, self._limit)]
        system.judged_ranks[query_id] = {
            document_id: rank for rank, document_id in enumerate(document_ids, 1) if document_id in grades
        }


def _build_coverage_warning(system: SystemResult, topics: Topics) -> str | None:
    """Return a warning if no retrieved id is judged, or if a judged query has no hits."""
    empty_query_ids = [query_id for query_id, ranking in system.rankings.items() if not ranking]
    if len(empty_query_ids) < len(topics.qrels) and not any(system.judged_ranks.values()):
        retrieved_ids = (document_id for ranking in system.rankings.values() for document_id, _ in ranking)
        checked_ids = list(islice(retrieved_ids, _MAX_CHECKED_ID_COUNT))
        if set(topics.document_ids).isdisjoint(checked_ids):
            return describe_id_mismatch("document", system.name, checked_ids, topics.document_ids)
    if empty_query_ids:
        return (
            f"{system.name} has no hits for {len(empty_query_ids):,} of {len(topics.qrels):,} judged "
            f"queries, such as {empty_query_ids[0]!r}; they count as 0."
        )
    return None
