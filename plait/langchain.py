"""A LangChain retriever. It requires the `langchain` extra."""

import asyncio
from typing import Any

from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from pydantic import InstanceOf

from plait.index import Index
from plait.search.stages.base import Stage
from plait.types import Hit, PassageHit


class PlaitRetriever(BaseRetriever):
    """Searches a Plait index. Each `invoke` call can override any attribute but `index` and `whole_text`.

    It returns the passages of `Index.search_passages`. With `whole_text`, `sort` or `collapse`, it returns
    one result for each hit of `Index.search`.

    Attributes:
        index: The index to search.
        k: The maximum number of results.
        pipeline: An expression or a stage, as in `Index.search`.
        filter: A condition on metadata, as in `Index.search`.
        sort: A metadata field and a direction, as in `Index.search`.
        collapse: A metadata field or `"text"`, as in `Index.search`.
        min_score: The lowest score to return, as in `Index.search`.
        whole_text: Whether `page_content` is the hit's full text instead of its best passage.
    """

    index: InstanceOf[Index]
    k: int = 5
    pipeline: str | InstanceOf[Stage] = "default"
    filter: dict[str, Any] | None = None
    sort: str | None = None
    collapse: str | None = None
    min_score: float | None = None
    whole_text: bool = False

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **overrides: Any
    ) -> list[Document]:
        return self._search_index(query, **overrides)

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **overrides: Any
    ) -> list[Document]:
        return await asyncio.to_thread(self._search_index, query, **overrides)

    def _search_index(self, query: str, k: int | None = None, **overrides: Any) -> list[Document]:
        options = {
            name: overrides.get(name, getattr(self, name)) for name in ("pipeline", "filter", "min_score")
        }
        options["limit"] = self.k if k is None else k
        sort, collapse = overrides.get("sort", self.sort), overrides.get("collapse", self.collapse)
        if not self.whole_text and sort is None and collapse is None:
            return list(map(_convert_passage, self.index.search_passages(query, **options)))
        hits = self.index.search(query, sort=sort, collapse=collapse, **options)
        return [_create_document(hit, hit.text if self.whole_text else hit.passage) for hit in hits]


def _convert_passage(hit: PassageHit) -> Document:
    document = _create_document(hit, hit.text)
    location = {
        "headings": list(hit.headings),
        "url": hit.url,
        "page": hit.page,
        "start": hit.start,
        "end": hit.end,
    }
    document.metadata = {
        name: value for name, value in location.items() if value is not None
    } | document.metadata
    # The passage's URL is the document's own, with a fragment.
    if isinstance(hit.metadata.get("url"), str) and hit.url:
        document.metadata["url"] = hit.url
    return document


def _create_document(hit: Hit | PassageHit, content: str) -> Document:
    # A metadata field named `title` or `score` takes precedence, so that no user data is lost.
    metadata = {"title": hit.title, "score": hit.score, **hit.metadata}
    return Document(content or hit.title, id=hit.id, metadata=metadata)
