"""The end of a rebuild: brings the pending generation up to date with the active one, and activates it."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

from plait.backends.base import IndexGeneration, IndexWriter
from plait.backends.documents import DocumentVersion, StoredDocument
from plait.errors import BackendError, InputError, format_option
from plait.ingest.batch_indexer import BatchIndexer, IndexItem, create_stored_item, get_timestamp_ms
from plait.ingest.concurrency import index_concurrently
from plait.ingest.deletion import IdSelector, prune_generation
from plait.ingest.id_tracker import DocumentIdTracker
from plait.ingest.merge_patch import replay_rebuild_patches
from plait.ingest.partitions import Partition, PartitionClaim
from plait.ingest.supplied_vectors import is_same_model
from plait.types import Progress

_log = logging.getLogger("plait")


@dataclass
class RebuildCounts:
    embedded: int = 0
    pruned: int = 0
    copied: int = 0


@dataclass(kw_only=True)
class RebuildFinalizer:
    """Create it before the sources are read, because it compares later writes with its creation time."""

    writer: IndexWriter
    active: IndexGeneration
    #: Fills the pending generation.
    indexer: BatchIndexer
    tracker: DocumentIdTracker
    progress: Progress
    #: Selects the documents that a prune leaves out.
    find_stale_ids: IdSelector
    #: Whether supplied vectors may be replaced when the model changes.
    ignore_vectors: bool
    _started_at_ms: int = field(default_factory=get_timestamp_ms, init=False)
    _counts: RebuildCounts = field(default_factory=RebuildCounts, init=False)

    @property
    def _pending(self) -> IndexGeneration:
        return self.indexer.generation

    def discard_abandoned_documents(self, partition: Partition) -> None:
        """Delete what interrupted rebuilds wrote and neither this run nor the active generation holds."""
        if not self.indexer.was_empty:
            prune_generation(self._pending, partial(self._find_abandoned_ids, partition))

    def activate_generation(self, claim: PartitionClaim) -> RebuildCounts:
        """Copy the documents that the sources lack, and switch to the pending generation."""
        try:
            # A long pass while others may still write, then a short one for what they wrote.
            self._copy_documents()
            self.writer.block_writes(self.active)
            self._copy_documents()
            self._remove_deleted_copies()
            replay_rebuild_patches(self.active, self._pending)
            self._copy_default_pipeline()
            claim.require_no_other_claim()
            self.writer.activate_generation(self._pending, self.active)
        except BackendError:
            # Another partition may have finished at the same time and activated the generation.
            current = self.writer.get_active_generation(bypass_cache=True)
            if not current or current.name != self._pending.name:
                raise
        return self._counts

    def _find_abandoned_ids(self, partition: Partition, versions: Sequence[DocumentVersion]) -> set[str]:
        copies = [
            version
            for version in versions
            if partition.contains_id(version.id) and not self.tracker.was_indexed(version.id)
        ]
        originals = self.active.get_versions([copy.id for copy in copies])
        return {copy.id for copy in copies if not self._is_copy_of(originals.get(copy.id), copy)}

    def _is_copy_of(self, original: DocumentVersion | None, copy: DocumentVersion) -> bool:
        return (
            original is not None
            and _has_same_content(original, copy)
            and (
                copy.expanded_by == original.expanded_by
                or copy.expanded_by == self.indexer.get_expansion_key(copy.id)
            )
        )

    def _copy_documents(self) -> None:
        """Copy the documents that the pending generation lacks, or holds in an older version."""
        with closing(index_concurrently(self._read_outdated_items(), self.indexer, self.writer)) as results:
            for result in results:
                self._counts.embedded += result.embedded
                if result.rejections:
                    rejection = result.rejections[0]
                    raise BackendError(
                        f"The old index stays live; the new one cannot hold {rejection.id!r}: "
                        f"{rejection.reason}."
                    )

    def _read_outdated_items(self) -> Iterator[IndexItem]:
        self._counts.pruned = scanned_count = 0
        total_count = self.active.count_documents()
        for versions in self.active.scan_versions():
            stale_ids = self.find_stale_ids(versions)
            self._counts.pruned += len(stale_ids)
            originals = [version for version in versions if version.id not in stale_ids]
            copies = self._pending.get_versions([original.id for original in originals])
            ids = [original.id for original in originals if self._is_newer(original, copies.get(original.id))]
            for id, document in self.active.get_documents(ids).items():
                self.tracker.mark_copied(id)
                yield self._create_copy(document)
            scanned_count += len(versions)
            self.progress("Copying documents", scanned_count, total_count)

    def _is_newer(self, original: DocumentVersion, copy: DocumentVersion | None) -> bool:
        if copy is None:
            return True
        if _has_same_content(original, copy):
            return False
        # What this run indexed is as new as the run, even if an interrupted one had written it already.
        indexed_at_ms = self._started_at_ms if self.tracker.was_indexed(original.id) else 0
        return original.ingested_at > max(copy.ingested_at, indexed_at_ms)

    def _create_copy(self, document: StoredDocument) -> IndexItem:
        old_model, new_model = self.active.settings.embedding, self._pending.settings.embedding
        is_compatible = is_same_model(old_model, new_model)
        loses_vector = document.version.has_supplied_vector and not is_compatible
        if loses_vector and old_model and new_model and not self.ignore_vectors:
            raise InputError(
                f"The old index stays live: the vector of {document.version.id!r} was supplied for "
                f"{old_model.model}, and is not valid for {new_model.model}. Rebuild from a source with new "
                f"vectors, or set {format_option('ignore_vectors=True')} to embed the text."
            )
        return create_stored_item(document, keep_supplied_vector=is_compatible)

    def _remove_deleted_copies(self) -> None:
        """A concurrent delete misses a copy that has been read but not yet written."""
        for ids in self.tracker.scan_copied_ids():
            existing = self.active.get_versions(ids)
            self._counts.copied += len(existing)
            if deleted_ids := [id for id in ids if id not in existing]:
                self._pending.delete_documents(deleted_ids)
        self._pending.commit()

    def _copy_default_pipeline(self) -> None:
        # Read again, because it may have been saved during the rebuild.
        current = (self.writer.get_active_generation(bypass_cache=True) or self.active).settings
        pipeline, settings = current.default_pipeline, self._pending.settings
        if pipeline and not settings.has_same_ranking(current):
            _log.warning("The saved default %s was tuned with other settings, so it is cleared.", pipeline)
            pipeline = None
        if pipeline != settings.default_pipeline:
            self._pending.save_settings(replace(settings, default_pipeline=pipeline))


def _has_same_content(first: DocumentVersion, second: DocumentVersion) -> bool:
    return (first.fingerprint, first.source) == (second.fingerprint, second.source)
