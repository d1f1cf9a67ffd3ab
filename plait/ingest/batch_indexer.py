"""Brings one batch of documents up to date in a generation, doing no work that is stored already."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import orjson

from plait.backends.base import IndexGeneration
from plait.backends.documents import (
    DocumentVersion,
    StoredDocument,
    compute_fingerprint,
    pack_blocks,
    pack_vectors,
)
from plait.errors import ModelError, format_option
from plait.formats.readers.markdown_blocks import infer_blocks
from plait.ingest.chunking import split_document_words
from plait.ingest.embedding import (
    DEFAULT_PASSAGE_WORDS,
    embed_passages,
    prepare_supplied_vector,
    split_documents,
)
from plait.ingest.expansion import Expander
from plait.ingest.ownership import Source, SourceOwnership
from plait.ingest.supplied_vectors import MAX_FLOAT16, is_same_model, is_storable, is_stored_intact
from plait.models.registry import ModelRegistry
from plait.types import Block, Document, Rejection

#: The engines' limits, applied to every backend so that an index can move between them.
MAX_ID_BYTES = 512
MAX_PASSAGE_COUNT = 10_000
MAX_DOCUMENT_CHARACTERS = 5_000_000


class IndexItem(NamedTuple):
    location: str
    document: Document
    version: DocumentVersion
    #: None for a document that is read back from the index.
    source: Source | None = None


@dataclass
class BatchResult:
    indexed: int = 0
    unchanged: int = 0
    embedded: int = 0
    #: Documents that another source held before.
    reassigned: int = 0
    #: Missing sources whose documents this batch repeats, so that they may have been renamed.
    moved_sources: set[str] = field(default_factory=set)
    rejections: list[Rejection] = field(default_factory=list)


class _EarlierVersion(NamedTuple):
    """A stored version with the same title and text."""

    stored_document: StoredDocument
    has_reusable_vectors: bool


def get_timestamp_ms() -> int:
    return time.time_ns() // 1_000_000


class BatchIndexer:
    """`previous` is the generation that a rebuild replaces, whose vectors and expansions may be reusable."""

    def __init__(
        self,
        generation: IndexGeneration,
        models: ModelRegistry,
        expander: Expander | None,
        ownership: SourceOwnership,
        previous: IndexGeneration | None = None,
    ) -> None:
        self.generation = generation
        self.models = models
        self.ownership = ownership
        self._embedding = generation.settings.embedding
        self._expander = expander
        self._previous = previous
        self.generates_queries = bool(expander and expander.generates_queries)
        # A writer that was killed may have left documents that no search returns yet.
        generation.commit()
        self.was_empty = generation.count_documents() == 0

    def create_item(self, location: str, document: Document, source: Source) -> IndexItem | Rejection:
        """Return the document ready for `index_batch`, or why no backend could hold it."""
        if reason := self._find_violation(document):
            return Rejection(location, reason, document.id)
        try:
            fingerprint = compute_fingerprint(document)
        except orjson.JSONEncodeError as error:
            return Rejection(location, f"its metadata cannot be stored as JSON: {error}", document.id)
        return IndexItem(
            location,
            document,
            DocumentVersion(document.id, fingerprint, "", source.name, get_timestamp_ms()),
            source,
        )

    def is_carried_over(self, document: Document) -> bool:
        """Return whether the generation that a rebuild replaces has `document`, under the same model."""
        if not (self._previous and is_same_model(self._previous.settings.embedding, self._embedding)):
            return False
        version = self._previous.get_versions([document.id]).get(document.id)
        with suppress(orjson.JSONEncodeError):  # `create_item` rejects the document.
            return version is not None and version.fingerprint == compute_fingerprint(document)
        return False

    def get_expansion_key(self, id: str) -> str:
        return self._expander.compute_key(id) if self._expander else ""

    def index_batch(self, items: Sequence[IndexItem]) -> BatchResult:
        """Write the items that have changed. Safe to call from several threads, with disjoint ids."""
        result = BatchResult()
        existing = {} if self.was_empty else self.generation.get_versions([item.version.id for item in items])
        owners = existing
        if self._previous:
            owners = self._previous.get_versions([item.version.id for item in items if item.source])
        items = [
            item if self._keeps_expansions(item, owners) else self._add_expansion_key(item)
            for item in self._apply_ownership(items, owners, result)
        ]
        unchanged_ids = self._find_unchanged_ids(items, existing)
        # A document that only moved to another source is written again, to keep pruning right.
        pending = [
            item
            for item in items
            if item.version.id not in unchanged_ids
            or item.version.source not in ("", existing[item.version.id].source)
        ]
        rejected_ids = self._write_items(
            pending, existing.keys() & {item.version.id for item in pending}, result
        )
        result.unchanged = len(unchanged_ids - rejected_ids)
        result.indexed = len(items) - result.unchanged - len(rejected_ids)
        for item in pending:
            if item.version.id not in rejected_ids and (owner := owners.get(item.version.id)):
                self._count_reassignment(item, owner, result)
        return result

    def repair_documents(self, damaged: Sequence[StoredDocument]) -> BatchResult:
        """Write documents again from their stored content, which restores their filters and vectors."""
        result = BatchResult()
        items = [self._add_expansion_key(create_stored_item(stored_document)) for stored_document in damaged]
        result.indexed = len(items) - len(
            self._write_items(items, {item.version.id for item in items}, result)
        )
        return result

    def _find_violation(self, document: Document) -> str | None:
        if len(document.id.encode()) > MAX_ID_BYTES:
            return f"its id is longer than {MAX_ID_BYTES} bytes"
        if len(document.title) + len(document.text) > MAX_DOCUMENT_CHARACTERS:
            return f"it is longer than {MAX_DOCUMENT_CHARACTERS:,} characters; split it"
        if document.blocks and (reason := _find_block_violation(document)):
            return reason
        if document.vector is not None and self._embedding:
            if len(document.vector) != self._embedding.dimension:
                expected = f"{self._embedding.model} makes {self._embedding.dimension}"
                return f"its vector has {len(document.vector)} dimensions, and {expected}"
            if not is_storable(document.vector):
                return f"its vector is zero, or has a value that is not a number below {MAX_FLOAT16:,.0f}"
        return None

    def _apply_ownership(
        self, items: Sequence[IndexItem], owners: dict[str, DocumentVersion], result: BatchResult
    ) -> list[IndexItem]:
        """Return the items that may be written, and reject those whose id belongs to another source."""
        accepted = []
        for item in items:
            owner = owners.get(item.version.id)
            if not (owner and item.source) or self.ownership.may_replace(item.source, owner.id, owner.source):
                accepted.append(item)
            elif owner.fingerprint == item.version.fingerprint:
                accepted.append(item._replace(version=item.version._replace(source=owner.source)))
            else:
                reason = (
                    f"its id belongs to a document of {owner.source or 'a source without a name'}; set "
                    f"{format_option('id_prefix')} to keep both, or delete that document first"
                )
                result.rejections.append(Rejection(item.location, reason, owner.id))
        return accepted

    def _count_reassignment(self, item: IndexItem, owner: DocumentVersion, result: BatchResult) -> None:
        source = item.source
        if source is None or item.version.source == owner.source:
            return
        if self.ownership.is_same_source(source, owner.source):
            return
        result.reassigned += 1
        is_identical = owner.fingerprint == item.version.fingerprint
        if (is_identical or source.has_path_ids) and self.ownership.is_missing(owner.source):
            result.moved_sources.add(owner.source)

    def _keeps_expansions(self, item: IndexItem, owners: dict[str, DocumentVersion]) -> bool:
        if not (self._expander and self._expander.keeps_stored_expansions):
            return False
        owner = owners.get(item.version.id)
        return item.source is None or (owner is not None and owner.fingerprint == item.version.fingerprint)

    def _add_expansion_key(self, item: IndexItem) -> IndexItem:
        key = self.get_expansion_key(item.version.id)
        return item._replace(version=item.version._replace(expanded_by=key)) if key else item

    def _find_unchanged_ids(
        self, items: Sequence[IndexItem], existing: dict[str, DocumentVersion]
    ) -> set[str]:
        unchanged = {
            item.version.id: item.document
            for item in items
            if (version := existing.get(item.version.id))
            and version.fingerprint == item.version.fingerprint
            and item.version.expanded_by in ("", version.expanded_by)
        }
        # A fingerprint cannot be computed from a stored vector, which is rounded, so it may be stale.
        supplied_ids = [id for id, document in unchanged.items() if document.vector is not None]
        if supplied_ids and self._embedding:
            for id, stored_document in self.generation.get_documents(supplied_ids).items():
                if not is_stored_intact(unchanged[id], stored_document, self._embedding.dimension):
                    del unchanged[id]
        return set(unchanged)

    def _write_items(
        self, items: Sequence[IndexItem], existing_ids: set[str], result: BatchResult
    ) -> set[str]:
        """Embed, expand and write the items. Returns the ids that were rejected."""
        earlier = self._find_earlier_versions(items, existing_ids)
        documents = self._add_vectors(items, earlier, result)
        reasons = dict.fromkeys(
            {item.version.id for item in items}
            - {stored_document.version.id for stored_document in documents},
            f"it has more than {MAX_PASSAGE_COUNT:,} passages; split it",
        )
        if self._expander:
            stored_keys = {id: old.version.expanded_by for id, (old, _) in earlier.items()}
            skipped_ids = {
                item.version.id
                for item in items
                if item.version.expanded_by in ("", stored_keys.get(item.version.id))
            }
            self._expander.add_expansions(documents, skipped_ids)
        if documents:
            reasons |= self.generation.write_documents(documents)
        result.rejections += [
            Rejection(item.location, reasons[item.version.id], item.version.id)
            for item in items
            if item.version.id in reasons
        ]
        return set(reasons)

    def _add_vectors(
        self, items: Sequence[IndexItem], earlier: dict[str, _EarlierVersion], result: BatchResult
    ) -> list[StoredDocument]:
        """Return the stored form of each item that is within `MAX_PASSAGE_COUNT`."""
        documents: list[StoredDocument] = []
        unembedded: list[tuple[StoredDocument, Document]] = []
        for _, document, version, _ in items:
            stored_document = StoredDocument(version, document.title, document.text, document.metadata, [])
            inferred_blocks = () if document.blocks else infer_blocks(document.text)
            stored_document.packed_blocks = pack_blocks(document, inferred_blocks)
            structured = replace(document, blocks=inferred_blocks) if inferred_blocks else document
            old, has_reusable_vectors = earlier.get(version.id, (None, False))
            if old and version.expanded_by in ("", old.version.expanded_by):
                stored_document.version = version._replace(expanded_by=old.version.expanded_by)
                stored_document.expansions = old.expansions
            if self._embedding is None:
                stored_document.spans = split_document_words(structured, DEFAULT_PASSAGE_WORDS)
            elif old and has_reusable_vectors and self._holds_supplied_vector(old, version, document):
                stored_document.spans, stored_document.packed_vectors = old.spans, old.packed_vectors
            elif document.vector is not None:
                # The vector stands for the whole document; the passages serve the reranker.
                stored_document.spans = split_document_words(structured, DEFAULT_PASSAGE_WORDS)
                stored_document.packed_vectors = pack_vectors(
                    prepare_supplied_vector(document, self.models.get_encoder(self._embedding))
                )
            elif (
                old
                and has_reusable_vectors
                and old.version.has_supplied_vector == version.has_supplied_vector
            ):
                stored_document.spans, stored_document.packed_vectors = old.spans, old.packed_vectors
            else:
                unembedded.append((stored_document, structured))
            documents.append(stored_document)
        result.embedded += self._embed_documents(unembedded)
        return [
            stored_document
            for stored_document in documents
            if len(stored_document.spans) <= MAX_PASSAGE_COUNT
        ]

    def _holds_supplied_vector(
        self, old: StoredDocument, version: DocumentVersion, document: Document
    ) -> bool:
        return (
            self._embedding is not None
            and document.vector is not None
            and old.version.fingerprint == version.fingerprint
            and is_stored_intact(document, old, self._embedding.dimension)
        )

    def _embed_documents(self, documents: Sequence[tuple[StoredDocument, Document]]) -> int:
        """Set each document's spans and, within the passage limit, its vectors. Returns their number."""
        if not documents or self._embedding is None:
            return 0
        encoder = self.models.get_encoder(self._embedding)
        splits = split_documents(
            [document for _, document in documents], encoder, self._embedding.passage_tokens
        )
        accepted = []
        for (stored_document, _), passages in zip(documents, splits, strict=True):
            stored_document.spans = passages.spans
            if len(passages.spans) <= MAX_PASSAGE_COUNT:
                accepted.append((stored_document, passages))
        all_vectors = embed_passages([passages for _, passages in accepted], encoder)
        for (stored_document, _), vectors in zip(accepted, all_vectors, strict=True):
            # Packed vectors do not record their length, so wrong ones would be read back as other vectors.
            if vectors.shape[1] != self._embedding.dimension:
                raise ModelError(
                    f"{self._embedding.model} gave {vectors.shape[1]} dimensions, and this index has "
                    f"{self._embedding.dimension}; give a changed encoder a new identity, and rebuild."
                )
            stored_document.packed_vectors = pack_vectors(vectors)
        return sum(map(len, all_vectors))

    def _find_earlier_versions(
        self, items: Sequence[IndexItem], existing_ids: set[str]
    ) -> dict[str, _EarlierVersion]:
        documents = {item.version.id: item.document for item in items}
        versions: dict[str, _EarlierVersion] = {}
        for generation, ids in ((self._previous, list(documents)), (self.generation, list(existing_ids))):
            if generation and ids:
                for id, old in generation.get_documents(ids).items():
                    if (old.title, old.text) == (documents[id].title, documents[id].text):
                        versions[id] = _EarlierVersion(
                            old, self._has_reusable_vectors(old, documents[id], generation)
                        )
        return versions

    def _has_reusable_vectors(
        self, old: StoredDocument, document: Document, generation: IndexGeneration
    ) -> bool:
        if old.version.has_supplied_vector:
            return is_same_model(generation.settings.embedding, self._embedding)
        # After a change that bypassed Plait, the vectors may be those of an earlier text.
        old_document = old.to_document()
        return (
            old.version.fingerprint == compute_fingerprint(old_document)
            and old_document.blocks == tuple(document.blocks)
            and generation.settings.embedding == self._embedding
        )


def _find_block_violation(document: Document) -> str | None:
    previous_start = 0
    for index, block in enumerate(document.blocks):
        if not (isinstance(block, Block) and list(map(type, block)) == [str, int, int, int, str, str]):
            return f"blocks[{index}] must be a Block of strings and integers, got {ascii(block)[:60]}"
        if not previous_start <= block.start <= block.end <= len(document.text):
            return f"blocks[{index}], from {block.start} to {block.end}, is out of order or outside its text"
        previous_start = block.start
    return None


def create_stored_item(stored_document: StoredDocument, keep_supplied_vector: bool = True) -> IndexItem:
    """Return an item that writes a stored document again, with a fingerprint of what will be written."""
    document, version = stored_document.to_document(), stored_document.version._replace(expanded_by="")
    if not (version.has_supplied_vector and keep_supplied_vector and stored_document.packed_vectors):
        version = version._replace(fingerprint=compute_fingerprint(document))
    return IndexItem(f"document {version.id}", document, version)
