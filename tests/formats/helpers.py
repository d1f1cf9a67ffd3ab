"""Reads a corpus into values that are concise to assert on."""

from plait.formats import Columns, open_corpus
from plait.types import Record


def read_documents(source, **columns):
    items = list(open_corpus(source, Columns(**columns)))
    assert [item for item in items if not isinstance(item, Record)] == []
    return [item.document for item in items]


def read_outcomes(source):
    """Return `(id, text)` for a record, and `(id, line, reason)` for a rejection."""
    return [
        (item.document.id, item.document.text)
        if isinstance(item, Record)
        else (item.id, item.place.rpartition(":")[2], item.reason)
        for item in open_corpus(source)
    ]


class ContainsText:
    """Compares equal to any string that contains `substring`."""

    def __init__(self, substring):
        self.substring = substring

    def __eq__(self, text):
        return isinstance(text, str) and self.substring in text

    def __repr__(self):
        return f"ContainsText({self.substring!r})"
