"""Merges patches into the metadata of stored documents. It loads no model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import batched
from pathlib import Path

import orjson

from plait.backends.base import Backend, IndexGeneration, IndexWriter
from plait.backends.documents import StoredDocument
from plait.errors import MissingIndexError, format_option
from plait.formats import Columns
from plait.formats.metadata_patches import MetadataPatch, PatchSource, read_patches
from plait.formats.output_paths import require_not_input
from plait.formats.readers.detection import is_path
from plait.formats.schema.natural_keys import list_key_values
from plait.ingest.job import MAX_REPORTED_REJECTIONS
from plait.ingest.merge_patch import apply_merge_patch, encode_rebuild_patches
from plait.ingest.rejection_log import RejectionLog
from plait.ingest.update_report import UpdateReport
from plait.types import FilePath, Progress, Rejection

_BATCH_RECORD_COUNT = 500
_UNKNOWN_ID_REASON = "the index has no document with this id"

#: Whether a patch changed its document, or why it was not applied.
type _Outcome = bool | Rejection


def run_metadata_update(
    backend: Backend,
    updates: PatchSource,
    *,
    columns: Columns,
    id_prefix: str,
    rejections: FilePath | None,
    directory: Path,
    progress: Progress,
) -> UpdateReport:
    """Run `Index.update_metadata`. `directory` receives a file's rejections, unless `rejections` is set."""
    records = (_add_id_prefix(record, id_prefix) for record in read_patches(updates, columns))
    if is_path(updates):
        rejections = rejections or directory / f"{backend.name}.update.rejected.jsonl"
        require_not_input(format_option("rejections"), Path(rejections), [updates])
    report = UpdateReport()
    with backend.open_writer() as writer, ExitStack() as cleanup:
        log = cleanup.enter_context(closing(RejectionLog(Path(rejections)))) if rejections else None
        active = writer.get_active_generation(bypass_cache=True)
        if active is None:
            raise MissingIndexError(f"The index {writer.name!r} was deleted during the update.")
        for batch in batched(records, _BATCH_RECORD_COUNT, strict=False):
            for outcome in _update_batch(writer, active, batch):
                _count_outcome(outcome, report, log)
            progress("Updating metadata", report.read, None)
        active.commit()
    return report


def _add_id_prefix(record: MetadataPatch | Rejection, prefix: str) -> MetadataPatch | Rejection:
    if isinstance(record, MetadataPatch):
        return record._replace(id=prefix + record.id)
    return record if record.id is None else replace(record, id=prefix + record.id)


def _update_batch(
    writer: IndexWriter, active: IndexGeneration, batch: Sequence[MetadataPatch | Rejection]
) -> Iterator[_Outcome]:
    """Apply the patches of `batch`, and return each record's outcome."""
    patches = [record for record in batch if isinstance(record, MetadataPatch)]
    outcomes = _apply_patches(
        active, patches, [pending.name for pending in writer.list_pending_generations()]
    )
    remaining_outcomes = iter(outcomes)
    return (record if isinstance(record, Rejection) else next(remaining_outcomes) for record in batch)


def _apply_patches(
    generation: IndexGeneration, patches: Sequence[MetadataPatch], pending_names: Sequence[str]
) -> list[_Outcome]:
    indexes_by_id = defaultdict(list)
    for index, patch in enumerate(patches):
        indexes_by_id[patch.id].append(index)
    outcomes: list[_Outcome] = [False] * len(patches)

    def reject_patch(index: int, reason: str) -> None:
        outcomes[index] = Rejection(patches[index].location, reason, patches[index].id)

    def patch_document(id: str, document: StoredDocument | None) -> StoredDocument | None:
        metadata = document.metadata if document else {}
        for index in indexes_by_id[id]:
            if reason := _find_violation(patches[index], document, generation):
                reject_patch(index, reason)
            else:
                previous, metadata = metadata, apply_merge_patch(metadata, patches[index].changes)
                # Python's equality would treat 1, 1.0 and True as the same value.
                outcomes[index] = orjson.dumps(metadata) != orjson.dumps(previous)
        if document is None or not any(outcomes[index] is True for index in indexes_by_id[id]):
            return None
        updated = document.replace_metadata(metadata)
        applied = [patches[index].changes for index in indexes_by_id[id] if outcomes[index] is True]
        updated.version = updated.version._replace(
            # A rebuild copies a document again if its `ingested_at` is above that of the copy. The current
            # time would also exceed that of a newer record that the rebuild read, and restore the old text.
            ingested_at=document.version.ingested_at + 1,
            rebuild_patches=encode_rebuild_patches(document.version, applied, pending_names),
        )
        return updated

    for id, reason in generation.modify_documents(list(indexes_by_id), patch_document).items():
        for index in indexes_by_id[id]:
            reject_patch(index, reason)
    return outcomes


def _find_violation(
    patch: MetadataPatch, document: StoredDocument | None, generation: IndexGeneration
) -> str | None:
    if document is None:
        return _UNKNOWN_ID_REASON
    # Writing it would hide the document from the repair that ingest makes.
    if generation.settings.embedding and not document.packed_vectors:
        return "another tool wrote this document without vectors; run an ingest, which repairs it"
    # A product number in the file may equal the row number that is another product's id.
    if patch.natural_key and patch.natural_key not in (
        list_key_values(document.metadata) or [patch.natural_key]
    ):
        option = format_option("Columns(id=...)", "--id-column")
        return f"the document with this id has another product code; name the column of ids with {option}"
    for key in patch.content_keys:
        if key not in document.metadata:
            return (
                f"{key!r} names a title, a text or a vector, and an update changes only metadata; "
                "remove it, or ingest the whole record"
            )
    return None


def _count_outcome(outcome: _Outcome, report: UpdateReport, log: RejectionLog | None) -> None:
    report.read += 1
    if isinstance(outcome, bool):
        report.updated += outcome
        report.unchanged += not outcome
        return
    report.rejected += 1
    if log:
        log.write_rejection(outcome)
        report.rejections_file = str(log.path)
    if log is None or len(report.rejections) < MAX_REPORTED_REJECTIONS:
        report.rejections.append(outcome)
