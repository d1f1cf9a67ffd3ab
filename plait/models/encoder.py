"""Encodes texts as vectors."""

import os
from collections.abc import Sequence

import numpy as np

from plait.models.base import PooledModel, split_into_batches
from plait.models.model_types import ENCODER_TYPE
from plait.models.tokenization.tokenizer import TextRole, TokenizedInput
from plait.utils.vectors import l2_normalize

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


class Encoder(PooledModel):
    """A sentence-transformers model, run on the fastest path that passes validation against it.

    It implements `TextEncoder`. The first use of a model downloads and converts it.

    Args:
        model: A Hugging Face name or a model directory. A name without an owner is looked up under
            `sentence-transformers/`.
        revision: A hub commit, branch or tag. By default, the commit that was converted first.
        query_prompt: The prefix of each query. By default, the model's own.
        document_prompt: The prefix of each document. By default, the model's own.
        device: "cpu", "cuda", "cuda:N" or "mps". By default, `PLAIT_DEVICE` or the best available.

    Raises:
        ModelError: The model cannot be loaded, or it needs converting and the cache cannot be written.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_ENCODER,
        *,
        revision: str | None = None,
        query_prompt: str | None = None,
        document_prompt: str | None = None,
        device: str | None = None,
    ) -> None:
        super().__init__(ENCODER_TYPE, model, revision, device)
        self.query_prompt = self.manifest.query_prompt if query_prompt is None else query_prompt
        self.document_prompt = self.manifest.document_prompt if document_prompt is None else document_prompt

    def encode_documents(self, texts: Sequence[str]) -> np.ndarray:
        """Encode documents with `document_prompt`.

        Args:
            texts: The documents. Each is truncated at `manifest.max_tokens`; ingest splits longer ones first.

        Returns:
            A float32 matrix with a row for each text, of unit length if `manifest.normalized`.

        Raises:
            InputError: `texts` is a string.
            ModelError: The device cannot be used.
        """
        return self._encode_texts(texts, "document", self.document_prompt)

    def encode_queries(self, texts: Sequence[str]) -> np.ndarray:
        """Encode queries with `query_prompt`.

        Args:
            texts: The queries. Each is truncated at `manifest.max_tokens`.

        Returns:
            A float32 matrix with a row for each query, of unit length if `manifest.normalized`.

        Raises:
            InputError: `texts` is a string.
            ModelError: The device cannot be used.
        """
        return self._encode_texts(texts, "query", self.query_prompt)

    def encode_passages(self, inputs: Sequence[TokenizedInput]) -> np.ndarray:
        """Like `encode_documents`, for `inputs` whose ids already include `document_prompt`."""
        passages = [passage._replace(role="document", prompt=self.document_prompt) for passage in inputs]
        return self._normalize_if_configured(self._run_inputs(passages))

    def _encode_texts(self, texts: Sequence[str], role: TextRole, prompt: str) -> np.ndarray:
        batches = (self.tokenizer.encode_texts(batch, prompt, role) for batch in split_into_batches(texts))
        return self._normalize_if_configured(np.concatenate([self._run_inputs(inputs) for inputs in batches]))

    def _normalize_if_configured(self, vectors: np.ndarray) -> np.ndarray:
        return l2_normalize(vectors) if self.manifest.normalized else vectors
