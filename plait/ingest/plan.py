"""Decides the settings of an ingest from its options and the existing index. Writes nothing."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from plait.backends.settings import FORMAT_VERSION, Settings
from plait.errors import InputError, format_option
from plait.ingest.embedding import create_embedding_config
from plait.ingest.expansion import Expansion
from plait.ingest.options import IngestOptions
from plait.models.registry import ModelRegistry
from plait.types import EmbeddingConfig

#: Options that are fixed when a generation is created.
_STRUCTURAL_OPTIONS = ("analyzer", "k1", "b", "quantization", "shards", "replicas")


@dataclass(frozen=True)
class IngestPlan:
    """The settings of the generation to fill, and whether that is a new one."""

    settings: Settings
    expansion: Expansion | None
    is_rebuild: bool
    #: The rebuild changes the stored format and no setting that determines a vector or an expansion.
    is_upgrade: bool = False


def plan_ingest(
    options: IngestOptions, current: Settings | None, is_empty: bool, models: ModelRegistry
) -> IngestPlan:
    """Combine the options with the settings of the active generation.

    Args:
        options: What the user asked for.
        current: The active generation's settings; None if the index does not exist.
        is_empty: Whether that generation has no documents.
        models: The encoder that the user selected, if any.
    """
    if current and is_empty and not options.shard and not options.rebuild:
        # A first attempt that stored nothing should not fix the settings of the second.
        plan = _create_plan(options, current, models, is_rebuild=True)
        if plan.settings.compute_digest() != current.compute_digest():
            return replace(plan, settings=replace(plan.settings, format_version=FORMAT_VERSION))
    plan = _create_plan(options, current, models, options.rebuild)
    if not (current and options.rebuild):
        return plan
    settings = replace(plan.settings, format_version=FORMAT_VERSION)
    is_upgrade = (
        current.is_upgradable
        and not options.expand
        and (settings.embedding, settings.expansion) == (current.embedding, current.expansion)
    )
    return replace(plan, settings=settings, is_upgrade=is_upgrade)


def adopt_pending_format(plan: IngestPlan, pending_settings: Iterable[Settings]) -> IngestPlan:
    """Return `plan` in the format of the unfinished rebuild that it resumes, so that its vectors are kept."""
    for pending in sorted(pending_settings, key=lambda settings: settings.format_version):
        settings = replace(plan.settings, format_version=pending.format_version)
        if settings.compute_digest() == pending.compute_digest():
            return replace(plan, settings=settings)
    return plan


def require_same_structure(current: Settings, requested: Settings) -> None:
    """Raise `InputError` if the settings differ in a way that needs a rebuild."""
    values = [(name, getattr(current, name), getattr(requested, name)) for name in _STRUCTURAL_OPTIONS]
    values.append(("lexical_only", current.embedding is None, requested.embedding is None))
    if current.embedding and requested.embedding:
        values.append(
            ("passage_tokens", current.embedding.passage_tokens, requested.embedding.passage_tokens)
        )
    for name, current_value, requested_value in values:
        if current_value != requested_value:
            raise InputError(
                f"This index has {name} {current_value!r}, not {requested_value!r}; add "
                f"{format_option('rebuild=True')} to change that."
            )


def _create_plan(
    options: IngestOptions, current: Settings | None, models: ModelRegistry, is_rebuild: bool
) -> IngestPlan:
    overrides = {name: value for name in _STRUCTURAL_OPTIONS if (value := getattr(options, name)) is not None}
    if isinstance(options.analyzer, str):
        overrides["analyzer"] = options.analyzer.lower()
    embedding = _select_embedding_config(options, current, models, is_rebuild)
    settings = replace(current or Settings(format_version=FORMAT_VERSION), embedding=embedding, **overrides)
    if expansion := _select_expansion(options, settings):
        settings = replace(settings, expansion=expansion.to_settings())
    if is_rebuild:
        # `RebuildFinalizer` copies it at the end, if it is still valid.
        settings = replace(settings, default_pipeline=None)
    return IngestPlan(settings, expansion, is_rebuild)


def _select_expansion(options: IngestOptions, settings: Settings) -> Expansion | None:
    """Return the requested expansion, or else the one that the index records."""
    if isinstance(options.expand, Expansion):
        return options.expand
    if options.expand is not False and settings.expansion and "model" in settings.expansion:
        return Expansion(**settings.expansion)
    return Expansion() if options.expand else None


def _select_embedding_config(
    options: IngestOptions, current: Settings | None, models: ModelRegistry, is_rebuild: bool
) -> EmbeddingConfig | None:
    existing = current.embedding if current else None
    is_model_selected = models.selected_encoder is not None
    if options.lexical_only and is_model_selected:
        raise InputError(
            f"{format_option('lexical_only=True')} cannot be combined with {format_option('model')}."
        )
    stays_lexical = current and not existing and options.lexical_only is None and not is_model_selected
    if options.lexical_only or stays_lexical:
        return None
    if existing and not (is_rebuild and is_model_selected):
        if options.passage_tokens in (None, existing.passage_tokens):
            return existing
        return create_embedding_config(models.get_encoder(existing), options.passage_tokens)
    selected = create_embedding_config(models.get_selected_encoder(), options.passage_tokens)
    # Naming the index's own model again does not reset its passage length.
    is_same_model = existing and replace(selected, passage_tokens=existing.passage_tokens) == existing
    return existing if is_same_model and options.passage_tokens is None else selected
