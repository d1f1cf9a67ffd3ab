"""Searches for a better pipeline, and decides whether to recommend it."""

import random
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from plait.errors import BackendError, InputError, UnavailableError, format_option
from plait.eval.identical_ids import describe_identical_ids
from plait.eval.measures import Measure
from plait.eval.outputs import validate_outputs
from plait.eval.topics import Topics, describe_id_mismatch
from plait.formats.source_types import QrelsSource, QueriesSource
from plait.index import Index, Pipeline
from plait.search import pipelines
from plait.search.numeric_fields import list_numeric_fields, validate_numeric_field
from plait.search.stages.base import RerankStage, Stage
from plait.search.stages.exact_first import add_exact_first, remove_exact_first
from plait.search.stages.ltr import Ltr
from plait.tuning import search_space
from plait.tuning.bm25 import should_tune_bm25, tune_bm25
from plait.tuning.cross_validation import (
    Folds,
    compare_with_baseline,
    is_significant_improvement,
    select_best,
    select_best_on_queries,
)
from plait.tuning.ltr_training import OBJECTIVES, LtrTrainer
from plait.tuning.results import CandidateResult, TuningResult
from plait.tuning.trials import TrialRunner
from plait.types import FilePath, Progress, ignore_progress

_FOLD_COUNT = 5
_MIN_QUERY_COUNT = 10
_FIELD_SAMPLE_DOCUMENT_COUNT = 500
_MAX_DETECTED_FIELD_COUNT = 16


class _Candidate(NamedTuple):
    name: str
    pipeline: Stage
    out_of_fold_scores: np.ndarray
    #: False for an `ltr` objective whose model was not the best, and so was not written.
    is_runnable: bool = True


