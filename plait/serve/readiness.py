"""Polls the index and preloads its models, so that a search fails at once while the server is not ready."""

import logging
import threading
from collections.abc import Sequence

from fastapi import HTTPException

from plait.errors import ModelError
from plait.index import Index
from plait.models.conversion.calibration_data import compute_reference_score
from plait.search.executor import PipelineExecutor
from plait.search.stages.base import Retriever, Stage
from plait.search.stages.colbert import Colbert
from plait.search.stages.cross_encoder import Rerank
from plait.serve.error_handlers import describe_server_error
from plait.types import EmbeddingConfig

_POLL_INTERVAL_SECONDS = 1.0
#: Longer than the poll interval, because loading a model may download it.
_MODEL_RETRY_SECONDS = 30.0
_logger = logging.getLogger("plait")


class ReadinessMonitor:
    """Tracks, in a background thread, whether `index` can serve its default and `allowed_pipelines`."""

    def __init__(self, index: Index, allowed_pipelines: Sequence[Stage]) -> None:
        self._index = index
        self._allowed_pipelines = allowed_pipelines
        #: The resolved default pipeline, or a message that says why the server is not ready.
        self._state: Stage | str = "The server is loading its models; try again."
        #: The default pipeline and the embedding settings whose models are loaded.
        self._loaded_config: tuple[Stage, EmbeddingConfig | None] | None = None
        self._last_log_message = ""
        self._stopped = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._poll_until_stopped, name="plait-readiness", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def get_default_pipeline(self) -> Stage:
        """Return the index's resolved default pipeline, without I/O.

        Raises:
            HTTPException: 503, if the server is not ready.
        """
        if isinstance(state := self._state, str):
            raise HTTPException(503, state)
        return state

    def _poll_until_stopped(self) -> None:
        delay_seconds = 0.0
        while not self._stopped.wait(delay_seconds):
            delay_seconds = _POLL_INTERVAL_SECONDS
            try:
                self._index.count()  # Reaches the backend even when the generation is cached.
                self._state = self._load_models()
                message = f"Ready. Index {self._index.name}: {self._index.backend.location}"
            except Exception as error:  # This loop must survive any error, because only it detects recovery.
                self._state, message = describe_server_error(error), f"Not ready: {error}"
                if isinstance(error, ModelError):
                    delay_seconds = _MODEL_RETRY_SECONDS
            if message != self._last_log_message:
                self._last_log_message = message
                _logger.info("%s", message)

    def _load_models(self) -> Stage:
        """Load the pipelines' models if the index's settings changed, and return the default pipeline."""
        default = self._index.resolve_pipeline()
        executor = self._index.create_executor("warm up")
        config = default, executor.generation.settings.embedding
        if config != self._loaded_config:
            for stage in {
                stage for pipeline in (default, *self._allowed_pipelines) for stage in pipeline.walk()
            }:
                _warm_up_stage(executor, stage)
            self._loaded_config = config
        return default


def _warm_up_stage(executor: PipelineExecutor, stage: Stage) -> None:
    if isinstance(stage, Rerank):
        for name in (stage.model, stage.screen) if stage.keep else (stage.model,):
            # This runs the model, and caches the score that `blend` needs.
            compute_reference_score(executor.models.get_reranker(name))
    elif isinstance(stage, Colbert):
        executor.models.get_colbert(stage.model).score(executor.query.text, [executor.query.text])
    elif isinstance(stage, Retriever) and stage.needs_vector:
        executor.get_query_vector()
