"""Converts text to the unpadded token ids that a model reads."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Literal, NamedTuple

import tokenizers

from plait.utils.fork_barrier import delay_fork

TOKENIZER_FILE = "tokenizer.json"

#: Token ids by tokenizer digest and text, so that the second model of a cascade does not tokenize again.
TokenCache = dict[tuple[bytes, str], list[int]]
type TextRole = Literal["query", "document"]


class TokenizedInput(NamedTuple):
    """One sequence for a model.

    Fast runtimes read `ids` and `second_segment`. sentence-transformers tokenizes for itself, so its
    runtimes read `texts`, `role` and `prompt`.
    """

    #: The text or the pair of texts, without the prompt.
    texts: tuple[str, ...]
    #: The token ids, with the prompt and the special tokens.
    ids: list[int]
    #: The index of the first token of type 1, or `len(ids)` if there is none.
    second_segment: int
    role: TextRole = "document"
    prompt: str = ""


class Tokenizer:
    """Tokenizes each text once, and adds the model's special tokens to any slice of the result.

    Args:
        model_directory: The directory of a converted model.
        max_tokens: The length limit of an input, including special tokens.
    """

    def __init__(self, model_directory: Path, max_tokens: int) -> None:
        definition = (model_directory / TOKENIZER_FILE).read_bytes()
        self._definition_digest = hashlib.sha256(definition).digest()
        self._tokenizer = tokenizers.Tokenizer.from_buffer(definition)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._text_special_ids = _extract_special_ids(self._tokenizer.encode("a"), text_count=1)
        pair_encoding = self._tokenizer.encode("a", "b")
        self._pair_special_ids = _extract_special_ids(pair_encoding, text_count=2)
        self._has_token_types = any(pair_encoding.type_ids)
        #: The length limits of one text and of a pair, excluding special tokens.
        self.max_text_tokens = max_tokens - sum(map(len, self._text_special_ids))
        self.max_pair_tokens = max_tokens - sum(map(len, self._pair_special_ids))

    @delay_fork()
    def tokenize_to_ids(self, texts: Sequence[str]) -> list[list[int]]:
        """Return each text's token ids, without special tokens or truncation."""
        encodings = self._tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    @delay_fork()
    def tokenize_with_offsets(self, texts: Sequence[str]) -> list[tokenizers.Encoding]:
        """Return each text's token ids and character offsets. Slower than `tokenize_to_ids`."""
        return self._tokenizer.encode_batch(list(texts), add_special_tokens=False)

    @delay_fork()
    def decode_ids(self, sequences: Sequence[list[int]]) -> list[str]:
        """Return the text of each sequence of token ids."""
        return [self._tokenizer.decode(ids).strip() for ids in sequences]

    def build_text_input(
        self, text: str, ids: list[int], role: TextRole = "document", prompt: str = ""
    ) -> TokenizedInput:
        """Add the special tokens to `ids`, which are the tokens of `prompt + text`."""
        prefix, suffix = self._text_special_ids
        input_ids = prefix + ids + suffix
        return TokenizedInput((text,), input_ids, len(input_ids), role, prompt)

    def build_pair_input(
        self, texts: tuple[str, str], query_ids: list[int], text_ids: list[int]
    ) -> TokenizedInput:
        """Join the tokens of a query and a text with the special tokens."""
        prefix, separator, suffix = self._pair_special_ids
        first_segment = prefix + query_ids + separator
        input_ids = first_segment + text_ids + suffix
        return TokenizedInput(texts, input_ids, len(first_segment if self._has_token_types else input_ids))

    def encode_texts(
        self, texts: Sequence[str], prompt: str = "", role: TextRole = "document"
    ) -> list[TokenizedInput]:
        """Return an input for each `prompt + text`, truncated as the reference model truncates it."""
        sequences = self.tokenize_to_ids([prompt + text for text in texts])
        return [
            self.build_text_input(text, ids[: self.max_text_tokens], role, prompt)
            for text, ids in zip(texts, sequences, strict=True)
        ]

    def encode_pairs(self, query: str, texts: Sequence[str]) -> list[TokenizedInput]:
        """Return an input for each pair, with the longer side truncated first, as in the reference model."""
        return [
            self.build_pair_input((query, text), query_ids, text_ids[:max_tokens])
            for text, query_ids, text_ids, max_tokens in self._tokenize_pairs(query, texts, {})
        ]

    def encode_fitting_pairs(
        self, query: str, texts: Sequence[str], token_cache: TokenCache
    ) -> list[TokenizedInput | None]:
        """Return an input for each pair, or None where the text would be truncated."""
        return [
            self.build_pair_input((query, text), query_ids, text_ids) if len(text_ids) <= max_tokens else None
            for text, query_ids, text_ids, max_tokens in self._tokenize_pairs(query, texts, token_cache)
        ]

    def encode_pair_windows(
        self, query: str, texts: Sequence[str], token_cache: TokenCache
    ) -> list[list[TokenizedInput]]:
        """Return, for each text, the inputs for one or more windows that cover all of its tokens."""
        inputs_by_text = []
        for text, query_ids, text_ids, max_tokens in self._tokenize_pairs(query, texts, token_cache):
            if len(text_ids) <= max_tokens:
                inputs_by_text.append([self.build_pair_input((query, text), query_ids, text_ids)])
                continue
            # The last window overlaps the previous one, so that it has the full length too.
            last_start = len(text_ids) - max_tokens
            starts = [*range(0, last_start, max_tokens), last_start]
            windows = [text_ids[start : start + max_tokens] for start in starts]
            inputs_by_text.append(
                [
                    self.build_pair_input((query, self._tokenizer.decode(window)), query_ids, window)
                    for window in windows
                ]
            )
        return inputs_by_text

    def _tokenize_pairs(
        self, query: str, texts: Sequence[str], token_cache: TokenCache
    ) -> Iterator[tuple[str, list[int], list[int], int]]:
        """Yield each text, the truncated query's ids, the text's ids, and how many of those fit."""
        keys = [(self._definition_digest, text) for text in (query, *texts)]
        if missing_keys := [key for key in keys if key not in token_cache]:
            missing_ids = self.tokenize_to_ids([text for _, text in missing_keys])
            token_cache.update(zip(missing_keys, missing_ids, strict=True))
        full_query_ids, *sequences = (token_cache[key] for key in keys)
        for text, text_ids in zip(texts, sequences, strict=True):
            query_ids = full_query_ids[: max(self.max_pair_tokens // 2, self.max_pair_tokens - len(text_ids))]
            yield text, query_ids, text_ids, self.max_pair_tokens - len(query_ids)


def _extract_special_ids(encoding: tokenizers.Encoding, text_count: int) -> list[list[int]]:
    """Return the ids of the special tokens before, between and after the texts of `encoding`."""
    special_ids: list[list[int]] = [[] for _ in range(text_count + 1)]
    gap_index = 0
    for text_index, tokens in groupby(zip(encoding.sequence_ids, encoding.ids, strict=True), itemgetter(0)):
        if text_index is None:
            special_ids[gap_index] = [token_id for _, token_id in tokens]
        else:
            gap_index = text_index + 1
    return special_ids