def tune(
    index: Index,
    queries: QueriesSource,
    qrels: QrelsSource,
    *,
    pipeline: Pipeline = "default",
    measure: str = "nDCG@10",
    budget_ms: float | None = None,
    max_queries: int = 300,
    seed: int = 0,
    bm25: bool | None = None,
    ltr: FilePath | None = None,
    ltr_input: Pipeline | None = None,
    ltr_fields: Sequence[str] | None = None,
    save: bool = False,
    query_field: str | Sequence[str] | None = None,
    ignore_identical_ids: bool | None = None,
    progress: Progress = ignore_progress,
) -> TuningResult:
    """Search for a pipeline that is significantly better than `default` on held-out queries.

    Args:
        index: The index to tune.
        queries: The training queries, in any form that `read_queries` accepts.
        qrels: Their judgments, in any form that `read_qrels` accepts.
        pipeline: An additional candidate.
        measure: The measure to maximize.
        budget_ms: The maximum median latency in milliseconds.
        max_queries: The size of the random sample of judged queries to use; at least 10.
        seed: Seeds the sample, the folds and `ltr`.
        bm25: Whether to tune k1 and b on temporary copies of the index. None does so on a cluster, for at
            most 50,000 documents.
        ltr: A file to which to write a learned ranker, which is then a candidate too.
        ltr_input: The pipeline whose stages supply that ranker's features; by default the built-in default.
        ltr_fields: The numeric and date fields that are features too. None trains rankers both with and
            without those of the judged documents.
        save: Whether to save the selected pipeline as the index's default.
        query_field: The topic field or column with the query's text, such as "description", or several.
        ignore_identical_ids: Whether to remove a hit that has its query's id, unless it is judged relevant.
            None does so for a BEIR collection.
        progress: Called with a task's name, its completed count and its total.

    Returns:
        The selected pipeline and each candidate's result.

    Raises:
        InputError: An argument is invalid, fewer than 10 queries are judged, no judged document is in the
            index, or no pipeline is within `budget_ms`.
        UnsupportedError: `bm25` is true for an embedded index.
        PlaitError: A search failed; see `Index.search`.
    """
    if budget_ms is not None and not budget_ms > 0:
        raise InputError(f"{format_option('budget_ms')} must be > 0, got {budget_ms}.")
    if ltr is None and (ltr_input is not None or ltr_fields):
        option = format_option("ltr_fields", "--ltr-field") if ltr_fields else format_option("ltr_input")
        raise InputError(f"{option} requires {format_option('ltr')}, the file to write the model to.")
    topics = Topics.read(queries, qrels, query_field=query_field, ignore_identical_ids=ignore_identical_ids)
    topics = _sample_topics(topics, max_queries, seed)
    runner = TrialRunner(index, topics, Measure.parse(measure), budget_ms=budget_ms, progress=progress)
    tuner = _Tuner(runner)
    user_pipeline = index.resolve_pipeline(pipeline)
    if user_pipeline != tuner.current_default:
        user_pipeline = tuner.add_exact_first(user_pipeline)
    include_bm25 = should_tune_bm25(index, bm25)
    if ltr:
        feature_pipeline = remove_exact_first(
            tuner.builtin_default if ltr_input is None else index.resolve_pipeline(ltr_input)
        )
        input_pipelines = tuner.list_input_pipelines(user_pipeline, feature_pipeline)
        validate_outputs({format_option("ltr"): ltr}, [queries, qrels], index, input_pipelines)
        trainer = LtrTrainer(runner, feature_pipeline, _select_ltr_fields(runner, ltr_fields), seed)
        candidates = tuner.evaluate_candidates(user_pipeline, trainer)
        candidates += tuner.train_ltr_candidates(trainer, Path(ltr), require_fields=bool(ltr_fields))
    else:
        candidates = tuner.evaluate_candidates(user_pipeline)
    result = tuner.select_pipeline(candidates)
    if warning := describe_identical_ids(str(next(iter(runner.scores))), runner.first_hits, topics):
        result.notes.append(warning)
    if ltr and trainer.fields:
        result.notes.append(f"The fields of ltr are {', '.join(trainer.fields)}.")
    if include_bm25:
        try:
            result.bm25 = tune_bm25(runner, tuner.folds)
        except BackendError as error:
            # Credentials that cannot create indexes must not fail tuning in a step that was not requested.
            if bm25 or isinstance(error, UnavailableError):
                raise
            result.notes.append(f"k1 and b were not tried. {error}")
    if save:
        # With no saved default, the index follows the built-in default of later releases.
        index.save_default(None if result.pipeline == tuner.builtin_default.expression else result.pipeline)
        result.saved = True
    return result


def _sample_topics(topics: Topics, max_queries: int, seed: int) -> Topics:
    """Return a shuffled sample that does not depend on the order of the queries in their file."""
    if max_queries < _MIN_QUERY_COUNT:
        raise InputError(f"{format_option('max_queries')} must be >= {_MIN_QUERY_COUNT}, got {max_queries}.")
    ids = sorted(topics.texts)
    if len(ids) < _MIN_QUERY_COUNT:
        raise InputError(f"Tuning needs at least {_MIN_QUERY_COUNT} judged queries, got {len(ids)}.")
    random.Random(seed).shuffle(ids)
    ids = ids[:max_queries]
    qrels, texts = {id: topics.qrels[id] for id in ids}, {id: topics.texts[id] for id in ids}
    return replace(topics, qrels=qrels, texts=texts, counts=topics.counts | {"evaluated": len(ids)})


def _select_ltr_fields(runner: TrialRunner, requested_fields: Sequence[str] | None) -> list[str]:
    """Return `requested_fields` after validating them, or by default those of the judged documents."""
    generation = runner.get_active_generation()
    if requested_fields is None:
        ids = list(dict.fromkeys(runner.topics.document_ids))[:_FIELD_SAMPLE_DOCUMENT_COUNT]
        return list_numeric_fields(
            generation, generation.get_documents(ids).values(), _MAX_DETECTED_FIELD_COUNT
        )
    fields = (
        [requested_fields] if isinstance(requested_fields, str) else list(dict.fromkeys(requested_fields))
    )
    for field in fields:
        validate_numeric_field(generation, field)
    return fields


