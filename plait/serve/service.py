"""Executes search requests, independently of the HTTP transport."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import orjson

from plait.errors import BackendError, InputError
from plait.experiments import ExperimentLog
from plait.index import Index, Pipeline
from plait.search.options import validate_passage_options
from plait.search.pipelines import parse
from plait.search.results import Hits
from plait.search.stages.base import Stage
from plait.serve.experiment import joins_experiment, run_experiment_search
from plait.serve.pipeline_policy import authorize_pipeline, mentions_pipeline_resource
from plait.serve.readiness import ReadinessMonitor
from plait.serve.schemas import SearchRequest


class SearchService:
    """Searches one index on behalf of the server.

    Args:
        index: The index to search.
        allowed_pipelines: Pipelines whose models are preloaded, and which are exempt from the limits.
        experiment_log: The log of the experiment to run, if any.
    """

    def __init__(
        self,
        index: Index,
        allowed_pipelines: Iterable[Pipeline] = (),
        experiment_log: ExperimentLog | None = None,
    ) -> None:
        self.index = index
        self.experiment_log = experiment_log
        variant_pipelines = experiment_log.get_pipelines() if experiment_log else ()
        self.allowed_pipelines = list(dict.fromkeys(map(parse, [*allowed_pipelines, *variant_pipelines])))
        self.readiness = ReadinessMonitor(index, self.allowed_pipelines)
        self._pinned_pipelines: tuple[str, str] | None = None

    def create_search_job(self, request: SearchRequest) -> Callable[[], bytes]:
        """Validate `request` without I/O, and return a function that computes its JSON response.

        Raises:
            HTTPException: 503 if the server is not ready; 403 if the pipeline is not allowed.
            InputError: The pipeline is invalid or exceeds a limit.
        """
        expression = "default" if request.pipeline is None else request.pipeline
        default_pipeline = self.readiness.get_default_pipeline()
        pipeline = authorize_pipeline(expression, self.allowed_pipelines, default_pipeline)
        return partial(self._execute_search, request, pipeline)

    def _execute_search(self, request: SearchRequest, pipeline: Stage) -> bytes:
        # Raises a 503 if the cluster became unavailable while the request was queued.
        self.readiness.get_default_pipeline()
        if self.experiment_log and joins_experiment(request):
            page = self._search_in_experiment(self.experiment_log, request)
        else:
            page = self._search_index(request, pipeline, request.limit, request.offset).to_json()
        return orjson.dumps({"query": request.query, **page}, option=orjson.OPT_SERIALIZE_NUMPY)

    def _search_in_experiment(self, log: ExperimentLog, request: SearchRequest) -> dict[str, Any]:
        if self._pinned_pipelines is None:
            resolved_pipelines = map(self.index.resolve_pipeline, log.experiment.pipelines)
            log.pin_pipelines(*(pipeline.expression for pipeline in resolved_pipelines))
            self._pinned_pipelines = log.get_pipelines()
        search_top_hits = partial(self._search_index, request)
        return run_experiment_search(log, self._pinned_pipelines, request, search_top_hits)

    def _search_index(
        self, request: SearchRequest, pipeline: Pipeline, limit: int, offset: int = 0
    ) -> Hits[Any]:
        try:
            if request.passages:
                query = validate_passage_options(
                    request.query, facets=request.facets, sort=request.sort, collapse=request.collapse
                )
                return self.index.search_passages(
                    query,
                    pipeline,
                    limit=limit,
                    offset=offset,
                    filter=request.filter,
                    min_score=request.min_score,
                )
            return self.index.search(
                request.query,
                pipeline,
                limit=limit,
                offset=offset,
                filter=request.filter,
                facets=request.facets,
                facet_limit=request.facet_limit,
                sort=request.sort,
                collapse=request.collapse,
                min_score=request.min_score,
                include_text=request.include_text,
            )
        except InputError as error:
            # An error in a server-side file is not the client's, and its path must not be sent.
            if mentions_pipeline_resource(str(error), self.index.resolve_pipeline(pipeline)):
                raise BackendError(str(error)) from None
            raise
