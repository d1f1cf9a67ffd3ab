"""The interfaces that a user's own model implements."""

from collections.abc import Sequence
from typing import Protocol

from numpy.typing import ArrayLike


class TextEncoder(Protocol):
    """An encoder of texts to vectors, which are compared by cosine."""

    @property
    def identity(self) -> str:
        """The model's name and version. An index records it, and refuses any other."""

    def encode_documents(self, texts: Sequence[str], /) -> ArrayLike:
        """Return one finite vector for each text."""

    def encode_queries(self, texts: Sequence[str], /) -> ArrayLike:
        """Return one finite vector for each query."""


class PairScorer(Protocol):
    """A scorer of query-text pairs, such as a cross-encoder."""

    @property
    def identity(self) -> str:
        """The model's name and version."""

    def score(self, query: str, texts: Sequence[str], /) -> ArrayLike:
        """Return one finite score for each text; higher is more relevant."""
