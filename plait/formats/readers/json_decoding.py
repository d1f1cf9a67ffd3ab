"""A JSON decoder that preserves the spelling of numbers, and the messages for its errors."""

import json

from plait.formats.readers.base import NESTING_TOO_DEEP_MESSAGE


class FloatLiteral(float):
    """A JSON number with its source text, because the ids `1e5` and `100000.0` differ."""

    __slots__ = ("literal",)

    def __init__(self, literal: str) -> None:
        self.literal = literal


#: Slower than orjson, but preserves number literals and accepts the NaN that Python writes.
LOSSLESS_DECODER = json.JSONDecoder(parse_float=FloatLiteral)


def format_json_error(error: ValueError | RecursionError) -> str:
    """Return the rejection reason for an error of `LOSSLESS_DECODER`."""
    if isinstance(error, json.JSONDecodeError):
        return f"invalid JSON: {error.msg.removesuffix(' at')} at {error.doc[error.pos :][:20]!r}"
    if isinstance(error, RecursionError):
        return NESTING_TOO_DEEP_MESSAGE
    return "invalid JSON: a number has too many digits"
