"""The terms of a document in the keyword field that filters, facets and sorting read."""

import os
from functools import lru_cache
from pathlib import PurePath

from plait.backends import format1_encoding, metadata_encoding
from plait.backends.codes import encode_code_terms
from plait.backends.documents import StoredDocument
from plait.backends.settings import Settings
from plait.backends.text_digest import encode_text_digest_terms

#: Every source term is from the first of these up to the second.
SOURCE_TERM_BOUNDS = ("=o", "=p")
#: A source that is a path is also indexed under this many of its trailing components, and fewer.
_MAX_SOURCE_SUFFIX_COMPONENTS = 2
#: A unique term for every passage would add 7% to a lexical index. Texts that repeat very often are short.
_MAX_DIGEST_TEXT_CHARACTERS = 120


def encode_filter_terms(document: StoredDocument, settings: Settings) -> list[str]:
    """Return the distinct terms to index for `document`."""
    if settings.format_version == 1:
        return format1_encoding.encode_metadata_terms(document.metadata)
    is_short = len(document.text) <= _MAX_DIGEST_TEXT_CHARACTERS
    return [
        *metadata_encoding.encode_metadata_terms(document.metadata),
        *_encode_source_terms(document.version.source),
        *encode_code_terms(document),
        *(encode_text_digest_terms(document.text) if is_short else ()),
    ]


def encode_source_term(name: str) -> str:
    return SOURCE_TERM_BOUNDS[0] + metadata_encoding.hash_if_long(name)


@lru_cache(maxsize=256)
def _encode_source_terms(source: str) -> tuple[str, ...]:
    names = [source] if source else []
    if os.path.isabs(source):
        components = PurePath(source).parts[1:][-_MAX_SOURCE_SUFFIX_COMPONENTS:]
        names += [os.path.join(*components[start:]) for start in range(len(components))]
    return tuple(map(encode_source_term, names))
