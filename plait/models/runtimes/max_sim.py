"""ColBERT's late-interaction score, over the token vectors of any runtime."""

import numpy as np

from plait.utils.fork_barrier import delay_fork


@delay_fork()  # BLAS stops its threads at a fork, even during a matrix multiplication
def compute_max_sim(query_vectors: np.ndarray, document_vectors: np.ndarray) -> float:
    """Return the sum, over the query's tokens, of the largest dot product with a document token."""
    return float((query_vectors @ document_vectors.T).max(axis=1).sum())
