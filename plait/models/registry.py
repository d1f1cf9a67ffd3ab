"""The models of one index, selected by the user or by the index's settings, and loaded on first use."""

import os

from plait.errors import ModelError, format_option
from plait.models.adapters import EncoderAdapter, RerankerAdapter
from plait.models.colbert import DEFAULT_COLBERT, ColBERT
from plait.models.encoder import DEFAULT_ENCODER, Encoder
from plait.models.model_types import ENCODER_TYPE, RERANKER_TYPE
from plait.models.protocols import PairScorer, TextEncoder
from plait.models.reranker import DEFAULT_RERANKER, Reranker
from plait.types import EmbeddingConfig
from plait.utils.keyed_cache import KeyedCache

AnyEncoder = Encoder | EncoderAdapter
#: What a user may pass as a model: a name, a directory or an object.
type EncoderSource = str | os.PathLike[str] | Encoder | TextEncoder
type RerankerSource = str | os.PathLike[str] | Reranker | PairScorer


class ModelRegistry:
    """Creates each model of an index once. Thread-safe.

    Args:
        encoder: The user's encoder. With None, an existing index uses the one that it records, and a new
            index uses `DEFAULT_ENCODER`.
        reranker: The user's reranker; None for `DEFAULT_RERANKER`.
    """

    def __init__(self, encoder: EncoderSource | None = None, reranker: RerankerSource | None = None) -> None:
        self.selected_encoder = encoder
        self.selected_reranker = reranker
        self._models = KeyedCache()
        self._has_matched_index = False

    def with_encoder(self, encoder: EncoderSource | None) -> ModelRegistry:
        """Return a registry for an ingest with another encoder. Both registries share the loaded models."""
        registry = ModelRegistry(encoder, self.selected_reranker)
        registry._models = self._models
        return registry

    @property
    def has_default_reranker(self) -> bool:
        source = self.selected_reranker
        name = source.name if isinstance(source, Reranker) else source
        return name is None or (
            isinstance(name, str) and RERANKER_TYPE.resolve_name(name) == DEFAULT_RERANKER
        )

    def get_selected_encoder(self) -> AnyEncoder:
        """Return the encoder for a new index generation."""
        return self._models.get_or_create(self, lambda: _create_encoder(self.selected_encoder))

    def get_encoder(self, embedding: EmbeddingConfig) -> AnyEncoder:
        """Return the encoder that `embedding` records.

        Raises:
            ModelError: The user selected a different encoder, or omitted the custom encoder of the index.
        """
        return self._models.get_or_create(embedding, lambda: self._create_matching_encoder(embedding))

    def has_encoder(self, embedding: EmbeddingConfig) -> bool:
        """Return False if `embedding` records a custom encoder and the user selected none."""
        return embedding.revision is not None or self.selected_encoder is not None

    def get_reranker(self, name: str | None = None) -> Reranker | RerankerAdapter:
        """Return the cross-encoder `name`, or by default the selected reranker."""
        return self._models.get_or_create(
            (Reranker, name), lambda: _create_reranker(name or self.selected_reranker)
        )

    def get_colbert(self, name: str | None = None) -> ColBERT:
        """Return the ColBERT checkpoint `name`, or by default `DEFAULT_COLBERT`."""
        return self._models.get_or_create((ColBERT, name), lambda: ColBERT(name or DEFAULT_COLBERT))

    def _create_matching_encoder(self, embedding: EmbeddingConfig) -> AnyEncoder:
        source = self.selected_encoder
        encoder: AnyEncoder
        # If the selected encoder matched earlier, the index has been rebuilt since, and its record applies.
        if embedding.revision and (source is None or self._has_matched_index):
            device = source.device if isinstance(source, Encoder) else None
            encoder = _create_encoder_with_config(embedding.model, embedding, device)
        elif embedding.revision and isinstance(source, str | os.PathLike):
            encoder = _create_encoder_with_config(source, embedding)
        elif source is None:
            raise ModelError(
                f"The index was built with the custom encoder {embedding.model!r}; "
                "pass that object as Index(model=...)."
            )
        else:
            encoder = self.get_selected_encoder()
        _require_matching_encoder(encoder, embedding)
        self._has_matched_index = True
        return encoder


def _create_encoder(source: EncoderSource | None) -> AnyEncoder:
    if source is None or isinstance(source, str | os.PathLike):
        return Encoder(DEFAULT_ENCODER if source is None else source)
    return source if isinstance(source, Encoder) else EncoderAdapter(source)


def _create_reranker(source: RerankerSource | None) -> Reranker | RerankerAdapter:
    if source is None or isinstance(source, str | os.PathLike):
        return Reranker(DEFAULT_RERANKER if source is None else source)
    return source if isinstance(source, Reranker) else RerankerAdapter(source)


def _create_encoder_with_config(
    model: str | os.PathLike[str], embedding: EmbeddingConfig, device: str | None = None
) -> Encoder:
    """Use the recorded prompts, and the recorded revision if `model` is the recorded name."""
    return Encoder(
        model,
        revision=embedding.revision if ENCODER_TYPE.resolve_name(model) == embedding.model else None,
        query_prompt=embedding.query_prompt,
        document_prompt=embedding.document_prompt,
        device=device,
    )


def _require_matching_encoder(encoder: AnyEncoder, embedding: EmbeddingConfig) -> None:
    if isinstance(encoder, EncoderAdapter):
        is_match = (encoder.name, None) == (embedding.model, embedding.revision)
    else:
        expected = embedding.revision, embedding.query_prompt, embedding.document_prompt
        is_match = (encoder.revision, encoder.query_prompt, encoder.document_prompt) == expected
    if not is_match:
        has_same_name = encoder.name == embedding.model
        actual = "another revision or other prompts" if has_same_name else repr(encoder.name)
        raise ModelError(
            f"The index was built with the encoder {embedding.model!r}, got {actual}. "
            f"Omit {format_option('model')}, or ingest with {format_option('rebuild=True')} to change it."
        )
