"""Tokenizes queries and documents with ColBERT's markers and query padding."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson

from plait.models.tokenization.tokenizer import TokenizedInput, Tokenizer
from plait.utils.fork_barrier import delay_fork

COLBERT_SETTINGS_FILE = "colbert.json"


class ColbertSettings(NamedTuple):
    """A checkpoint's tokenization settings. Tokens are ids, and lengths include the special tokens."""

    query_marker: int
    document_marker: int
    #: Pads a query to `query_length`. It counts in MaxSim, and so acts as a learned query expansion.
    padding: int
    attends_to_padding: bool
    query_length: int
    document_length: int
    max_tokens: int
    #: Punctuation tokens, which are encoded with a document but excluded from MaxSim.
    skipped: list[int]


class ColbertTokenizer:
    """The tokenizer of the converted ColBERT checkpoint in `model_directory`."""

    def __init__(self, model_directory: Path) -> None:
        settings_path = model_directory / COLBERT_SETTINGS_FILE
        self._settings = ColbertSettings(**orjson.loads(settings_path.read_bytes()))
        self._tokenizer = Tokenizer(model_directory, self._settings.max_tokens)

    def encode_query(self, text: str) -> list[TokenizedInput]:
        """Return the inputs for a query, which is not truncated, as in the reference's full-length search.

        There is more than one input only beyond `max_tokens`. Padding that is masked from attention is
        the second segment.
        """
        settings, inputs = self._settings, []
        for window in self._encode_windows(text, settings.query_marker, settings.max_tokens):
            padded_ids = window.ids + [settings.padding] * (settings.query_length - len(window.ids))
            attended_count = len(padded_ids if settings.attends_to_padding else window.ids)
            inputs.append(TokenizedInput(window.texts, padded_ids, attended_count))
        return inputs

    def encode_document(self, text: str) -> list[TokenizedInput]:
        """Return the inputs for one or more windows that cover all tokens of a document."""
        return self._encode_windows(text, self._settings.document_marker, self._settings.document_length)

    @delay_fork()  # NumPy imports submodules on first use
    def compute_scoring_mask(self, window: TokenizedInput) -> np.ndarray:
        """Return, for each token of a document window, whether it takes part in MaxSim."""
        return ~np.isin(window.ids, self._settings.skipped)

    def _encode_windows(self, text: str, marker_id: int, max_tokens: int) -> list[TokenizedInput]:
        """Split `text` into windows of equal length, so that the last has as much context as the others."""
        [ids] = self._tokenizer.tokenize_to_ids([text])
        max_text_tokens = max_tokens - len(self._tokenizer.build_text_input("", [marker_id]).ids)
        windows = np.array_split(ids, max(1, math.ceil(len(ids) / max_text_tokens)))
        return [self._tokenizer.build_text_input(text, [marker_id, *window.tolist()]) for window in windows]
