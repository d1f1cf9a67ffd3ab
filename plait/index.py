"""`Index`, the public facade over ingest and search."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from plait.backends import open_backend
from plait.backends.base import Backend, IndexGeneration
from plait.backends.cluster.config import ClusterConfig
from plait.backends.requests import Condition
from plait.errors import BackendError, InputError, MissingIndexError, UnavailableError, format_option
from plait.formats import Columns, Corpus, read_queries
from plait.formats.metadata_patches import PatchSource
from plait.formats.source_types import CorpusSource
from plait.ingest.keywords import IngestKeywords
from plait.ingest.report import IngestReport
from plait.ingest.update_report import UpdateReport
from plait.models.registry import EncoderSource, ModelRegistry, RerankerSource
from plait.search.assumptions import Assumptions
from plait.search.executor import BatchContext, PipelineExecutor, run_retrievers
from plait.search.filters import CompiledFilter
from plait.search.limits import DEFAULT_FACET_LIMIT
from plait.search.options import SearchOptions
from plait.search.pages import browse_page, search_pages
from plait.search.passage_search import search_passage_pages
from plait.search.pipelines import parse, resolve_pipeline
from plait.search.ranking import Ranking
from plait.search.results import Hits, validate_page
from plait.search.stages.base import Stage
from plait.types import Document, FilePath, PassageHit, Progress, Query, ignore_progress
from plait.utils.fork_barrier import delay_fork

if TYPE_CHECKING:
    from pandas import DataFrame

    from plait.ingest.crawl.options import Crawl

#: An expression such as `"rrf(bm25, dense)"`, or a stage from `plait.pipelines`.
Pipeline = str | Stage
#: Texts or `Query` objects, or a DataFrame with a query column.
type QueryBatch = Iterable[str | Query] | DataFrame

#: The number of queries that share a round trip.
_BATCH_QUERY_COUNT = 16
#: Batches run concurrently, so that the models work while other batches wait for the backend.
_CONCURRENT_BATCH_COUNT = 3


class Index:
    """A searchable collection. It is safe to share between threads, and to use after a fork.

    With `url`, `cloud_id` or `client` it is stored on that cluster; otherwise it is embedded, under `dir`.
    Each connection option defaults to its environment variable, such as `PLAIT_URL` for `url`.

    Args:
        name: The index's name.
        url: One node's URL, or several separated by commas.
        dir: The directory of embedded indexes. It overrides `PLAIT_URL` and `PLAIT_CLOUD_ID`.
        model: The encoder: a name, a directory or an object. Searches default to the one the index records.
        reranker: The cross-encoder: a name, a directory or an object.
        client: A configured `Elasticsearch` or `OpenSearch` client, in place of the other connection options.
        api_key: An API key, encoded or as `id:key`.
        username: The user for basic authentication.
        password: That user's password.
        ca_file: The PEM certificate of the cluster's CA.
        cloud_id: An Elastic Cloud ID, in place of `url`.
        client_cert: A PEM client certificate.
        client_key: Its unencrypted key, unless `client_cert` contains it.
        ssl_assert_fingerprint: The SHA-256 of the node's or its CA's certificate, in place of `ca_file`.
        http_compress: Whether to gzip requests and responses. The default is true only with `cloud_id`.
        timeout: Seconds that one search may spend on the cluster, over all nodes and retries (default 10).

    Raises:
        InputError: An option is invalid, or two options conflict.
    """

    def __init__(
        self,
        name: str = "plait",
        url: str | None = None,
        *,
        dir: FilePath | None = None,
        model: EncoderSource | None = None,
        reranker: RerankerSource | None = None,
        client: object | None = None,
        api_key: str | None = None,
        username: str | None = None,
        password: str | None = None,
        ca_file: FilePath | None = None,
        cloud_id: str | None = None,
        client_cert: FilePath | None = None,
        client_key: FilePath | None = None,
        ssl_assert_fingerprint: str | None = None,
        http_compress: bool | None = None,
        timeout: float | None = None,
    ) -> None:
        self.name = name
        self._directory = Path(".plait" if dir is None else dir).expanduser().absolute()
        self.cluster_config = ClusterConfig.resolve(
            url if client is None else None,
            cloud_id=cloud_id if client is None else None,
            use_environment_address=dir is None and client is None,
            api_key=api_key,
            username=username,
            password=password,
            ca_file=ca_file,
            client_cert=client_cert,
            client_key=client_key,
            ssl_assert_fingerprint=ssl_assert_fingerprint,
            http_compress=http_compress,
            timeout=timeout,
        )
        self.backend = open_backend(name, self._directory, self.cluster_config, client)
        self.models = ModelRegistry(model, reranker)

    def __repr__(self) -> str:
        return f"Index({self.name!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Release this process's connections or open index files. A later call reopens them.

        A `client` that was passed in stays open.
        """
        self.backend.close()

    def ingest(
        self,
        *sources: CorpusSource | Corpus | Crawl,
        model: EncoderSource | None = None,
        progress: Progress = ignore_progress,
        **options: Unpack[IngestKeywords],
    ) -> IngestReport:
        """Add or update documents, and create the index if it does not exist.

        Only changed documents are embedded, so repeating an interrupted call resumes it.

        Args:
            sources: Files, directories, `ir_datasets` IDs, DataFrames, iterables, a `plait.Crawl`, or
                results of `cluster_source`.
            model: The encoder, in place of the one given to `Index`.
            progress: Called with a task's name, its completed count and its total.
            options: The fields of `plait.IngestOptions`.

        Returns:
            The counts of the records, and the invalid ones with their locations.

        Raises:
            InputError: A source or option is invalid, or changes a setting that needs `rebuild=True`.
            ModelError: The encoder cannot be loaded, or is not the one that the index records.
            BackendError: The backend failed, or another process is writing to the embedded index.
        """
        with delay_fork(may_block=True):
            from plait.ingest.options import IngestOptions
            from plait.ingest.runner import run_ingest

        ingest_options = IngestOptions.from_keywords(options)
        models = self.models if model is None else self.models.with_encoder(model)
        report = run_ingest(
            self.backend, sources, ingest_options, models=models, directory=self._directory, progress=progress
        )
        if report.live:
            self.models = models
        return report

    def cluster_source(self, name: str, url: str | None = None, columns: Columns | None = None) -> Corpus:
        """Open an existing Elasticsearch or OpenSearch index as a source for `ingest`. It is only read.

        Args:
            name: The source index's name.
            url: Its cluster, if that is not this index's. Another cluster gets this index's `ca_file` and
                `timeout`, but never its credentials or client certificate; put its credentials in `url`.
            columns: The roles of the source's fields. By default they are detected.

        Returns:
            A corpus to pass to `ingest`.

        Raises:
            InputError: `url` is invalid, or is missing for an embedded index.
            MissingIndexError: The source index does not exist.
            BackendError: The source's cluster failed.
        """
        with delay_fork(may_block=True):
            from plait.ingest.cluster_source import open_cluster_corpus

        return open_cluster_corpus(self.backend, self.cluster_config, name, url, columns)

    def search(
        self,
        query: str | Query | None = None,
        pipeline: Pipeline = "default",
        *,
        limit: int = 5,
        offset: int = 0,
        filter: Mapping[str, Any] | None = None,
        facets: Iterable[str] | None = None,
        facet_limit: int = DEFAULT_FACET_LIMIT,
        sort: str | None = None,
        collapse: str | None = None,
        min_score: float | None = None,
        include_text: bool = True,
    ) -> Hits:
        """Return one page of the pipeline's ranking or, with no query, of the documents that pass `filter`.

        Args:
            query: The text to search for. Words in double quotes are a phrase. If it is None, `filter`,
                `facets`, `sort` or `collapse` is required, `pipeline` does not run, and the default order
                is by ID descending.
            pipeline: An expression such as `"rerank(bm25)"`, or a stage from `plait.pipelines`.
            limit: The maximum number of hits.
            offset: The number of hits to skip. `limit + offset` is at most 10,000.
            filter: A condition on metadata, such as `{"year": {"gte": 2020}}`.
            facets: Metadata fields whose values are counted in the match set, as `Hits.facets`. The match
                set has every lexical match, and the top hits of the other retrievers.
            facet_limit: The maximum number of values for each of `facets`, up to 10,000.
            sort: Orders the match set by a metadata field, as in `"price:asc"` or `"price:desc"`.
            collapse: Keeps only the first hit for each value of this metadata field or, if it is `"text"`,
                for each distinct text.
            min_score: Keeps only the hits to which the pipeline's last stage gave at least this score.
            include_text: If false, each hit's `text` is empty, and its `passage` is unchanged.

        Returns:
            The hits, best first or in the order of `sort`.

        Raises:
            InputError: An argument is invalid, or names a field that no document has.
            UnsupportedError: The backend or the index does not support an option or a stage of `pipeline`.
            MissingIndexError: The index does not exist.
            ModelError: A model cannot be loaded, or the encoder is not the one that the index records.
            BackendError: The backend failed, timed out or returned a partial response.
        """
        options = SearchOptions.from_arguments(
            limit, offset, facets, facet_limit, sort, collapse, min_score, include_text
        )
        if isinstance(query, str) and not query.strip():
            raise InputError(
                "The query is empty; give at least one word, "
                f"or omit it to browse by {format_option('filter')}."
            )
        if query is not None:
            [hits] = self._map_batches([query], pipeline, filter, partial(search_pages, options=options))
            return hits
        options.validate_browsing(has_filter=filter is not None)
        compiled_filter = CompiledFilter(filter)
        return self._call_with_generation(
            lambda generation: browse_page(self._create_batch_context(generation, compiled_filter), options)
        )

    async def asearch(
        self,
        query: str | Query | None = None,
        pipeline: Pipeline = "default",
        *,
        limit: int = 5,
        offset: int = 0,
        filter: Mapping[str, Any] | None = None,
        facets: Iterable[str] | None = None,
        facet_limit: int = DEFAULT_FACET_LIMIT,
        sort: str | None = None,
        collapse: str | None = None,
        min_score: float | None = None,
        include_text: bool = True,
    ) -> Hits:
        """Run `search` in a worker thread, with the same arguments, result and exceptions."""
        import asyncio  # The running event loop has loaded it, and synchronous callers never need it.

        return await asyncio.to_thread(
            self.search,
            query,
            pipeline,
            limit=limit,
            offset=offset,
            filter=filter,
            facets=facets,
            facet_limit=facet_limit,
            sort=sort,
            collapse=collapse,
            min_score=min_score,
            include_text=include_text,
        )

    def search_passages(
        self,
        query: str | Query,
        pipeline: Pipeline = "default",
        *,
        limit: int = 5,
        offset: int = 0,
        filter: Mapping[str, Any] | None = None,
        min_score: float | None = None,
    ) -> Hits[PassageHit]:
        """Return the best passages of the pipeline's top documents, with several of one where they are best.

        Args:
            query: The text to search for. Words in double quotes are a phrase that the passage must have.
            pipeline: As in `search`. Its cross-encoder, if it has one, scores the passages too.
            limit: The maximum number of passages.
            offset: The number of passages to skip. `limit + offset` is at most 10,000.
            filter: A condition on the documents' metadata.
            min_score: Keeps only the passages with at least this score.

        Returns:
            The passages, best first.

        Raises:
            PlaitError: As in `search`.
        """
        options = SearchOptions.from_arguments(limit, offset, min_score=min_score)
        [hits] = self._map_batches([query], pipeline, filter, partial(search_passage_pages, options=options))
        return hits

    def search_batch(
        self,
        queries: QueryBatch,
        pipeline: Pipeline = "default",
        *,
        limit: int = 5,
        offset: int = 0,
        filter: Mapping[str, Any] | None = None,
        facets: Iterable[str] | None = None,
        facet_limit: int = DEFAULT_FACET_LIMIT,
        sort: str | None = None,
        collapse: str | None = None,
        min_score: float | None = None,
        include_text: bool = True,
    ) -> list[Hits]:
        """Search for several queries, sharing round trips and model calls among them.

        Args:
            queries: Texts or `Query` objects, a Series of texts, or a DataFrame with a query column.
            pipeline: As in `search`.
            limit: The maximum number of hits for each query.
            offset: The number of hits to skip for each query.
            filter: A condition on metadata, for all queries.
            facets: As in `search`.
            facet_limit: As in `search`.
            sort: As in `search`.
            collapse: As in `search`.
            min_score: As in `search`.
            include_text: As in `search`.

        Returns:
            For each query in order, the hits that `search` returns.

        Raises:
            PlaitError: As in `search`.
        """
        options = SearchOptions.from_arguments(
            limit, offset, facets, facet_limit, sort, collapse, min_score, include_text
        )
        return list(self._map_batches(queries, pipeline, filter, partial(search_pages, options=options)))

    def run(
        self,
        queries: QueryBatch,
        pipeline: Pipeline = "default",
        *,
        limit: int = 100,
        filter: Mapping[str, Any] | None = None,
    ) -> Iterator[Ranking]:
        """Rank documents for several queries, fetching only the text that a stage reads.

        Args:
            queries: As in `search_batch`.
            pipeline: As in `search`.
            limit: The maximum number of hits for each query.
            filter: A condition on metadata, for all queries.

        Returns:
            An iterator with a list of `(id, score)` pairs for each query, in order.

        Raises:
            PlaitError: As in `search`. Except for an invalid `limit`, it is raised during iteration.
        """
        validate_page(limit)

        def rank_batch(executors: list[PipelineExecutor], stage: Stage) -> list[Ranking]:
            run_retrievers(executors, stage, limit)
            return [executor.get_ranking(stage, limit) for executor in executors]

        return self._map_batches(queries, pipeline, filter, rank_batch)

    def create_executor(
        self, query: str | Query, filter: Mapping[str, Any] | None = None
    ) -> PipelineExecutor:
        """Prepare to run several pipelines for one query, so that their common stages run once.

        Args:
            query: As in `search`.
            filter: A condition on metadata, for all pipelines.

        Returns:
            An executor that is bound to the active generation.

        Raises:
            InputError: `query` or `filter` is invalid.
            MissingIndexError: The index does not exist.
        """
        return self._call_with_generation(
            lambda generation: PipelineExecutor(
                self._create_batch_context(generation, CompiledFilter(filter)), _to_query(query)
            )
        )

    def resolve_pipeline(self, pipeline: Pipeline = "default") -> Stage:
        """Replace `default` in a pipeline with this index's default pipeline.

        Args:
            pipeline: An expression or a stage.

        Returns:
            The pipeline that `search` would run.

        Raises:
            InputError: `pipeline` is invalid.
            MissingIndexError: The index does not exist.
        """
        return resolve_pipeline(pipeline, self._require_generation(self.backend).settings, self.models)

    def save_default(self, pipeline: Pipeline | None) -> None:
        """Save a pipeline as this index's `default`.

        A rebuild keeps the saved default, unless it changes a setting that affects ranking.

        Args:
            pipeline: An expression or a stage. None restores the built-in default.

        Raises:
            InputError: `pipeline` is invalid.
            MissingIndexError: The index does not exist.
            BackendError: The backend failed, or another process is writing to the embedded index.
        """
        expression = None if pipeline is None else self.resolve_pipeline(pipeline).expression
        with self.backend.open_writer() as writer:
            generation = self._require_generation(writer)
            generation.save_settings(replace(generation.settings, default_pipeline=expression))

    def get(self, id: str) -> Document | None:
        """Fetch one document.

        Args:
            id: The document's ID.

        Returns:
            The document, or None if the index has none with this ID.

        Raises:
            MissingIndexError: The index does not exist.
            BackendError: The backend failed.
        """
        documents = self._call_with_generation(lambda generation: generation.get_documents([str(id)]))
        stored_document = documents.get(str(id))
        return stored_document.to_document() if stored_document else None

    def update_metadata(
        self,
        updates: PatchSource,
        *,
        columns: Columns | None = None,
        id_prefix: str = "",
        rejections: FilePath | None = None,
        progress: Progress = ignore_progress,
    ) -> UpdateReport:
        """Merge values into the metadata of existing documents, without embedding or changing anything else.

        Nested objects are merged, and None removes a key. An empty cell of a table changes nothing.

        Args:
            updates: `{id: {key: value}}`; or a file, a DataFrame or an iterable of dicts with an id column.
            columns: The column names of a file or table, as in `ingest`.
            id_prefix: Prepended to every id.
            rejections: The output file for rejected records. By default only a file's are written to one.
            progress: Called with a task's name, its completed count and its total.

        Returns:
            The counts of the records, and the unknown ids and invalid records with their locations.

        Raises:
            InputError: `updates` is unreadable or has no id column.
            MissingIndexError: The index does not exist.
            BackendError: The backend failed, or another process is writing to the embedded index.
        """
        with delay_fork(may_block=True):
            from plait.ingest.metadata_update import run_metadata_update

        # Opening a writer would create the directory of a missing embedded index.
        self._require_generation(self.backend)
        return run_metadata_update(
            self.backend,
            updates,
            columns=columns or Columns(),
            id_prefix=id_prefix,
            rejections=rejections,
            directory=self._directory,
            progress=progress,
        )

    def delete(self, ids: str | Iterable[str]) -> int:
        """Delete documents.

        Args:
            ids: One document ID or several. IDs that the index lacks are ignored.

        Returns:
            The number of documents that were deleted.

        Raises:
            MissingIndexError: The index does not exist.
            BackendError: The backend failed, or another process is writing to the embedded index.
        """
        with delay_fork(may_block=True):
            from plait.ingest.deletion import delete_documents

        # Opening a writer would create the directory of a missing embedded index.
        self._require_generation(self.backend)
        with self.backend.open_writer() as writer:
            return delete_documents(
                writer, self._require_generation(writer), [ids] if isinstance(ids, str) else map(str, ids)
            )

    def drop(self) -> None:
        """Delete the index, including unfinished rebuilds. A missing index is not an error.

        Raises:
            BackendError: The backend failed, or another process is writing to the embedded index.
        """
        with self.backend.open_writer() as writer:
            writer.drop_index()

    def exists(self) -> bool:
        """Return whether the index exists, without using cached state.

        Raises:
            BackendError: The backend failed.
        """
        return self.backend.get_active_generation(bypass_cache=True) is not None

    def count(self) -> int:
        """Return the number of documents.

        Raises:
            MissingIndexError: The index does not exist.
            BackendError: The backend failed.
        """
        return self._call_with_generation(lambda generation: generation.count_documents())

    def status(self) -> dict[str, Any]:
        """Describe the index.

        Returns:
            JSON values under the keys `index`, `backend`, `documents`, `default`, `unfinished_rebuilds`
            and `settings`.

        Raises:
            MissingIndexError: The index does not exist.
            BackendError: The backend failed.
        """

        def describe_generation(generation: IndexGeneration) -> dict[str, Any]:
            return {
                "index": self.name,
                "backend": self.backend.location,
                "documents": generation.count_documents(),
                "default": resolve_pipeline("default", generation.settings, self.models).expression,
                "unfinished_rebuilds": len(self.backend.list_pending_generations()),
                "settings": generation.settings.to_json(),
            }

        return self._call_with_generation(describe_generation)

    def _map_batches[T](
        self,
        queries: QueryBatch,
        pipeline: Pipeline,
        filter: Mapping[str, Any] | None,
        function: Callable[[list[PipelineExecutor], Stage], list[T]],
    ) -> Iterator[T]:
        """Call `function` with each batch's executors and the resolved pipeline; yield results in order."""
        query_list, stage, compiled_filter = _to_queries(queries), parse(pipeline), CompiledFilter(filter)

        def run_batch(batch: Iterable[Query]) -> list[T]:
            def run_on_generation(generation: IndexGeneration) -> list[T]:
                def run_with_condition(condition: Condition | None, assumptions: Assumptions) -> list[T]:
                    context = BatchContext(generation, self.models, condition, assumptions)
                    executors = [PipelineExecutor(context, query) for query in batch]
                    return function(executors, resolve_pipeline(stage, generation.settings, self.models))

                return compiled_filter.call_with_condition(generation, run_with_condition)

            # A short last batch gets the same time budget, because it competes with the full batches.
            return self._call_with_generation(run_on_generation, min(len(query_list), _BATCH_QUERY_COUNT))

        if len(query_list) <= _BATCH_QUERY_COUNT:
            if query_list:
                yield from run_batch(query_list)
            return
        pool = ThreadPoolExecutor(_CONCURRENT_BATCH_COUNT, thread_name_prefix="plait-search")
        try:
            for results in pool.map(run_batch, batched(query_list, _BATCH_QUERY_COUNT, strict=False)):
                yield from results
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _create_batch_context(self, generation: IndexGeneration, filter: CompiledFilter) -> BatchContext:
        return BatchContext(generation, self.models, filter.resolve_condition(generation))

    def _require_generation(self, backend: Backend, bypass_cache: bool = False) -> IndexGeneration:
        if generation := backend.get_active_generation(bypass_cache):
            return generation
        options = f"{format_option('name', '--index')}, {format_option('url')} and {format_option('dir')}"
        raise MissingIndexError(
            f"There is no index {self.name!r} ({backend.location}). "
            f"Create it with Index.ingest or plait ingest, or check {options}."
        )

    def _call_with_generation[T](self, function: Callable[[IndexGeneration], T], query_count: int = 1) -> T:
        """Call `function` with the active generation, and again with the next if a rebuild replaced it."""
        with self.backend.limit_time(query_count):
            generation = self._require_generation(self.backend)
            while True:
                try:
                    return function(generation)
                except UnavailableError:
                    raise
                except BackendError:
                    failed_name = generation.name
                    generation = self._require_generation(self.backend, bypass_cache=True)
                    if generation.name == failed_name:
                        raise


def _to_queries(queries: QueryBatch) -> list[Query]:
    if isinstance(queries, str | Mapping):
        raise InputError(
            f"queries must be a list of queries, got a {type(queries).__name__}; "
            "plait.read_queries creates one from a file or a dict."
        )
    # Iterating over a DataFrame yields its column names.
    if hasattr(queries, "columns"):
        row_count, parsed_queries = len(queries), read_queries(queries)  # type: ignore[arg-type]
        if len(parsed_queries) != row_count:
            # `read_queries` drops repeated rows, which would misalign the results with the rows.
            raise InputError(f"queries has {row_count} rows but {len(parsed_queries)} distinct query ids.")
        return parsed_queries
    return list(map(_to_query, queries))


def _to_query(query: str | Query) -> Query:
    return query if isinstance(query, Query) else Query(query)
