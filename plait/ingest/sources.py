"""Opens and reads the sources of an ingest."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from plait.errors import InputError, format_option
from plait.formats import Corpus, open_corpus, read_qrels, sample
from plait.formats.output_paths import require_not_input
from plait.formats.readers.byte_sources import STANDARD_INPUT_NAME
from plait.formats.schema.natural_keys import KeyedRecord
from plait.formats.source_types import CorpusSource
from plait.ingest.crawl.options import Crawl
from plait.ingest.crawl.source import CrawlCorpus
from plait.ingest.expansion import Expansion
from plait.ingest.id_tracker import DocumentIdTracker
from plait.ingest.options import IngestOptions
from plait.types import Progress, Record, Rejection

_PROGRESS_INTERVAL_RECORDS = 100


class IngestSources:
    """The sources of one ingest. A wrong path or layout fails here, before the index is opened."""

    def __init__(self, sources: Sequence[CorpusSource | Corpus | Crawl], options: IngestOptions) -> None:
        self.corpora = [_open_source(source, options) for source in sources]
        # An explicit id has priority over an equal natural key.
        self.corpora.sort(key=lambda corpus: corpus.has_key_column)
        self._options = options
        self._judged_ids = set() if options.sample is None else self._read_judged_ids()
        # Unrelated data may have come through standard input before.
        has_pipe = any(corpus.name == STANDARD_INPUT_NAME for corpus in self.corpora)
        if options.prune and has_pipe and not options.source_name:
            raise InputError(
                f"{format_option('prune')} needs a name for standard input; give "
                f"{format_option('source_name')} whenever you ingest this data."
            )
        for corpus in self.corpora:
            corpus.name = options.source_name or corpus.name
        if options.prune and not all(corpus.name for corpus in self.corpora):
            raise InputError(
                "prune needs a named source; pass source_name=... whenever you ingest this data."
            )
        if not self.corpora and not options.rebuild:
            raise InputError(f"Name a source to ingest, or set {format_option('rebuild=True')}.")

    def require_not_input(self, rejections_path: Path) -> None:
        """Raise `InputError` if `rejections_path` is a file that this ingest reads."""
        expansion = self._options.expand
        predictions = expansion.predictions if isinstance(expansion, Expansion) else None
        inputs = [*(corpus.path for corpus in self.corpora), predictions, self._options.qrels]
        require_not_input(format_option("rejections"), rejections_path, inputs)

    def read_records(
        self, corpus: Corpus, tracker: DocumentIdTracker, progress: Progress
    ) -> Iterable[Record | Rejection]:
        """Return the records of `corpus`, with `id_prefix` and `sample` applied."""
        options = self._options
        if isinstance(corpus, CrawlCorpus):
            corpus.progress = progress

        def register_enclosed_id(id: str, location: str) -> None:
            # The reader keeps invalid UTF-8 as surrogates, which SQLite rejects and no stored id has.
            if id.isprintable():
                tracker.register_enclosed_id(options.id_prefix + id, location)

        def register_skipped_id(id: str) -> None:
            # The file may have been indexed with another `format`, and it has not left its source.
            if id.isprintable():
                tracker.register_invalid_id(options.id_prefix + id)

        callbacks = (register_enclosed_id, register_skipped_id) if options.prune else ()
        records: Iterable[Record | Rejection] = _report_progress(
            corpus.read_records(*callbacks), corpus, progress
        )
        if options.id_prefix:
            records = (_add_id_prefix(record, options.id_prefix) for record in records)
        if options.sample is None:
            return records
        return sample(records, self._judged_ids, options.sample, options.seed)

    def _read_judged_ids(self) -> set[str]:
        options = self._options
        qrels = read_qrels(self._find_bundled_qrels() if options.qrels is None else options.qrels)
        # Judgments may name documents as the source does, or as the index does.
        return {
            prefix + id for grades in qrels.values() for id in grades for prefix in ("", options.id_prefix)
        }

    def _find_bundled_qrels(self) -> str:
        """An ir_datasets id and a BEIR directory or archive include their judgments."""
        name = self.corpora[0].name if len(self.corpora) == 1 else ""
        if name.startswith("ir_datasets:"):
            return name.removeprefix("ir_datasets:")
        if name and self.corpora[0].qrels_path:
            return self.corpora[0].qrels_path
        raise InputError(
            f"{format_option('sample')} keeps every judged document, so it needs {format_option('qrels')}."
        )


def _open_source(source: CorpusSource | Corpus | Crawl, options: IngestOptions) -> Corpus:
    if isinstance(source, Corpus):
        return source
    if isinstance(source, Crawl):
        return CrawlCorpus(source, encoding=options.encoding, exclude=options.exclude)
    return open_corpus(
        source, options.columns, encoding=options.encoding, format=options.format, exclude=options.exclude
    )


def _report_progress(
    records: Iterable[Record | Rejection], corpus: Corpus, progress: Progress
) -> Iterator[Record | Rejection]:
    task = f"Ingesting {corpus.name}"
    for number, record in enumerate(records):
        if number % _PROGRESS_INTERVAL_RECORDS == 0:
            progress(task, *corpus.get_progress())
        yield record
    progress(task, *corpus.get_progress())


def _add_id_prefix(record: Record | Rejection, prefix: str) -> Record | Rejection:
    if isinstance(record, KeyedRecord):
        record = replace(record, generated_id=prefix + record.generated_id)
    if isinstance(record, Record):
        return replace(record, document=replace(record.document, id=prefix + record.document.id))
    return record if record.id is None else replace(record, id=prefix + record.id)