class _Tuner:
    def __init__(self, runner: TrialRunner) -> None:
        self.runner = runner
        self.folds = Folds(len(runner.queries), _FOLD_COUNT)
        generation, topics = runner.get_active_generation(), runner.topics
        if not generation.get_versions(list(dict.fromkeys(topics.document_ids))):
            indexed_ids = (version.id for versions in generation.scan_versions() for version in versions)
            raise InputError(describe_id_mismatch("document", "the index", indexed_ids, topics.document_ids))
        self.current_default = runner.index.resolve_pipeline()
        settings = replace(generation.settings, default_pipeline=None)
        self.builtin_default = pipelines.resolve_pipeline("default", settings, runner.index.models)
        # Any candidate may become the default, so each one ranks an exact match first.
        self.add_exact_first = partial(add_exact_first, settings=settings)
        first_stages = search_space.list_first_stages(has_vectors=settings.embedding is not None)
        self.first_stages = list(map(self.add_exact_first, first_stages))
        builtin_stages = list(remove_exact_first(self.builtin_default).walk())
        self.builtin_first_stage = next(
            stage for stage in reversed(builtin_stages) if not _has_reranker(stage)
        )

    def list_input_pipelines(self, user_pipeline: Stage, ltr_input: Stage) -> list[Stage]:
        """Return the pipelines whose files the new ltr model must not replace."""
        compared_pipelines = {self.current_default, user_pipeline}
        default_ranker = remove_exact_first(self.current_default)
        if isinstance(default_ranker, Ltr) and default_ranker.inputs == (ltr_input,):
            # Retraining the saved default's model on the same input keeps that default valid.
            compared_pipelines.remove(self.current_default)
        return [ltr_input, *compared_pipelines]

    def evaluate_candidates(
        self, user_pipeline: Stage, trainer: LtrTrainer | None = None
    ) -> list[_Candidate]:
        """Return the baseline, the other fixed pipelines, and the best without and with reranking."""
        runner, scores = self.runner, self.runner.scores
        if not (first_stages := list(filter(runner.is_within_budget, self.first_stages))):
            min_latency_ms = min(map(runner.measure_latency_ms, self.first_stages))
            raise InputError(
                f"No pipeline is within {format_option('budget_ms')} of {runner.budget_ms}; "
                f"the fastest takes {min_latency_ms:.2g} ms."
            )
        runner.score_pipelines("Trying first stages", first_stages)

        def select_first_stage(query_mask: np.ndarray) -> Stage:
            return select_best_on_queries(query_mask, first_stages, scores)

        def list_rerank_pipelines(query_mask: np.ndarray) -> list[Stage]:
            # Reranking every first stage would take too long. Each fold selects its own, to avoid leakage.
            grid = search_space.list_rerank_pipelines(
                self.builtin_first_stage,
                remove_exact_first(select_first_stage(query_mask)),
                allow_prefilter=runner.index.models.has_default_reranker,
            )
            return list(filter(runner.is_within_budget, map(self.add_exact_first, grid)))

        def select_rerank_pipeline(query_mask: np.ndarray) -> Stage:
            return select_best_on_queries(query_mask, list_rerank_pipelines(query_mask), scores)

        grids = [list_rerank_pipelines(query_mask) for query_mask in self.folds.list_training_masks()]
        fixed_names = {self.current_default: "default"}
        fixed_names.setdefault(self.builtin_default, "Plait's own default")
        fixed_names.setdefault(user_pipeline, "your pipeline")
        runner.score_pipelines(
            "Trying rerankers",
            [*fixed_names, *(pipeline for grid in grids for pipeline in grid)],
            on_query=trainer.add_query if trainer else None,
        )
        candidates = [_Candidate(name, pipeline, scores[pipeline]) for pipeline, name in fixed_names.items()]
        selectors = {"best without reranking": select_first_stage}
        if all(grids):
            selectors["best with reranking"] = select_rerank_pipeline
        for name, select in selectors.items():
            candidates.append(_Candidate(name, *self.folds.cross_validate(select, scores)))
        if self.current_default != self.builtin_default:
            # A saved default is the baseline only if it is no worse than the built-in default.
            candidates[:2] = sorted(
                candidates[:2],
                key=lambda candidate: (
                    not runner.is_within_budget(candidate.pipeline),
                    -candidate.out_of_fold_scores.mean(),
                ),
            )
        return candidates

    def train_ltr_candidates(
        self, trainer: LtrTrainer, path: Path, *, require_fields: bool
    ) -> list[_Candidate]:
        """Return a candidate for each objective and feature set, and write the best one's model to `path`."""
        name_suffixes = {} if require_fields else {False: ""}
        if trainer.fields:
            name_suffixes[True] = " with fields"
        results = {
            f"ltr {objective}{suffix}": trainer.cross_validate(objective, self.folds, with_fields=with_fields)
            for with_fields, suffix in name_suffixes.items()
            for objective in OBJECTIVES
        }
        best_name = select_best({name: scores.mean() for name, (_, scores) in results.items()})
        best_model, _ = results[best_name]
        best_model.write_file(path)
        # A saved default must find its model from any working directory.
        pipeline = self.add_exact_first(pipelines.ltr(trainer.pipeline, model=path.absolute()))
        return [
            _Candidate(name, pipeline, scores, is_runnable=name == best_name)
            for name, (_, scores) in results.items()
        ]

    def select_pipeline(self, candidates: list[_Candidate]) -> TuningResult:
        """Compare `candidates` with the first, which is the baseline, and select one."""
        runner = self.runner
        scores = {candidate.name: candidate.out_of_fold_scores for candidate in candidates}
        gains = [None, *compare_with_baseline(scores, runner.measure)]
        results = [
            CandidateResult(
                name=candidate.name,
                pipeline=candidate.pipeline.expression if candidate.is_runnable else None,
                held_out=float(candidate.out_of_fold_scores.mean()),
                median_ms=runner.measure_latency_ms(candidate.pipeline),
                within_budget=runner.is_within_budget(candidate.pipeline),
                gain=gain,
            )
            for candidate, gain in zip(candidates, gains, strict=True)
        ]
        baseline = results[0]
        eligible = [result for result in results if result.pipeline and result.within_budget]
        if baseline.within_budget:
            eligible = [
                result for result in eligible if result.gain and is_significant_improvement(result.gain)
            ]
        # Candidates are ordered simplest first, and `select_best` breaks a tie by order.
        selected = select_best({result: result.held_out for result in eligible}) if eligible else baseline
        return TuningResult(
            pipeline=str(selected.pipeline),
            conclusion=self._format_conclusion(selected, baseline),
            measure=str(runner.measure),
            findings=results,
            queries=runner.topics.counts,
            folds=_FOLD_COUNT,
        )

    def _format_conclusion(self, selected: CandidateResult, baseline: CandidateResult) -> str:
        pipeline = pipelines.parse(str(selected.pipeline))
        if pipeline == self.current_default:
            return f"Keep the default, {pipeline}: no candidate is significantly better."
        if selected.gain is None:
            return f"Go back to Plait's own default, {pipeline}: the saved one is worse or over budget."
        action = "Use" if _has_reranker(pipeline) else "Do not rerank; use"
        baseline_note = "" if baseline.within_budget else ", which is over budget"
        return (
            f"{action} {pipeline}: {selected.gain.delta:+.4f} {selected.gain.measure} "
            f"against {baseline.name}{baseline_note}."
        )


def _has_reranker(pipeline: Stage) -> bool:
    return any(isinstance(stage, RerankStage) for stage in pipeline.walk())
