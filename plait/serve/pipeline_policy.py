"""Decides which pipelines an HTTP client may run."""

from collections.abc import Collection

from fastapi import HTTPException

from plait.errors import InputError, format_option
from plait.search import pipelines
from plait.search.stages.base import RerankStage, Stage
from plait.search.stages.colbert import Colbert
from plait.search.stages.exact_first import remove_exact_first
from plait.serve import limits


def authorize_pipeline(expression: str, allowed_pipelines: Collection[Stage], default: Stage) -> Stage:
    """Parse a client's pipeline, and check that the client may run it.

    Args:
        expression: The requested pipeline.
        allowed_pipelines: The pipelines that the operator configured, to which no limit applies.
        default: The index's resolved default pipeline, to which no limit applies either.

    Returns:
        The requested pipeline, with `default` unresolved.

    Raises:
        InputError: The expression is invalid or exceeds a limit.
        HTTPException: 403, if a stage would open a file or a model.
    """
    try:
        requested = pipelines.parse(expression)
    except TypeError, OverflowError:
        raise InputError("The pipeline has an option that no stage takes; check its options.") from None
    resolved = pipelines.replace_default(requested, default)
    # `exact_first` opens nothing and costs little, so it is allowed around any allowed pipeline.
    if any(
        remove_exact_first(resolved) == remove_exact_first(pipelines.replace_default(pipeline, default))
        for pipeline in (default, *allowed_pipelines)
    ):
        return requested
    for stage in requested.walk():
        if stage.opens_resources or isinstance(stage, Colbert):
            option = format_option("its allowed pipelines", "plait serve --pipeline")
            raise HTTPException(
                403,
                f"This {stage.name} would open a file or a model. The server runs it only in a pipeline "
                f"that the operator listed in {option}.",
            )
    _validate_size(remove_exact_first(resolved))
    return requested


def _validate_size(pipeline: Stage) -> None:
    stages = list(pipeline.walk())
    depth = max(getattr(stage, "depth", None) or 0 for stage in stages)
    reranked_count = sum(stage.depth for stage in stages if isinstance(stage, RerankStage))
    for quantity, value, maximum in (
        ("number of stages", len(stages), limits.MAX_STAGE_COUNT),
        ("greatest depth", depth, limits.MAX_STAGE_DEPTH),
        ("number of documents to rerank", reranked_count, limits.MAX_RERANKED_DOCUMENTS),
    ):
        if value > maximum:
            raise InputError(
                f"The pipeline's {quantity} is {value:,}; this server takes at most {maximum:,}."
            )


def mentions_pipeline_resource(message: str, pipeline: Stage) -> bool:
    """Return whether `message` names a file or model of `pipeline`, which only the operator may see."""
    option_values = (
        value for stage in pipeline.walk() if stage.opens_resources for value in stage.get_options().values()
    )
    return any(isinstance(value, str) and value in message for value in option_values)
