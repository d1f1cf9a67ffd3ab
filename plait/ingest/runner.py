"""The entry point of an ingest: opens the index, plans, selects the generation and runs the job."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from plait.backends.base import Backend, IndexGeneration, IndexWriter
from plait.backends.settings import Settings
from plait.errors import MissingIndexError, UnsupportedError
from plait.formats import Corpus
from plait.formats.source_types import CorpusSource
from plait.ingest.batch_indexer import BatchIndexer
from plait.ingest.crawl.options import Crawl
from plait.ingest.expansion import Expander
from plait.ingest.id_tracker import DocumentIdTracker
from plait.ingest.job import IngestJob
from plait.ingest.options import IngestOptions
from plait.ingest.ownership import Source, SourceOwnership
from plait.ingest.plan import IngestPlan, adopt_pending_format, plan_ingest, require_same_structure
from plait.ingest.rejection_log import RejectionLog
from plait.ingest.report import IngestReport
from plait.ingest.sources import IngestSources
from plait.models.registry import ModelRegistry
from plait.types import Progress


def run_ingest(
    backend: Backend,
    sources: Sequence[CorpusSource | Corpus | Crawl],
    options: IngestOptions,
    *,
    models: ModelRegistry,
    directory: Path,
    progress: Progress,
) -> IngestReport:
    """Run `Index.ingest`. `directory` receives the rejections file unless `options` names one."""
    opened_sources = IngestSources(sources, options)
    suffix = "-{}-of-{}".format(*options.partition) if options.shard else ""
    rejections_path = Path(options.rejections or directory / f"{backend.name}{suffix}.rejected.jsonl")
    opened_sources.require_not_input(rejections_path)
    with backend.open_writer() as writer, closing(RejectionLog(rejections_path)) as rejection_log:
        run_job = partial(_run_job, writer, rejection_log=rejection_log, progress=progress)
        upgrade_options = IngestOptions(rebuild=True)
        upgrade_format = partial(run_job, IngestSources([], upgrade_options), upgrade_options)
        # Every partition would start a rebuild of its own.
        may_upgrade = not options.shard
        if may_upgrade and not options.rebuild and _is_empty_and_upgradable(writer):
            with suppress(UnsupportedError):  # A backend without rebuilds keeps the format.
                upgrade_format(ModelRegistry())
        report = run_job(opened_sources, options, models)
        # A rebuild that was resumed in an earlier format has finished in that format.
        if may_upgrade and options.rebuild and report.live and _get_upgradable_generation(writer):
            report.embedded += upgrade_format(models).embedded
        return report


def _run_job(
    writer: IndexWriter,
    sources: IngestSources,
    options: IngestOptions,
    models: ModelRegistry,
    *,
    rejection_log: RejectionLog,
    progress: Progress,
) -> IngestReport:
    active = writer.get_active_generation(bypass_cache=True)
    if active is None and not sources.corpora:
        raise MissingIndexError(f"There is no index {writer.name!r} to rebuild; ingest a source first.")
    is_empty = active is not None and not options.shard and _is_empty(active)
    plan = plan_ingest(options, active.settings if active else None, is_empty, models)
    if active and plan.is_rebuild:
        plan = adopt_pending_format(plan, (pending.settings for pending in writer.list_pending_generations()))
    writer.validate_settings(plan.settings)
    expander = None
    if plan.expansion and (sources.corpora or not plan.is_upgrade):
        expander = Expander(
            plan.expansion,
            models.get_reranker,
            keeps_stored_expansions=plan.is_upgrade,
            corpora=sources.corpora,
            id_prefix=options.id_prefix,
        )
    target, replaced = _open_generations(writer, active, plan, is_partitioned=bool(options.shard))
    _reconcile_settings(target, plan.settings, models)
    source_identities = [Source.from_corpus(corpus) for corpus in sources.corpora]
    ownership = SourceOwnership(source_identities, options.id_prefix, options.prune)
    with closing(DocumentIdTracker()) as tracker:
        job = IngestJob(
            writer=writer,
            sources=sources,
            options=options,
            indexer=BatchIndexer(target, models, expander, ownership, replaced),
            tracker=tracker,
            rejection_log=rejection_log,
            progress=progress,
        )
        return job.rebuild_index(replaced) if replaced else job.update_index()


def _get_upgradable_generation(writer: IndexWriter) -> IndexGeneration | None:
    """Return the active generation, if a rebuild would give it a later format."""
    active = writer.get_active_generation(bypass_cache=True)
    return active if active and active.settings.is_upgradable else None


def _is_empty_and_upgradable(writer: IndexWriter) -> bool:
    active = _get_upgradable_generation(writer)
    # An upgrade would discard what an unfinished rebuild has written.
    return active is not None and _is_empty(active) and not writer.list_pending_generations()


def _is_empty(generation: IndexGeneration) -> bool:
    # A writer that was killed may have left documents that no count includes yet.
    generation.commit()
    return generation.count_documents() == 0


def _open_generations(
    writer: IndexWriter, active: IndexGeneration | None, plan: IngestPlan, is_partitioned: bool
) -> tuple[IndexGeneration, IndexGeneration | None]:
    """Return the generation to fill, and the one that it will replace, if any."""
    # Even as the first ingest, the partitions of a rebuild fill a pending generation. Otherwise the first
    # would fill the active one, and the others would wait for it forever.
    replaces_active = plan.is_rebuild and (active is not None or is_partitioned)
    active = active or writer.create_first_generation(plan.settings)
    return (writer.create_pending_generation(plan.settings), active) if replaces_active else (active, None)


def _reconcile_settings(generation: IndexGeneration, settings: Settings, models: ModelRegistry) -> None:
    """Check a generation that an earlier run or another writer may have created, and save its expansion."""
    require_same_structure(generation.settings, settings)
    embedding = generation.settings.embedding
    if embedding and (models.selected_encoder is not None or embedding != settings.embedding):
        # A new registry rejects a different model, where a used one would follow the index.
        ModelRegistry(models.selected_encoder or models.get_selected_encoder()).get_encoder(embedding)
    if generation.settings.expansion != settings.expansion:
        generation.save_settings(replace(generation.settings, expansion=settings.expansion))
