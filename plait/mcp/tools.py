"""The tools. A method's docstring and parameter descriptions are sent to the client's model."""

from collections.abc import Iterable
from typing import Annotated, Any

from fastapi import HTTPException
from pydantic import Field

from plait.backends.base import IndexGeneration
from plait.backends.metadata_encoding import iter_metadata_values
from plait.errors import InputError
from plait.index import Index, Pipeline
from plait.mcp import limits
from plait.mcp.results import create_document_page, create_passage, truncate_text
from plait.mcp.schemas import DocumentPage, FieldValue, FieldValues, IndexDescription, PassageResults
from plait.search.fields import create_format1_error, format_value, list_fields, sample_metadata
from plait.search.pipelines import parse
from plait.search.stages.base import Stage
from plait.serve import limits as request_limits
from plait.serve.pipeline_policy import authorize_pipeline

_FILTER_DESCRIPTION = (
    "A condition on the metadata fields that describe_index lists. All keys must match. Equality: "
    '{"lang": "en"}. Any of: {"lang": ["en", "de"]}. Range of numbers or dates: {"year": {"gte": 2020, '
    '"lt": 2024}}. Other operators: ne, nin, exists. Combinations: {"or": [...]}, {"not": {...}}. '
    'Documents by ID: {"_id": ["a", "b"]}.'
)


class IndexTools:
    """Read-only operations on one index. They block, so the server calls them in worker threads.

    Args:
        index: The index, which need not exist yet.
        allowed_pipelines: Pipelines that a client may request although they open files or models.

    Raises:
        InputError: One of `allowed_pipelines` is invalid.
    """

    def __init__(self, index: Index, allowed_pipelines: Iterable[Pipeline] = ()) -> None:
        self.index = index
        self._allowed_pipelines = list(dict.fromkeys(map(parse, allowed_pipelines)))

    def search_passages(
        self,
        query: Annotated[
            str,
            Field(
                min_length=1,
                max_length=request_limits.MAX_QUERY_CHARACTERS,
                description='A question or keywords. Put an exact "phrase" in double quotes.',
            ),
        ],
        limit: Annotated[
            int, Field(ge=1, le=limits.MAX_PASSAGE_COUNT, description="The maximum number of passages.")
        ] = 5,
        filter: Annotated[dict[str, Any] | None, Field(description=_FILTER_DESCRIPTION)] = None,
        pipeline: Annotated[
            str,
            Field(
                max_length=request_limits.MAX_PIPELINE_CHARACTERS,
                description='The ranking. Omit it unless you need keyword matching only ("bm25") or one of '
                "the pipelines that describe_index lists.",
            ),
        ] = "default",
    ) -> PassageResults:
        """Find the passages of the indexed documents that best answer a query, best first.

        The top passages are returned even if none is relevant. To read the text around one, pass its id,
        start and end to get_document. The first search loads the models, and is slower.
        """
        stage = self._authorize_pipeline(pipeline)
        hits = self.index.search_passages(query, stage, limit=limit, filter=filter)
        results = PassageResults(passages=list(map(create_passage, hits)))
        if hits.notes:
            results["notes"] = [truncate_text(note, limits.MAX_ERROR_CHARACTERS) for note in hits.notes]
        return results

    def get_document(
        self,
        id: Annotated[str, Field(description="The document's ID, as search_passages returns it.")],
        start: Annotated[int, Field(ge=0, description="The offset of the first character.")] = 0,
        end: Annotated[
            int | None,
            Field(
                description="The offset after the last character. "
                f"Default: start + {limits.DEFAULT_PAGE_CHARACTERS}. A result has at most "
                f"{limits.MAX_PAGE_CHARACTERS} characters."
            ),
        ] = None,
        context: Annotated[
            int,
            Field(
                ge=0,
                le=limits.MAX_CONTEXT_CHARACTERS,
                description="The number of characters to add before start and after end.",
            ),
        ] = 0,
    ) -> DocumentPage:
        """Read one page of a document's text. Offsets count Unicode code points.

        To read the whole document, pass only id, then each result's next_start as start. To read around a
        passage, pass its id, start and end, and a context such as 1000.
        """
        document = self.index.get(id)
        if document is None:
            raise InputError(f"The index has no document with id {id!r}; use an id from search_passages.")
        return create_document_page(document, start, end, context)

    def describe_index(self) -> IndexDescription:
        """Return the index's document count, its pipelines, and the metadata fields that a filter can use."""
        status = self.index.status()
        generation = self._get_generation()
        field_names = list_fields(generation)
        examples = {
            name: format_value(value)
            for metadata in sample_metadata(generation, None).values()
            for name, value in iter_metadata_values(metadata)
        }
        return IndexDescription(
            index=status["index"],
            document_count=status["documents"],
            default_pipeline=status["default"],
            pipelines=[pipeline.expression for pipeline in self._allowed_pipelines],
            fields={
                truncate_text(name): examples.get(name) for name in field_names[: limits.MAX_FIELD_COUNT]
            },
            field_count=len(field_names),
        )

    def list_field_values(
        self,
        field: Annotated[
            str,
            Field(
                max_length=request_limits.MAX_FIELD_CHARACTERS,
                description="A metadata field that describe_index lists.",
            ),
        ],
        limit: Annotated[
            int, Field(ge=1, le=limits.MAX_FIELD_VALUE_COUNT, description="The maximum number of values.")
        ] = 20,
    ) -> FieldValues:
        """List a metadata field's most frequent values. A filter must spell a value exactly as listed."""
        if self._get_generation().settings.format_version == 1:
            raise create_format1_error("list_field_values")
        counts = self.index.search(facets=[field], facet_limit=limit + 1, limit=1).facets[field]
        values = [
            FieldValue(value=truncate_text(value), document_count=count) for value, count in counts.items()
        ]
        return FieldValues(values=values[:limit], truncated=len(values) > limit)

    def _get_generation(self) -> IndexGeneration:
        return self.index.create_executor("unused query").generation

    def _authorize_pipeline(self, expression: str) -> Stage:
        try:
            return authorize_pipeline(expression, self._allowed_pipelines, self.index.resolve_pipeline())
        except HTTPException:
            raise InputError(
                f"The pipeline {expression!r} would open a file or a model. The server runs such a pipeline "
                "only if the operator listed it in plait mcp --pipeline."
            ) from None
