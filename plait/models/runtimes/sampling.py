"""Top-k sampling as in docTTTTTquery, over any `Decoder`."""

from collections.abc import Sequence

import numpy as np

from plait.models.runtimes.base import Decoder, DecodeStep

TOP_K = 10
MAX_NEW_TOKENS = 64
#: T5's fixed token ids. Decoding starts from the padding token.
START_TOKEN_ID, END_TOKEN_ID = 0, 1


def sample_queries(
    decoder: Decoder, passages: Sequence[list[int]], random_numbers: np.ndarray
) -> list[list[list[int]]]:
    """Sample queries for each passage.

    Args:
        decoder: The model.
        passages: The token ids of each passage.
        random_numbers: Uniform numbers in [0, 1), of shape `(passages, queries, MAX_NEW_TOKENS)`.

    Returns:
        The token ids of each query of each passage, without `END_TOKEN_ID`.
    """
    query_count = random_numbers.shape[1]
    random_numbers = random_numbers.reshape(-1, MAX_NEW_TOKENS)
    sampled_ids = np.full((len(random_numbers), MAX_NEW_TOKENS + 1), END_TOKEN_ID)
    active_queries = np.arange(len(random_numbers))
    kept_rows, token_ids = active_queries // query_count, np.full(len(active_queries), START_TOKEN_ID)
    decode_step: DecodeStep = decoder.start(passages)
    for position in range(MAX_NEW_TOKENS):
        logits, candidate_ids = decode_step(kept_rows, token_ids)
        cumulative_probabilities = compute_probabilities(logits).cumsum(axis=1)[:, :-1]
        columns = (cumulative_probabilities < random_numbers[active_queries, position, None]).sum(axis=1)
        token_ids = candidate_ids[np.arange(len(active_queries)), columns]
        sampled_ids[active_queries, position] = token_ids
        kept_rows = np.flatnonzero(token_ids != END_TOKEN_ID)
        active_queries, token_ids = active_queries[kept_rows], token_ids[kept_rows]
        if not len(active_queries):
            break
    queries_by_passage = sampled_ids.reshape(len(passages), query_count, -1).tolist()
    return [[query[: query.index(END_TOKEN_ID)] for query in queries] for queries in queries_by_passage]


def compute_probabilities(logits: np.ndarray) -> np.ndarray:
    """Return the softmax of each row of `logits`, whose first column must hold the row's maximum."""
    weights = np.exp(logits - logits[:, :1], dtype=np.float64)
    return weights / weights.sum(axis=1, keepdims=True)
