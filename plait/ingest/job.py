"""The steps of one ingest. Only this module updates the `IngestReport`."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

from plait.backends.base import IndexGeneration, IndexWriter
from plait.backends.documents import DocumentVersion
from plait.errors import format_option
from plait.formats import Corpus
from plait.formats.schema.natural_keys import KeyedRecord
from plait.ingest.batch_indexer import BatchIndexer, IndexItem
from plait.ingest.concurrency import index_concurrently
from plait.ingest.deletion import (
    explain_enclosed_row,
    explain_moved_sources,
    explain_unsafe_prune,
    prune_generation,
)
from plait.ingest.id_tracker import DocumentIdTracker
from plait.ingest.key_resolver import KeyResolver, KeyUsage
from plait.ingest.layouts import add_layout
from plait.ingest.options import IngestOptions
from plait.ingest.ownership import Source
from plait.ingest.partitions import PartitionClaim, compute_record_checksum
from plait.ingest.rebuild import RebuildFinalizer
from plait.ingest.rejection_log import RejectionLog
from plait.ingest.report import IngestReport
from plait.ingest.sources import IngestSources
from plait.ingest.supplied_vectors import VectorOriginCheck
from plait.types import Progress, Record, Rejection

MAX_REPORTED_REJECTIONS = 100
MAX_REPORTED_WARNINGS = 100

_log = logging.getLogger("plait")


@dataclass(kw_only=True)
class IngestJob:
    """Fills the indexer's generation from the sources."""

    writer: IndexWriter
    sources: IngestSources
    options: IngestOptions
    indexer: BatchIndexer
    tracker: DocumentIdTracker
    rejection_log: RejectionLog
    progress: Progress
    _report: IngestReport = field(default_factory=IngestReport, init=False)
    _empty_corpora: list[Corpus] = field(default_factory=list, init=False)
    _moved_sources: set[str] = field(default_factory=set, init=False)
    _source_checksum: int = field(default=0, init=False)
    _is_pruning: bool = field(default=False, init=False)

    def update_index(self) -> IngestReport:
        """Update the active generation in place."""
        active = self.indexer.generation
        self._repair_damaged_documents()
        self._index_sources(active)
        if self._check_sources_complete() and self._check_prune(active):
            self._report.pruned = prune_generation(active, self._find_stale_ids)
            # Otherwise an unfinished rebuild would restore the documents.
            for pending in self.writer.list_pending_generations():
                prune_generation(pending, self._find_stale_ids)
        return self._report

    def rebuild_index(self, active: IndexGeneration) -> IngestReport:
        """Fill the pending generation, and replace `active` with it once every partition is complete."""
        report, pending, partition = self._report, self.indexer.generation, self.options.partition
        report.live = False
        finalizer = RebuildFinalizer(
            writer=self.writer,
            active=active,
            indexer=self.indexer,
            tracker=self.tracker,
            progress=self.progress,
            find_stale_ids=self._find_stale_ids,
            ignore_vectors=self.options.ignore_vectors,
        )
        claim = PartitionClaim(self.writer, pending, partition)
        self._index_sources(active)
        if not self._check_sources_complete():
            return report
        claim.require_valid()
        finalizer.discard_abandoned_documents(partition)
        if self._check_prune(active):
            prune_generation(pending, self._find_stale_ids)
        report.waiting = not claim.mark_complete(self._source_checksum)
        if not report.waiting:
            counts = finalizer.activate_generation(claim)
            report.embedded += counts.embedded
            report.pruned, report.carried, report.live = counts.pruned, counts.copied, True
        return report

    def _repair_damaged_documents(self) -> None:
        report, partition = self._report, self.options.partition
        for documents in self.indexer.generation.scan_damaged():
            result = self.indexer.repair_documents(
                [document for document in documents if partition.contains_id(document.version.id)]
            )
            report.repaired += result.indexed
            report.embedded += result.embedded
            for rejection in result.rejections:
                report.refused = f"Cannot repair the {rejection.place}: {rejection.reason}."

    def _index_sources(self, active: IndexGeneration) -> None:
        report = self._report
        is_new_index = self.indexer.was_empty and active is self.indexer.generation
        create_resolver = partial(
            KeyResolver,
            writer=self.writer,
            active=None if is_new_index else active,
            ownership=self.indexer.ownership,
            tracker=self.tracker,
            options=self.options,
            reserves_ids=any(corpus.has_key_column for corpus in self.sources.corpora),
        )
        items = (
            item
            for corpus in self.sources.corpora
            for item in self._read_items(corpus, create_resolver(source=Source.from_corpus(corpus)))
        )
        with closing(index_concurrently(items, self.indexer, self.writer)) as results:
            for result in results:
                report.indexed += result.indexed
                report.unchanged += result.unchanged
                report.embedded += result.embedded
                report.reassigned += result.reassigned
                self._moved_sources |= result.moved_sources
                for rejection in result.rejections:
                    self.tracker.mark_rejected(rejection.id)
                    self._report_rejection(rejection)

    def _read_items(self, corpus: Corpus, resolver: KeyResolver) -> Iterator[IndexItem]:
        report, source = self._report, resolver.source
        embedding = self.indexer.generation.settings.embedding
        origin_check = VectorOriginCheck(
            embedding, self.indexer.models, corpus.vector_model, self.indexer.is_carried_over
        )
        initial_read_count = report.read
        for record in self._read_partition(corpus, resolver):
            report.read += 1
            item = (
                record if isinstance(record, Rejection) else self._create_item(record, source, origin_check)
            )
            if isinstance(item, Rejection):
                self.tracker.register_invalid_id(item.id)
                self._report_rejection(item)
            else:
                yield item
        if report.read == initial_read_count:
            self._empty_corpora.append(corpus)
        self._report_columns(corpus, resolver.usage)
        self._report_skipped_files(corpus)

    def _read_partition(self, corpus: Corpus, resolver: KeyResolver) -> Iterable[Record | Rejection]:
        records = self.sources.read_records(corpus, self.tracker, self.progress)
        if self.options.partition.total == 1:
            return resolver.resolve_ids(records)
        if not self.options.rebuild:
            # By natural key, so that one process decides which record gets it.
            return resolver.resolve_ids(filter(self._is_in_partition, records))
        # By final id, because each partition discards the unread documents among its ids.
        return filter(self._is_in_partition, map(self._add_to_checksum, resolver.resolve_ids(records)))

    def _is_in_partition(self, record: Record | Rejection) -> bool:
        contains_id = self.options.partition.contains_id
        if isinstance(record, KeyedRecord):
            return contains_id(self.options.id_prefix + record.key.value)
        return contains_id(record.id if isinstance(record, Rejection) else record.document.id)

    def _add_to_checksum(self, record: Record | Rejection) -> Record | Rejection:
        self._source_checksum += compute_record_checksum(record)
        return record

    def _report_columns(self, corpus: Corpus, keys: KeyUsage) -> None:
        report = self._report
        report.renamed += keys.renamed_count
        add_layout(report.layouts, corpus, keys.id_columns, keys.has_generated_ids, self._ignores_vectors)
        for warning in filter(None, [*corpus.column_usage.warnings.values(), keys.describe_conflicts()]):
            if len(report.warnings) < MAX_REPORTED_WARNINGS:
                report.warnings.append(warning)
                _log.warning("%s", warning)

    def _report_skipped_files(self, corpus: Corpus) -> None:
        report = self._report
        report.skipped += corpus.skipped_by_reason.total()
        reason_counts = Counter(report.skipped_by_reason) + corpus.skipped_by_reason
        suffix_counts = Counter(report.unsupported_suffixes) + corpus.unsupported_suffixes
        report.skipped_by_reason = dict(reason_counts.most_common())
        report.unsupported_suffixes = dict(suffix_counts.most_common())

    @property
    def _ignores_vectors(self) -> bool:
        return self.options.ignore_vectors or self.indexer.generation.settings.embedding is None

    def _create_item(
        self, record: Record, source: Source, origin_check: VectorOriginCheck
    ) -> IndexItem | Rejection:
        document = record.document
        if document.vector is not None and self._ignores_vectors:
            document = replace(document, vector=None)
        origin_check.require_same_model(record.place, document)
        item = self.indexer.create_item(record.place, document, source)
        if isinstance(item, IndexItem) and (location := self.tracker.register_id(document.id, record.place)):
            reason = f"its id was used already, at {location}"
            if source.has_path_ids:
                reason += f"; ingest directories one at a time, with {format_option('id_prefix')}"
            return Rejection(record.place, reason, document.id)
        return item

    def _report_rejection(self, rejection: Rejection) -> None:
        report = self._report
        self.rejection_log.write_rejection(rejection)
        report.rejected += 1
        report.rejections_file = str(self.rejection_log.path)
        if len(report.rejections) < MAX_REPORTED_REJECTIONS:
            report.rejections.append(rejection)

    def _check_sources_complete(self) -> bool:
        """Return whether every source was read to its end, and report what is left undone if not."""
        truncated = next((corpus for corpus in self.sources.corpora if not corpus.complete), None)
        if truncated is None:
            return True
        reason = f"because {truncated.name or 'the source'} could not be read to its end."
        if not self._report.live:
            self._report.refused = f"The old index stays live, {reason}"
        elif self.options.prune:
            self._report.refused = f"Nothing was pruned, {reason}"
        elif self.options.shard:
            # Only one partition counts the truncation as a rejection, but none of them is complete.
            self._report.refused = f"This shard is incomplete, {reason}"
        return False

    def _check_prune(self, active: IndexGeneration) -> bool:
        """Return whether a prune was requested and is safe, and report what it must leave."""
        if self.options.prune:
            reason = explain_unsafe_prune(self.sources.corpora, self._empty_corpora, self.tracker)
            reason = reason or explain_enclosed_row(active, self._find_unread_ids, self.tracker)
            self._is_pruning = reason is None
            reason = reason or explain_moved_sources(active, self._moved_sources, self.tracker)
            self._report.refused = reason or self._report.refused
        return self._is_pruning

    def _find_stale_ids(self, versions: Sequence[DocumentVersion]) -> set[str]:
        """Return the ids that a prune removes."""
        return self._find_unread_ids(versions) if self._is_pruning else set()

    def _find_unread_ids(self, versions: Sequence[DocumentVersion]) -> set[str]:
        """Return the ids that belong to this ingest's sources and that none of their records had."""
        is_pruned_source = self.indexer.ownership.is_in_this_ingest
        return self.tracker.find_unread_ids(
            version.id for version in versions if is_pruned_source(version.source)
        )
