"""The `plait search` and `plait run` commands."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, style

from plait.cli.evaluate import IgnoreIdenticalIdsOption, QueryFieldOption
from plait.cli.options import (
    FilterOption,
    IndexOptions,
    JsonFlag,
    PipelineOption,
    add_index_options,
    parse_json_option,
)
from plait.cli.output import print_json, print_message, replace_control_characters, show_progress
from plait.search.limits import DEFAULT_FACET_LIMIT
from plait.types import PassageHit, Query, Span

if TYPE_CHECKING:
    from plait.search.results import Hits


@add_index_options
def search_index(
    index_options: IndexOptions,
    query: Annotated[
        str | None,
        Argument(help='Query text. Put "phrases" in double quotes. Omit it to browse by --filter.'),
    ] = None,
    pipeline: PipelineOption = "default",
    limit: Annotated[int, Option(help="Maximum number of hits to print.")] = 5,
    offset: Annotated[int, Option(help="Number of hits to skip.")] = 0,
    filter: FilterOption = None,
    facet: Annotated[
        list[str] | None,
        Option(metavar="FIELD", help="Count the matches by this field's values. Repeatable."),
    ] = None,
    facet_limit: Annotated[
        int, Option(help="Maximum number of values for each --facet.")
    ] = DEFAULT_FACET_LIMIT,
    sort: Annotated[
        str | None, Option(metavar="FIELD:asc|desc", help="Order the matches by a field, as in price:desc.")
    ] = None,
    collapse: Annotated[
        str | None,
        Option(metavar="FIELD", help="Keep one hit for each value of this field; text for identical texts."),
    ] = None,
    min_score: Annotated[float | None, Option(help="Keep only the hits with at least this score.")] = None,
    passages: Annotated[
        bool, Option("--passages", help="Return the best passages, with their headings and URLs.")
    ] = False,
    include_text: Annotated[bool, Option(help="Include each document's whole text in --json.")] = True,
    explain: Annotated[
        bool, Option("--explain", help="Show the rank and score in each stage, and the timings.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Search the index, or browse it with no query."""
    index, parsed_filter = index_options.open_index(), parse_json_option(filter, "--filter")
    hits: Hits[Any]
    if passages:
        from plait.search.options import validate_passage_options

        query = validate_passage_options(query, facets=facet, sort=sort, collapse=collapse)
        hits = index.search_passages(
            query, pipeline, limit=limit, offset=offset, filter=parsed_filter, min_score=min_score
        )
    else:
        hits = index.search(
            query,
            pipeline,
            limit=limit,
            offset=offset,
            filter=parsed_filter,
            facets=facet,
            facet_limit=facet_limit,
            sort=sort,
            collapse=collapse,
            min_score=min_score,
            include_text=include_text,
        )
    if json:
        print_json({"query": query, **hits.to_json()})
    else:
        print_hits(hits, explain, has_scores=query is not None and (sort is None or min_score is not None))
    if hits.ended and hits:
        print_message(f"The ranking ends after {offset + len(hits):,} hits.")
    elif hits.ended:
        print_message(f"No hits at --offset {offset}." if offset else "No hits.")
    for note in hits.notes:
        print_message(note)


