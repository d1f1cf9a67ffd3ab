"""Finds the stage at which a pipeline lost each relevant document."""

from collections.abc import Mapping

from plait.eval.measures import Measure
from plait.eval.results import MissedDocument, MissReason
from plait.search.executor import PipelineExecutor
from plait.search.ranking import Ranking
from plait.search.stages.base import Fusion, RerankStage, Stage
from plait.search.stages.boost import Boost
from plait.search.stages.exact_first import ExactFirst


def find_missed_documents(
    executor: PipelineExecutor, rankings: Mapping[Stage, Ranking], grades: Mapping[str, int], measure: Measure
) -> dict[Stage, list[MissedDocument]]:
    """Return, for each pipeline, the relevant documents that are not within the measure's cutoff.

    Args:
        executor: The executor that ran the pipelines for one query.
        rankings: Each pipeline's ranking.
        grades: The query's relevance grades by document ID.
        measure: Supplies the cutoff and the relevance threshold.
    """
    relevant_ids = [id for id, grade in grades.items() if grade >= measure.relevance_threshold]
    indexed_versions = executor.generation.get_versions(relevant_ids) if relevant_ids else {}
    misses: dict[Stage, list[MissedDocument]] = {}
    for pipeline, ranking in rankings.items():
        top_ids = {id for id, _ in ranking[: measure.cutoff]}
        ranks_by_stage = {
            stage: {id: rank for rank, (id, _) in enumerate(executor.trace.get_ranking(stage), 1)}
            for stage in pipeline.walk()
        }
        misses[pipeline] = []
        for id in relevant_ids:
            if id in top_ids:
                continue
            document_ranks = {stage: ranks[id] for stage, ranks in ranks_by_stage.items() if id in ranks}
            if document_ranks or id in indexed_versions:
                reason = _classify_miss(pipeline, document_ranks, len(top_ids))
            else:
                reason = MissReason.NOT_INDEXED
            ranks_by_expression = {stage.expression: rank for stage, rank in document_ranks.items()}
            misses[pipeline].append(
                MissedDocument(str(executor.query.id), id, grades[id], reason, ranks_by_expression)
            )
    return misses


def _classify_miss(stage: Stage, ranks: Mapping[Stage, int], cutoff: int) -> MissReason:
    if isinstance(stage, RerankStage | Boost | ExactFirst):
        [input_stage] = stage.inputs
        if input_stage in ranks and ranks[input_stage] <= cutoff:
            return MissReason.DEMOTED
        input_reason = _classify_miss(input_stage, ranks, cutoff)
        if isinstance(stage, ExactFirst):
            return input_reason
        was_scored = input_stage in ranks and ranks[input_stage] <= stage.depth
        return (
            MissReason.NOT_PROMOTED if was_scored and input_reason is not MissReason.DEMOTED else input_reason
        )
    if stage not in ranks:
        return MissReason.NOT_RETRIEVED
    return MissReason.CUT_AT_FUSION if isinstance(stage, Fusion) else MissReason.RANKED_LOW
