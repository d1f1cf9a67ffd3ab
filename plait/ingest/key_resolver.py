"""Decides whether a record's id is its natural key or its generated id, by what the index holds.

A generated id never replaces another row, so it is the choice wherever a key may belong to another row.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from plait.backends.base import IndexGeneration, IndexWriter
from plait.backends.documents import StoredDocument
from plait.backends.metadata_encoding import encode_text_term
from plait.backends.requests import MAX_RESULT_WINDOW, AnyTerm, FilterRequest
from plait.errors import BackendError, format_option
from plait.formats.schema.columns import PassageRecord
from plait.formats.schema.document_builder import generate_id
from plait.formats.schema.natural_keys import KeyedRecord, KeyType, list_key_values
from plait.ingest import concurrency
from plait.ingest.batch_indexer import MAX_ID_BYTES
from plait.ingest.id_tracker import DocumentIdTracker
from plait.ingest.options import IngestOptions
from plait.ingest.ownership import Source, SourceOwnership
from plait.types import Record, Rejection


@dataclass
class KeyUsage:
    """What became of the natural keys of one source."""

    id_columns: set[str] = field(default_factory=set)
    has_generated_ids: bool = False
    renamed_count: int = 0
    #: The records whose key identifies another document, and the first of them.
    conflict_count: int = 0
    first_conflict: KeyedRecord | None = None

    def describe_conflicts(self) -> str | None:
        if (record := self.first_conflict) is None:
            return None
        id_option = format_option(f"Columns(id={record.key.column!r})", f"--id-column {record.key.column!r}")
        return (
            f"{record.place}: another document also has the {record.key.column!r} {record.key.value[:80]!r}, "
            f"so this record's id is generated from its content ({self.conflict_count:,} such in this "
            f"source). If it should replace that document, set {id_option} and {format_option('prune=True')}."
        )


class _StoredState(NamedTuple):
    """The stored documents that concern one batch."""

    by_id: dict[str, StoredDocument]
    by_key_value: Mapping[str, list[StoredDocument]]


@dataclass(kw_only=True)
class KeyResolver:
    """Resolves the ids of one source, and renames the stored documents that have another id."""

    writer: IndexWriter
    #: The active generation, or None if this ingest fills it from empty.
    active: IndexGeneration | None
    source: Source
    ownership: SourceOwnership
    tracker: DocumentIdTracker
    options: IngestOptions
    #: Whether a later source has natural keys, which must not take the ids of this one.
    reserves_ids: bool
    usage: KeyUsage = field(default_factory=KeyUsage, init=False)

    def resolve_ids(self, records: Iterable[Record | Rejection]) -> Iterator[Record | Rejection]:
        """Yield `records` in order, each with its final id."""
        batch: list[Record | Rejection] = []
        character_count = 0
        try:
            for record in records:
                may_rename = self.active is not None and isinstance(record, PassageRecord)
                if not (batch or may_rename or isinstance(record, KeyedRecord)):
                    yield self._reserve_id(record)
                    continue
                batch.append(record)
                character_count += len(record.document.text) if isinstance(record, Record) else 0
                if (
                    len(batch) >= concurrency.MAX_BATCH_DOCUMENTS
                    or character_count >= concurrency.MAX_BATCH_CHARACTERS
                ):
                    full_batch, batch, character_count = batch, [], 0
                    yield from self._resolve_batch(full_batch)
        except Exception:
            yield from self._resolve_batch(batch)
            raise
        yield from self._resolve_batch(batch)

    def _reserve_id(self, record: Record | Rejection) -> Record | Rejection:
        if self.reserves_ids and isinstance(record, Record):
            self.tracker.reserve_id(record.document.id, None)
        return record

    def _resolve_batch(self, batch: Sequence[Record | Rejection]) -> list[Record | Rejection]:
        state = self._read_stored_state([record for record in batch if isinstance(record, KeyedRecord)])
        resolved = [
            record if isinstance(record, KeyedRecord) else self._reserve_id(record) for record in batch
        ]
        new_ids = self._find_passages_under_parent_ids(batch)
        for index, record in enumerate(batch):
            if isinstance(record, KeyedRecord):
                # A row that is repeated exactly gets the same id again, and is rejected as a duplicate.
                id = self.tracker.get_reserved_id(record.generated_id)
                id = id or self._assign_id(record, state, new_ids)
                if id == record.generated_id:
                    self.usage.has_generated_ids = True
                else:
                    self.usage.id_columns.add(record.key.column)
                resolved[index] = Record(record.place, replace(record.document, id=id))
        if self.active and new_ids:
            self._rename_documents(self.active, new_ids)
        return resolved

    def _find_passages_under_parent_ids(self, batch: Sequence[Record | Rejection]) -> dict[str, str]:
        """Return the id of each passage that is stored under its parent's id, by that id."""
        prefix = self.options.id_prefix
        passages = [
            record
            for record in batch
            if isinstance(record, PassageRecord) and self.options.partition.contains_id(record.document.id)
        ]
        if not (self.active and passages):
            return {}
        by_id = self.active.get_documents(list({prefix + record.parent_id for record in passages}))
        return {
            stored.version.id: record.document.id
            for record in passages
            if (stored := by_id.get(prefix + record.parent_id))
            and stored.version.id != record.document.id
            and f"{prefix}{stored.metadata.get(record.id_column)}" == record.document.id
            and (self._is_from_source(stored) or stored.text == record.document.text)
        }

    def _assign_id(self, record: KeyedRecord, state: _StoredState, new_ids: dict[str, str]) -> str:
        """Return the id of `record`, and add the ids that it replaces to `new_ids`."""
        key_id = self._get_key_id(record)
        previous_id = self._find_previous_id(record, state)
        if previous_id is None:
            self.tracker.reserve_id(record.generated_id, record.generated_id)
            if record.key.is_unique and key_id not in state.by_id:
                # A key that several stored rows share is not given to a later row either.
                self.tracker.reserve_id(key_id, None)
            was_key = key_id in state.by_id and not self.tracker.is_reserved(key_id)
            if record.key.is_unique or (was_key and record.generated_id not in state.by_id):
                self.usage.conflict_count += 1
                self.usage.first_conflict = self.usage.first_conflict or record
            return record.generated_id
        self.tracker.reserve_id(key_id, record.generated_id)
        if self.options.partition.contains_id(key_id):
            new_ids[previous_id] = key_id
        return key_id

    def _find_previous_id(self, record: KeyedRecord, state: _StoredState) -> str | None:
        """Return the id to rename to the key, if a document has it, or None if the key cannot be the id."""
        key_id, generated_id = self._get_key_id(record), record.generated_id
        if len(key_id.encode()) > MAX_ID_BYTES or self.tracker.is_reserved(key_id):
            return None
        if holder := state.by_id.get(key_id):
            # Both ids hold the same content after an interrupted rename.
            is_identical = self._generate_id(holder) == generated_id
            is_update = generated_id not in state.by_id and self._is_same_row(holder, record)
            return generated_id if is_identical or is_update else None
        if not record.key.is_unique:
            return None
        versions = self._find_earlier_versions(record, state)
        if len(versions) > 1 and not all(self._is_superseded(version, record) for version in versions):
            return None
        if not versions or generated_id in state.by_id:
            return generated_id
        return max(versions, key=lambda stored: stored.version.ingested_at).version.id

    def _find_earlier_versions(self, record: KeyedRecord, state: _StoredState) -> list[StoredDocument]:
        """Return the documents that hold this row under a generated id, or under another column's value."""
        prefix = self.options.id_prefix
        other_ids = [
            record.generated_id,
            *(prefix + value for value in list_key_values(record.document.metadata)),
        ]
        candidates = {
            stored.version.id: stored
            for stored in (*state.by_key_value.get(record.key.value, ()), *map(state.by_id.get, other_ids))
            if stored
        }
        return [
            stored
            for id, stored in candidates.items()
            if self._is_same_row(stored, record)
            and not self.tracker.is_reserved(id)
            and (
                id == self._generate_id(stored)
                or (
                    self._is_from_source(stored)
                    and id.removeprefix(prefix) in list_key_values(stored.metadata)
                )
            )
        ]

    def _is_same_row(self, stored: StoredDocument, record: KeyedRecord) -> bool:
        """Return whether `record` is a later version of `stored`, given that they share a key's value."""
        document, key = record.document, record.key
        is_from_source = self._is_from_source(stored)
        if (stored.title, stored.text) == (document.title, document.text):
            return key.is_unique or is_from_source or key.type is not KeyType.PRODUCT
        if not key.is_unique:
            return False
        has_key = key.value in list_key_values(stored.metadata)
        has_same_title = bool(document.title) and stored.title == document.title
        has_same_text = bool(document.text) and stored.text == document.text
        match key.type:
            case KeyType.RECORD:
                return has_key or has_same_title or has_same_text
            case KeyType.SKU:
                return (
                    has_same_text
                    or (
                        has_same_title
                        and (is_from_source or stored.metadata.keys() == document.metadata.keys())
                    )
                    or (has_key and self.ownership.is_same_source(self.source, stored.version.source))
                )
            case KeyType.PRODUCT:
                return is_from_source and (has_same_title or has_same_text or self.options.prune)

    def _is_superseded(self, stored: StoredDocument, record: KeyedRecord) -> bool:
        """Return whether `stored`, one of several documents with this key, is no variant or review."""
        has_same_text = (stored.title, stored.text) == (record.document.title, record.document.text)
        is_pruned = self.options.prune and self._is_from_source(stored)
        return is_pruned or (has_same_text and record.key.type is not KeyType.PRODUCT)

    def _is_from_source(self, stored: StoredDocument) -> bool:
        return bool(self.source.name) and self.ownership.is_same_source(self.source, stored.version.source)

    def _get_key_id(self, record: KeyedRecord) -> str:
        return self.options.id_prefix + record.key.value

    def _generate_id(self, stored: StoredDocument) -> str:
        return self.options.id_prefix + generate_id(stored.title, stored.text, stored.metadata)

    def _read_stored_state(self, records: Sequence[KeyedRecord]) -> _StoredState:
        if not (self.active and records):
            return _StoredState({}, {})
        ids = {id for record in records for id in (self._get_key_id(record), record.generated_id)}
        by_id = self.active.get_documents(list(ids))
        by_key_value = defaultdict(list)
        new_records = [
            record for record in records if record.key.is_unique and self._get_key_id(record) not in by_id
        ]
        if new_records:
            found = self.active.get_documents(list(self._find_related_ids(self.active, new_records) - ids))
            by_id |= found
            for stored in by_id.values():
                for value in list_key_values(stored.metadata):
                    by_key_value[value].append(stored)
        return _StoredState(by_id, by_key_value)

    def _find_related_ids(self, active: IndexGeneration, records: Sequence[KeyedRecord]) -> set[str]:
        """Return the ids of the documents with these keys in their metadata, and the other possible keys."""
        terms = {
            encode_text_term(record.key.column, value)
            for record in records
            for value in (record.key.value, str(record.document.metadata.get(record.key.column)))
        }
        [response] = active.execute_requests(
            [FilterRequest(limit=MAX_RESULT_WINDOW, condition=AnyTerm(tuple(terms)))]
        )
        return {id for id, _ in response.hits} | {
            self.options.id_prefix + value
            for record in records
            for value in list_key_values(record.document.metadata)
        }

    def _rename_documents(self, active: IndexGeneration, new_ids: Mapping[str, str]) -> None:
        self.usage.renamed_count += rename_documents(active, new_ids)
        # Otherwise an unfinished rebuild would restore the old ids, and embed the documents again.
        for pending in self.writer.list_pending_generations():
            rename_documents(pending, new_ids)


def rename_documents(generation: IndexGeneration, new_ids: Mapping[str, str]) -> int:
    """Store the documents among the keys of `new_ids` under their new ids, and return their number."""
    documents = generation.get_documents(list(new_ids))
    if not documents:
        return 0
    existing = generation.get_versions([new_ids[id] for id in documents])
    copies = [
        replace(document, version=document.version._replace(id=new_ids[id]))
        for id, document in documents.items()
        if new_ids[id] not in existing
    ]
    for id, reason in generation.write_documents(copies).items():
        raise BackendError(f"Cannot rename a document to {id!r}: {reason}.")
    generation.delete_documents(list(documents))
    generation.commit()
    return len(documents)
