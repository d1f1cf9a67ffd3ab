"""A document as every backend stores it."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import orjson

from plait.types import Block, Document
from plait.types import Span as Span
from plait.utils.outline import Outline

_SUPPLIED_VECTOR_SUFFIX = "+vector"
#: On a cluster, a JSON string with each top-level metadata value that had to be converted for its mapping.
ORIGINAL_METADATA_FIELD = "original_metadata"


class DocumentVersion(NamedTuple):
    """The fields of a stored document by which ingest decides whether to rewrite it."""

    id: str
    #: Digest of title, text, metadata, and any supplied blocks and vector.
    fingerprint: str
    #: Digest of the expansion configuration; empty if there are no expansions.
    expanded_by: str
    #: Name of the source, for pruning.
    source: str
    #: Unix time in milliseconds. A rebuild uses it to find the writes made while it ran.
    ingested_at: int
    #: JSON: the metadata patch made during each unfinished rebuild, by generation name. Stored only if set.
    rebuild_patches: str = ""

    @property
    def has_supplied_vector(self) -> bool:
        return self.fingerprint.endswith(_SUPPLIED_VECTOR_SUFFIX)


# Not frozen, because that triples the cost of constructing one for every hit.
@dataclass(slots=True)
class StoredDocument:
    """A document with its version, passage spans, vectors and expansions."""

    version: DocumentVersion
    title: str
    text: str
    metadata: Mapping[str, Any]
    spans: list[Span]
    #: Half-precision vectors in base64: one for each span, one that was supplied, or none.
    packed_vectors: str = ""
    expansions: tuple[str, ...] = ()
    #: The result of `pack_blocks`. It is parsed on first use, because most hits never need it.
    packed_blocks: str = ""
    _outline: Outline | None = field(default=None, init=False, compare=False, repr=False)

    def get_outline(self) -> Outline:
        """Return the structure of the text, whether the source supplied it or ingest inferred it."""
        if self._outline is None:
            self._outline = Outline(self.text, self._unpack_blocks("supplied", "inferred"))
        return self._outline

    def get_readable_text(self) -> str:
        """Return the text without its data blocks."""
        if '["data",' not in self.packed_blocks:
            return self.text
        return self.get_outline().get_readable_text(0, len(self.text))

    def get_model_input(self, span: Span) -> str:
        """Return a passage as a model reads it, after the title and the headings above it."""
        return self.get_outline().get_model_input(self.title, *span)

    def unpack_vectors(self, dimension: int) -> np.ndarray:
        """Return the vectors as a float32 matrix with `dimension` columns."""
        return decode_packed_vectors(self.packed_vectors).reshape(-1, dimension)

    def to_document(self) -> Document:
        return Document(
            self.version.id, self.text, self.title, self.metadata, blocks=self._unpack_blocks("supplied")
        )

    def replace_metadata(self, metadata: Mapping[str, Any]) -> StoredDocument:
        """Return a copy with `metadata`, and a fingerprint by which ingest reuses only valid vectors."""
        document, version = self.to_document(), self.version
        updated = replace(document, metadata=metadata)
        if version.fingerprint != compute_fingerprint(document):
            # The digest covers a supplied vector, which is stored rounded, or another tool changed the text.
            # Neither may pass for a text that was embedded, so the new digest derives from the old one.
            updated = replace(updated, text=version.fingerprint)
        suffix = _SUPPLIED_VECTOR_SUFFIX if version.has_supplied_vector else ""
        version = version._replace(fingerprint=compute_fingerprint(updated) + suffix)
        return replace(self, version=version, metadata=metadata)

    def to_json(self) -> dict[str, Any]:
        version_fields = self.version._asdict()
        if not self.version.rebuild_patches:
            del version_fields["rebuild_patches"]
        return {
            **version_fields,
            "title": self.title,
            "text": self.text,
            "metadata": self.metadata,
            "spans": self.spans,
            "vectors": self.packed_vectors,
            "expansions": self.expansions,
            **({"blocks": self.packed_blocks} if self.packed_blocks else {}),
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> StoredDocument:
        return cls(
            parse_document_version(fields),
            fields["title"],
            fields["text"],
            _restore_metadata(fields) if ORIGINAL_METADATA_FIELD in fields else fields["metadata"],
            list(map(tuple, fields["spans"])),
            fields["vectors"],
            tuple(fields["expansions"]),
            fields.get("blocks", ""),
        )

    def _unpack_blocks(self, *origins: str) -> tuple[Block, ...]:
        if not self.packed_blocks:
            return ()
        origin, text_length, blocks = orjson.loads(self.packed_blocks)
        # Another tool may have changed the text, and left the blocks of the earlier one.
        return tuple(map(Block._make, blocks)) if origin in origins and text_length == len(self.text) else ()


_get_version_fields = itemgetter(*DocumentVersion._fields[:-1])


def parse_document_version(fields: dict[str, Any]) -> DocumentVersion:
    return DocumentVersion._make((*_get_version_fields(fields), fields.get("rebuild_patches", "")))


def encode_original_metadata(metadata: Mapping[str, Any], converted: Mapping[str, Any]) -> dict[str, str]:
    """Return any field from which `StoredDocument.from_json` restores `metadata`, given `converted`."""
    originals = {
        key: {"original": value, "converted": converted.get(key)}
        for key, value in metadata.items()
        if key not in converted or converted[key] != value
    }
    return {ORIGINAL_METADATA_FIELD: orjson.dumps(originals).decode()} if originals else {}


def _restore_metadata(fields: dict[str, Any]) -> dict[str, Any]:
    metadata = dict(fields["metadata"])
    for key, values in orjson.loads(fields[ORIGINAL_METADATA_FIELD]).items():
        # A value that was changed through the engine's own API is newer than the original.
        if metadata.get(key) == values["converted"]:
            metadata[key] = values["original"]
    return metadata


def compute_fingerprint(document: Document) -> str:
    """Return the digest of `document`. Changing the algorithm would mark all stored documents as changed."""
    content = orjson.dumps([document.title, document.text, document.metadata], option=orjson.OPT_SORT_KEYS)
    digest = hashlib.blake2b(content, digest_size=12)
    if document.blocks:
        digest.update(orjson.dumps(list(map(tuple, document.blocks))))
    if document.vector is None:
        return digest.hexdigest()
    digest.update(np.asarray(document.vector, "<f4").tobytes())
    return digest.hexdigest() + _SUPPLIED_VECTOR_SUFFIX


def pack_blocks(document: Document, inferred_blocks: Sequence[Block] = ()) -> str:
    """Encode the document's blocks or else `inferred_blocks`, which its fingerprint does not cover."""
    if not (blocks := document.blocks or inferred_blocks):
        return ""
    origin = "supplied" if document.blocks else "inferred"
    return orjson.dumps([origin, len(document.text), list(map(tuple, blocks))]).decode()


def pack_vectors(vectors: np.ndarray) -> str:
    """Encode `vectors` as little-endian float16 in base64."""
    return base64.b64encode(vectors.astype("<f2").tobytes()).decode()


def decode_packed_vectors(packed_vectors: str) -> np.ndarray:
    """Return the values that `pack_vectors` encoded, as a flat float32 array."""
    return np.frombuffer(base64.b64decode(packed_vectors), "<f2").astype(np.float32)