@add_index_options
def run_queries(
    index_options: IndexOptions,
    queries: Annotated[str, Option(help="Query file, BEIR directory or ir_datasets ID.")],
    output: Annotated[
        Path, Option("--output", "-o", help="TREC run file to write. A .gz suffix compresses it.")
    ],
    pipeline: PipelineOption = "default",
    limit: Annotated[int, Option(help="Maximum number of hits per query.")] = 100,
    qrels: Annotated[
        str | None, Option(help="Run only the queries that have judgments in these qrels.")
    ] = None,
    filter: FilterOption = None,
    query_field: QueryFieldOption = None,
    ignore_identical_ids: IgnoreIdenticalIdsOption = None,
    json: JsonFlag = False,
) -> None:
    """Run a set of queries and write the rankings as a TREC run file."""
    from plait.eval.outputs import validate_outputs
    from plait.eval.topics import Topics, read_query_texts, resolve_ignore_identical_ids
    from plait.formats import read_qrels, write_run
    from plait.search.results import validate_page

    validate_page(limit)
    judgments = read_qrels(qrels) if qrels else {}
    texts = read_query_texts(queries, query_field, judgments)
    selected_queries = [Query(text, id) for id, text in texts.items() if not qrels or id in judgments]
    # Without judgments, a hit with its query's id may be relevant. Otherwise `plait eval` removes it.
    if qrels:
        ignore_identical_ids = resolve_ignore_identical_ids(ignore_identical_ids, queries, qrels)
    topics = Topics(judgments, texts, {}, ignore_identical_ids)
    index = index_options.open_index()
    resolved_pipeline = index.resolve_pipeline(pipeline)
    validate_outputs(
        {"--output": output}, [queries, qrels, index_options.ca_file], index, [resolved_pipeline]
    )
    rankings = index.run(
        selected_queries,
        resolved_pipeline,
        limit=topics.get_request_limit(limit),
        filter=parse_json_option(filter, "--filter"),
    )
    hit_counts = []
    with show_progress() as progress:

        def iterate_rankings() -> Iterator[tuple[str, list[tuple[str, float]]]]:
            for query, ranking in zip(selected_queries, rankings, strict=True):
                hits = topics.remove_identical_id(str(query.id), ranking)[:limit]
                hit_counts.append(len(hits))
                progress("Searching", len(hit_counts), len(selected_queries))
                yield str(query.id), hits

        write_run(output, iterate_rankings(), "plait")
    short_ranking_count = sum(hit_count < limit for hit_count in hit_counts)
    counts = {"queries": len(selected_queries), "hits": sum(hit_counts), "ended_early": short_ranking_count}
    if json:
        print_json({**counts, "output": str(output), "pipeline": resolved_pipeline.expression})
    else:
        print(
            f"Wrote {counts['hits']:,} hits of {resolved_pipeline} "
            f"for {counts['queries']:,} queries to {output}."
        )
    if short_ranking_count:
        print_message(
            f"{short_ranking_count:,} queries returned fewer than {limit:,} hits, "
            "because of the pipeline's depth or too few matches."
        )


def print_hits(hits: Hits[Any], explain: bool = False, has_scores: bool = True) -> None:
    for rank, hit in enumerate(hits, hits.offset + 1):
        title = f"{hit.title} " if hit.title else ""
        score = f"- Score: {_format_score(hit.score)}" if has_scores else ""
        print(replace_control_characters(f"{rank}. ({hit.id}) {title}{score}").rstrip())
        if isinstance(hit, PassageHit):
            _print_passage(hit)
            continue
        print(f"   {_highlight_terms(hit.passage, hit.highlights)}")
        if explain:
            for stage, result in hit.stages.items():
                print(f"     rank {result.rank:>4}  score {_format_score(result.score):>8}  {stage}")
    if hits.total is not None:
        print(f"\nMatching documents: {hits.total:,}")
    for field, counts in hits.facets.items():
        print(replace_control_characters(f"{field}:"))
        for value, count in counts.items():
            print(replace_control_characters(f"{count:>11,}  {value}"))
    if explain:
        print(f"\nPipeline: {hits.pipeline or 'none'}")
        for step, seconds in hits.seconds.items():
            print(f"{seconds * 1000:9.1f} ms  {step}")


def _format_score(score: float) -> str:
    return f"{score:.2f}" if abs(score) >= 1 else f"{score:.4f}"


def _print_passage(hit: PassageHit) -> None:
    for location in filter(None, (" > ".join(hit.headings), hit.url)):
        print(f"   {replace_control_characters(location)}")
    print(indent(_highlight_terms(hit.text, hit.highlights, keep_newlines=True), "   "), end="\n\n")


def _highlight_terms(text: str, highlights: Sequence[Span], keep_newlines: bool = False) -> str:
    passage = "\n".join(map(replace_control_characters, text.split("\n") if keep_newlines else [text]))
    for start, end in reversed(highlights if sys.stdout.isatty() else ()):
        passage = passage[:start] + style(passage[start:end], bold=True) + passage[end:]
    return passage
