"""Builds index definitions and document sources. No I/O."""

from plait.backends.cluster.dialects import DOCUMENT_TERM, Dialect, Json
from plait.backends.cluster.metadata_fields import build_metadata_mapping
from plait.backends.cluster.text_fields import TERMS_OBJECT, build_text_properties, build_text_source
from plait.backends.documents import StoredDocument
from plait.backends.filter_terms import encode_filter_terms
from plait.backends.settings import Settings

#: Fields that are indexed but excluded from `_source`, because they derive from the other fields.
_DERIVED_FIELDS = ["passages", "filters", TERMS_OBJECT]
# Lucene's classic vector-space formula.
_TFIDF_SCRIPT = (
    "double idf = Math.log((field.docCount + 1.0) / (term.docFreq + 1.0)) + 1.0; "
    "return query.boost * Math.sqrt(doc.freq) * idf / Math.sqrt(doc.length);"
)


def build_index_definition(settings: Settings, dialect: Dialect, name: str, use_scripting: bool) -> Json:
    """Return the body of the request that creates a generation of the index `name`.

    Without `use_scripting` it has no `tfidf` similarity, which the engines offer only as a script.
    """
    similarities: Json = {"ql": {"type": "LMDirichlet", "mu": 1000}}
    if use_scripting:
        similarities["tfidf"] = {"type": "scripted", "script": {"source": _TFIDF_SCRIPT}}
    properties: Json = {
        "id": {"type": "keyword"},
        **build_text_properties(settings, list(similarities)),
        "metadata": dialect.metadata_mapping if settings.format_version == 1 else build_metadata_mapping({}),
        "filters": {"type": "keyword"},
        "source": {"type": "keyword"},
        "ingested_at": {"type": "date", "format": "epoch_millis"},
    }
    index_settings: Json = {
        "similarity": {**similarities, "default": {"type": "BM25", "k1": settings.k1, "b": settings.b}},
    }
    if dialect.supports_refresh:
        # Ingest refreshes when it ends; more frequent refreshes only create small graphs that must be merged.
        index_settings["refresh_interval"] = "30s"
    if isinstance(settings.analyzer, dict):
        index_settings["analysis"] = settings.analyzer
    if not dialect.serverless:
        index_settings["number_of_shards"] = settings.shards
        if settings.replicas is None:
            index_settings["auto_expand_replicas"] = "0-1"
        else:
            index_settings["number_of_replicas"] = settings.replicas
    if settings.embedding:
        vector = dialect.build_vector_mapping(settings.embedding.dimension, settings.quantization)
        properties["passages"] = {"type": "nested", "properties": {"vector": vector}}
        index_settings |= dialect.build_vector_settings()
    mappings = {"dynamic": False, "_meta": build_ownership_metadata(settings, name), "properties": properties}
    if not dialect.serverless:
        mappings["_source"] = {"excludes": _DERIVED_FIELDS}
    return {"settings": {"index": index_settings}, "mappings": mappings}


def build_ownership_metadata(settings: Settings, name: str) -> Json:
    """Return the `_meta` that marks an index as Plait's. An index without it is never modified."""
    return {"plait": {"name": name, "settings": settings.to_json()}}


def build_document_source(document: StoredDocument, settings: Settings, dialect: Dialect) -> Json:
    fields = document.to_json() | build_text_source(document, settings)
    fields["filters"] = [DOCUMENT_TERM, *encode_filter_terms(document, settings)]
    if settings.embedding:
        vectors = document.unpack_vectors(settings.embedding.dimension)
        fields["passages"] = [{"vector": dialect.encode_vector(vector)} for vector in vectors]
    return fields
