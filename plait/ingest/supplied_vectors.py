"""Vectors that come with a record. They cannot be computed again, so nothing may replace them silently."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from plait.backends.documents import StoredDocument
from plait.errors import InputError, format_option
from plait.ingest.embedding import embed_passages, prepare_supplied_vector, split_documents
from plait.models.registry import ModelRegistry
from plait.types import Document, EmbeddingConfig
from plait.utils.vectors import l2_normalize

MAX_FLOAT16 = float(np.finfo(np.float16).max)
_MIN_SAME_MODEL_COSINE = 0.6
_COMPARED_CHARACTERS = 100_000


def is_storable(vector: Sequence[float]) -> bool:
    return bool(0 < np.abs(vector).max() < MAX_FLOAT16)


def is_same_model(first: EmbeddingConfig | None, second: EmbeddingConfig | None) -> bool:
    """Whether a supplied vector of one index is valid in the other. Passage length does not matter."""
    if first is None or second is None:
        return False
    return (first.revision or first.model, first.dimension) == (
        second.revision or second.model,
        second.dimension,
    )


def is_stored_intact(document: Document, stored_document: StoredDocument, dimension: int) -> bool:
    """Whether `stored_document` holds `document` and its vector, whatever the stored fingerprint says."""
    vectors = stored_document.unpack_vectors(dimension)
    expected = l2_normalize(np.asarray([document.vector], np.float32))
    return (
        stored_document.to_document() == document
        and vectors.shape == expected.shape
        and np.allclose(l2_normalize(vectors), expected, atol=2e-3)
    )


class VectorOriginCheck:
    """Checks that the index's model made one source's vectors. Others would make dense search wrong."""

    def __init__(
        self,
        embedding: EmbeddingConfig | None,
        models: ModelRegistry,
        source_model: EmbeddingConfig | None,
        was_accepted: Callable[[Document], bool],
    ) -> None:
        self._was_accepted = was_accepted
        self._embedding = embedding
        self._models = models
        self._source_model = source_model
        # By selecting a model, the user states that it made the vectors.
        is_model_selected = models.selected_encoder is not None
        self._is_trusted = is_same_model(source_model, embedding) if source_model else is_model_selected

    def require_same_model(self, location: str, document: Document) -> None:
        """Raise `InputError` if another model made `document.vector`. One match settles the source."""
        embedding = self._embedding
        if self._is_trusted or embedding is None or document.vector is None:
            return
        if self._source_model:
            raise InputError(
                f"{location}: this vector was made by {self._source_model.model}, and the index uses "
                f"{embedding.model}. Set {format_option('model')} to the first, "
                f"or set {format_option('ignore_vectors=True')} to embed the text."
            )
        if embedding.revision is None or not is_storable(document.vector):
            return
        if self._was_accepted(document):
            self._is_trusted = True
            return
        encoder = self._models.get_encoder(embedding)
        truncated = replace(document, text=document.text[:_COMPARED_CHARACTERS], blocks=())
        [passages] = split_documents([truncated], encoder, embedding.passage_tokens)
        first_passage = passages._replace(spans=passages.spans[:1], inputs=passages.inputs[:1])
        [expected] = embed_passages([first_passage], encoder)[0]
        [actual] = prepare_supplied_vector(document, encoder)
        is_similar = (
            len(actual) == len(expected)
            and l2_normalize(actual) @ l2_normalize(expected) > _MIN_SAME_MODEL_COSINE
        )
        if not is_similar:
            raise InputError(
                f"{location}: this vector was not made by {embedding.model}. Set {format_option('model')} "
                "to the one that made it, which must also encode the queries, "
                f"or set {format_option('ignore_vectors=True')} to embed the text."
            )
        self._is_trusted = True
