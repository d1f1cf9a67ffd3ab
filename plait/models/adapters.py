"""Adapters for a user's own encoder or reranker, which serialize its calls and validate its results."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from plait.errors import ModelError
from plait.models.protocols import PairScorer, TextEncoder
from plait.utils.fork import ForkSafeLock
from plait.utils.vectors import l2_normalize


class _ModelAdapter[M: TextEncoder | PairScorer]:
    def __init__(self, model: M, parameter_name: str, method_names: Sequence[str]) -> None:
        identity = getattr(model, "identity", None)
        has_methods = all(hasattr(model, method_name) for method_name in method_names)
        if not (isinstance(identity, str) and identity and has_methods):
            raise ModelError(
                f"{parameter_name} must be a model name, a model directory, or an object with "
                f"{', '.join(method_names)} and a non-empty string `identity` (its name and version), "
                f"got an object of type {type(model).__name__}."
            )
        self.name = self.identity = identity
        self._model = model
        self._lock = ForkSafeLock()

    def _call_and_validate(
        self, method_name: str, *arguments: object, text_count: int, axis_count: int
    ) -> np.ndarray:
        method: Callable[..., ArrayLike] = getattr(self._model, method_name)
        with self._lock:
            result = np.asarray(method(*arguments), np.float32)
        has_expected_shape = result.ndim == axis_count and len(result) == text_count
        if has_expected_shape and np.isfinite(result).all():
            return result
        expected = "vector" if axis_count == 2 else "number"
        actual = "NaN or infinity" if has_expected_shape else f"shape {result.shape} for {text_count} texts"
        raise ModelError(
            f"{method_name} of {self.name!r} must return one finite {expected} for each text, got {actual}."
        )


class EncoderAdapter(_ModelAdapter[TextEncoder]):
    """Wraps a `TextEncoder`, and scales its vectors to unit length."""

    def __init__(self, model: TextEncoder) -> None:
        super().__init__(model, "model", ["encode_documents", "encode_queries"])

    def encode_documents(self, texts: Sequence[str]) -> np.ndarray:
        return self._encode_texts("encode_documents", texts)

    def encode_queries(self, texts: Sequence[str]) -> np.ndarray:
        return self._encode_texts("encode_queries", texts)

    def _encode_texts(self, method_name: str, texts: Sequence[str]) -> np.ndarray:
        vectors = self._call_and_validate(method_name, list(texts), text_count=len(texts), axis_count=2)
        return l2_normalize(vectors)


class RerankerAdapter(_ModelAdapter[PairScorer]):
    """Wraps a `PairScorer`."""

    def __init__(self, model: PairScorer) -> None:
        super().__init__(model, "reranker", ["score"])

    def score(self, query: str, texts: Sequence[str]) -> np.ndarray:
        return self._call_and_validate("score", query, list(texts), text_count=len(texts), axis_count=1)
