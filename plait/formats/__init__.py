"""Reads and writes corpora, queries, judgments and runs. The formats are listed in `docs/`."""

from plait.formats.corpus import Corpus, open_corpus
from plait.formats.expansions import read_expansions
from plait.formats.qrels import read_qrels, write_qrels
from plait.formats.queries import read_queries, write_queries
from plait.formats.runs import read_run, write_run
from plait.formats.sampling import sample
from plait.formats.schema.columns import Columns

__all__ = [
    "Columns",
    "Corpus",
    "open_corpus",
    "read_expansions",
    "read_qrels",
    "read_queries",
    "read_run",
    "sample",
    "write_qrels",
    "write_queries",
    "write_run",
]
