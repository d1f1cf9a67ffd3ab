"""Scores a query against texts with a cross-encoder."""

import os
from collections.abc import Sequence

import numpy as np

from plait.models.base import PooledModel, split_into_batches
from plait.models.model_types import RERANKER_TYPE
from plait.models.tokenization.tokenizer import TokenizedInput

DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
#: The first model of a cascade, at about a tenth of the cost of `DEFAULT_RERANKER`.
DEFAULT_PREFILTER_MODEL = "cross-encoder/ms-marco-TinyBERT-L2-v2"


class Reranker(PooledModel):
    """A sentence-transformers cross-encoder, run on the fastest path that passes validation against it.

    It implements `PairScorer`. The first use of a model downloads and converts it.

    Args:
        model: A Hugging Face name or a model directory. A name without an owner is looked up under
            `cross-encoder/`.
        revision: A hub commit, branch or tag. By default, the commit that was converted first.
        device: "cpu", "cuda", "cuda:N" or "mps". By default, `PLAIT_DEVICE` or the best available.

    Raises:
        ModelError: The model cannot be loaded or is not a cross-encoder with one score, or it needs
            converting and the cache cannot be written.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_RERANKER,
        *,
        revision: str | None = None,
        device: str | None = None,
    ) -> None:
        super().__init__(RERANKER_TYPE, model, revision, device)

    def score(self, query: str, texts: Sequence[str]) -> np.ndarray:
        """Score each text's relevance to a query.

        Args:
            query: The query.
            texts: The texts. Each pair is truncated at `manifest.max_tokens`, the longer side first.

        Returns:
            One float32 logit for each text; higher is more relevant.

        Raises:
            InputError: `texts` is a string.
            ModelError: The device cannot be used.
        """
        batches = (self.tokenizer.encode_pairs(query, batch) for batch in split_into_batches(texts))
        return np.concatenate([self.score_inputs(inputs) for inputs in batches])

    def score_inputs(self, inputs: Sequence[TokenizedInput]) -> np.ndarray:
        """Like `score`, for pairs that are already tokenized."""
        return self._run_inputs(inputs)[:, 0]
