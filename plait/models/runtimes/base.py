"""The protocols that a runtime implements."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from plait.models.tokenization.tokenizer import TokenizedInput

#: One decoding step: `(kept_rows, token_ids) -> (logits, candidate_ids)`. `kept_rows` are indexes into the
#: previous step's rows, or into the passages at the first step, and `token_ids` has each one's latest token.
#: The result has each kept row's top `TOP_K` logits, in descending order, and their token ids.
DecodeStep = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Runtime(Protocol):
    """Runs an encoder, a cross-encoder or ColBERT. Thread-safe."""

    def run(self, inputs: Sequence[TokenizedInput], /) -> list[np.ndarray]:
        """Return a float32 array for each input: a vector, one logit, or a vector for each token."""


class Decoder(Protocol):
    """Runs a sequence-to-sequence model one token at a time."""

    def start(self, passages: Sequence[list[int]], /) -> DecodeStep:
        """Encode the token ids of `passages`, and return the function that decodes from them."""
