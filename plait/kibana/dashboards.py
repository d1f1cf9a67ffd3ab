"""Defines the panels of the corpus and evaluation dashboards."""

from plait.backends.cluster.dialects import Json
from plait.backends.cluster.metadata_fields import MetadataFields
from plait.backends.cluster.text_fields import TERMS_OBJECT
from plait.backends.documents import ORIGINAL_METADATA_FIELD
from plait.kibana.publish import MISSES, QUERIES, RUNS, SCORES
from plait.kibana.saved_objects import (
    build_bar_chart,
    build_dashboard,
    build_data_view,
    build_histogram_aggregation,
    build_saved_search,
    build_table,
    build_terms_aggregation,
    build_top_terms_aggregation,
)

_CORPUS_FIELD_TYPES = {
    "id": "keyword",
    "title": "text",
    "text": "text",
    "expansions": "text",
    "source": "keyword",
    "ingested_at": "date",
}
_HIDDEN_CORPUS_FIELDS = (
    "vectors",
    "blocks",
    "spans",
    "passages*",
    "filters",
    f"{TERMS_OBJECT}*",
    "fingerprint",
    "expanded_by",
    "rebuild_patches",
    ORIGINAL_METADATA_FIELD,
)


def build_saved_objects(index_name: str, metadata_fields: MetadataFields | None = None) -> list[Json]:
    """Return the saved objects, each after those that it references. Ids depend only on `index_name`."""
    # On a single dashboard, a filter on the field `evaluation` would empty the corpus panels.
    return [*_build_corpus_objects(index_name, metadata_fields or {}), *_build_evaluation_objects(index_name)]


def _build_corpus_objects(index_name: str, metadata_fields: MetadataFields) -> list[Json]:
    field_types = dict(_CORPUS_FIELD_TYPES)
    for path, field in metadata_fields.items():
        if field.type != "object":
            field_types[f"metadata.{path}"] = field.type
        if field.has_keyword:
            field_types[f"metadata.{path}.keyword"] = "keyword"
    data_view = build_data_view(index_name, field_types, _HIDDEN_CORPUS_FIELDS)
    by_source = build_top_terms_aggregation("source", "bucket", size=1000)
    sources = build_table(data_view, "Documents by source", label="documents", buckets=[by_source])
    documents = build_saved_search(
        data_view, "Documents", columns="id title text source", sort={"ingested_at": "desc"}
    )
    dashboard = build_dashboard(
        f"plait_{index_name}_corpus",
        title=f"Plait corpus: {index_name}",
        description="What the index holds, newest first.",
        rows=[[sources], [documents]],
    )
    return [data_view, sources, documents, dashboard]


def _build_evaluation_objects(index_name: str) -> list[Json]:
    data_views = [
        build_data_view(result_index.get_alias(index_name), result_index.field_types)
        for result_index in (SCORES, QUERIES, MISSES, RUNS)
    ]
    scores_view, queries_view, misses_view, runs_view = data_views
    # A mean over several evaluations is meaningless, so charts use the latest one that matches the filters.
    latest_evaluation = build_terms_aggregation("evaluation", "split", size=1, order="desc")
    by_system = build_terms_aggregation("system", "group")

    quality = build_bar_chart(
        scores_view,
        "Quality",
        label="mean",
        buckets=[latest_evaluation, build_terms_aggregation("measure", "segment"), by_system],
        mean_field="mean",
    )
    latency = build_bar_chart(
        scores_view,
        "Latency",
        label="median ms",
        buckets=[latest_evaluation, build_terms_aggregation("system", "segment")],
        mean_field="median_ms",
    )
    scorecard = build_saved_search(
        scores_view,
        "Scorecard",
        columns="evaluation system measure mean delta p significant median_ms p95_ms queries",
        sort={"evaluation": "desc", "measure": "asc", "mean": "desc"},
    )
    value_histogram = build_bar_chart(
        queries_view,
        "Values by query",
        label="queries",
        buckets=[latest_evaluation, build_histogram_aggregation("value", 0.1), by_system],
        query="first_measure:true",
    )
    miss_reasons = build_bar_chart(
        misses_view,
        "Where documents were lost",
        label="documents",
        buckets=[latest_evaluation, build_terms_aggregation("cause", "segment"), by_system],
    )
    losses = build_saved_search(
        queries_view,
        "Largest losses to the baseline",
        columns="evaluation system query_id query measure value delta",
        sort={"evaluation": "desc", "delta": "asc"},
        query="first_measure:true AND delta:<0",
    )
    misses = build_saved_search(
        misses_view,
        "Missed documents",
        columns="evaluation system query document grade cause ranks",
        sort={"evaluation": "desc", "grade": "desc"},
    )
    top_hits = build_saved_search(
        runs_view,
        "Top ten hits",
        columns="evaluation query_id query system rank document grade score",
        sort={"evaluation": "desc", "query_id": "asc", "system": "asc", "rank": "asc"},
        query="rank:<=10",
    )
    rows = [[quality, latency], [scorecard], [value_histogram, miss_reasons], [losses], [misses], [top_hits]]
    dashboard = build_dashboard(
        f"plait_{index_name}_evaluations",
        title=f"Plait evaluations: {index_name}",
        description="Charts show the latest evaluation. Filter on the field evaluation to see another.",
        rows=rows,
    )
    return [*data_views, *(panel for row in rows for panel in row), dashboard]
