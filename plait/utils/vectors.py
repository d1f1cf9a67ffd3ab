"""Vector arithmetic that several layers share."""

import numpy as np


def l2_normalize(vectors: np.ndarray) -> np.ndarray:
    """Scale each vector along the last axis to unit length. A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32(1e-30))
