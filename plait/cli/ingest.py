"""The `plait ingest` command."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from plait.cli.crawl_options import CrawlOptions, add_crawl_options
from plait.cli.layouts import format_layouts
from plait.cli.options import (
    IndexOptions,
    JsonFlag,
    add_index_options,
    create_panel_option,
    parse_json_option,
)
from plait.cli.output import EXIT_INCOMPLETE, print_json, print_message, show_progress
from plait.errors import InputError

if TYPE_CHECKING:
    from plait.ingest.report import IngestReport

_MAX_PRINTED_REJECTIONS = 5
_MAX_PRINTED_SUFFIXES = 5

_source_option = partial(create_panel_option, "Source")
_setting_option = partial(create_panel_option, "New index")
_expansion_option = partial(create_panel_option, "doc2query")


@add_index_options
@add_crawl_options
def ingest_documents(
    index_options: IndexOptions,
    crawl_options: CrawlOptions,
    sources: Annotated[
        list[str] | None,
        Argument(
            help="Files, directories, archives, ir_datasets IDs, URLs to --crawl, or - for standard input."
        ),
    ] = None,
    prune: Annotated[
        bool,
        Option("--prune", help="Delete documents that came from these sources and are no longer in them."),
    ] = False,
    rebuild: Annotated[
        bool, Option("--rebuild", help="Build a new index generation and activate it when it is complete.")
    ] = False,
    shard: Annotated[str | None, Option(help="Ingest one partition of the sources, such as 2/4.")] = None,
    rejections: Annotated[Path | None, Option(help="Output file for rejected records.")] = None,
    json: JsonFlag = False,
    format: Annotated[
        str | None,
        _source_option("File format, such as csv, tsv, jsonl, text or markdown. Default: detected."),
    ] = None,
    encoding: Annotated[
        str | None, _source_option("Encoding of text files, such as cp1252. Default: UTF-8.")
    ] = None,
    exclude: Annotated[
        list[str] | None, _source_option("gitignore pattern of files to skip. Repeat for several.")
    ] = None,
    id_column: Annotated[str | None, _source_option("Column of document IDs.")] = None,
    generate_ids: Annotated[
        bool, _source_option("Generate every ID from the content, and use no column.", "--generate-ids")
    ] = False,
    title_column: Annotated[str | None, _source_option("Column of titles.")] = None,
    text_column: Annotated[
        list[str] | None, _source_option("Column of text. Repeat to concatenate several.")
    ] = None,
    vector_column: Annotated[
        str | None, _source_option("Column of vectors precomputed with --model.")
    ] = None,
    ignore_vectors: Annotated[
        bool, _source_option("Embed the text even if a record has a vector.", "--ignore-vectors")
    ] = False,
    json_key: Annotated[str | None, _source_option("Key of the record array in a JSON file.")] = None,
    source_name: Annotated[
        str | None, _source_option("Name that identifies the source for --prune. Default: its path.")
    ] = None,
    id_prefix: Annotated[str, _source_option("Prefix for every document ID, such as api/.")] = "",
    from_index: Annotated[
        str | None, _source_option("Read documents from this existing cluster index.")
    ] = None,
    from_url: Annotated[
        str | None, _source_option("Cluster URL of --from-index. Default: the same cluster.")
    ] = None,
    sample: Annotated[
        int | None, _source_option("Ingest only the judged documents and this many others.")
    ] = None,
    qrels: Annotated[str | None, _source_option("Judgments for --sample, if the source has none.")] = None,
    seed: Annotated[int, _source_option("Random seed for --sample and --expand.")] = 0,
    lexical_only: Annotated[
        bool | None, _setting_option("Index text only, without vectors or a model.", "--lexical-only")
    ] = None,
    passage_tokens: Annotated[
        int | None, _setting_option("Maximum passage length in tokens. Default: set by the model.")
    ] = None,
    analyzer: Annotated[
        str | None,
        _setting_option("Text analyzer: a language, standard, or a .json file of analysis settings."),
    ] = None,
    k1: Annotated[float | None, _setting_option("BM25 term frequency saturation. Default: 1.2.")] = None,
    b: Annotated[float | None, _setting_option("BM25 length normalization. Default: 0.75.", "--b")] = None,
    quantization: Annotated[
        str | None, _setting_option("Vector quantization: none, int8, int4 or bbq.")
    ] = None,
    shards: Annotated[int | None, _setting_option("Number of primary shards. Default: 1.")] = None,
    replicas: Annotated[
        int | None, _setting_option("Number of replicas. Default: 1 if the cluster has a second node.")
    ] = None,
    expand: Annotated[
        bool, _expansion_option("Also index queries generated from each document.", "--expand")
    ] = False,
    expand_queries: Annotated[
        int | None, _expansion_option("Queries to generate per passage. Default: 5.")
    ] = None,
    expand_model: Annotated[str | None, _expansion_option("Name or directory of the T5 model.")] = None,
    expand_keep: Annotated[
        float | None,
        _expansion_option("Fraction of the queries to keep, by cross-encoder score. Default: 1."),
    ] = None,
    expand_from: Annotated[
        Path | None, _expansion_option("Load the queries from this file instead of generating them.")
    ] = None,
) -> None:
    """Add or update documents. Repeat the command to resume; only changed documents are embedded."""
    from plait.formats import Columns, open_corpus
    from plait.formats.output_paths import require_not_input
    from plait.ingest.crawl.source import CrawlCorpus
    from plait.ingest.expansion import Expansion
    from plait.models.registry import ModelRegistry

    columns = Columns(
        id=id_column,
        title=title_column,
        text=text_column,
        vector=vector_column,
        key=json_key,
        generate_ids=generate_ids,
    )
    corpora = [
        open_corpus(source, columns, encoding=encoding, format=format, exclude=exclude or ())
        if isinstance(source, str)
        else CrawlCorpus(source, encoding=encoding, exclude=exclude)
        for source in crawl_options.convert_urls(sources or [])
    ]
    analyzer_file = analyzer if analyzer and analyzer.lower().endswith(".json") else None
    analysis = analyzer
    if analyzer_file:
        analysis = parse_json_option(Path(analyzer_file).read_text("utf-8-sig", "replace"), analyzer_file)
    if rejections:
        require_not_input("rejections", rejections, [analyzer_file, index_options.ca_file])
    expansion_options: dict[str, Any] = {
        "queries": expand_queries,
        "model": expand_model,
        "keep": expand_keep,
        "predictions": expand_from,
    }
    expansion_options = {name: value for name, value in expansion_options.items() if value is not None}
    # None and True both reuse the expansion settings that the index records.
    expansion: Expansion | bool | None = expand or None
    if expansion_options or (expand and seed):
        expansion = Expansion(seed=seed, **expansion_options)
    if from_url and not from_index:
        raise InputError("--from-url requires --from-index, the name of the index to read.")
    if index_options.model and not lexical_only:
        # Load the model before the index location is printed, so that a model error is the only output.
        ModelRegistry(index_options.model).get_selected_encoder()
    index = index_options.open_index(must_exist=False)
    if from_index:
        corpora.append(index.cluster_source(from_index, from_url, columns))
    with show_progress() as progress:
        report = index.ingest(
            *corpora,
            progress=progress,
            ignore_vectors=ignore_vectors,
            source_name=source_name,
            id_prefix=id_prefix,
            prune=prune,
            rebuild=rebuild,
            shard=shard,
            sample=sample,
            qrels=qrels,
            seed=seed,
            expand=expansion,
            rejections=rejections,
            lexical_only=lexical_only,
            passage_tokens=passage_tokens,
            analyzer=analysis,
            k1=k1,
            b=b,
            quantization=quantization,
            shards=shards,
            replicas=replicas,
        )
    if json:
        print_json(report.to_json())
    else:
        for line in format_layouts(report.layouts):
            print_message(line)
        print(format_ingest_summary(report))
        if report.skipped:
            print(_format_skipped_files(report))
    _print_warnings(report)
    if report.rejected or report.refused:
        raise Exit(EXIT_INCOMPLETE)


def format_ingest_summary(report: IngestReport) -> str:
    counts = [f"{getattr(report, name):,} {name}" for name in ("indexed", "unchanged", "rejected")]
    optional_counts = [
        f" {count:,} {label}."
        for count, label in (
            (report.reassigned, "taken over from other sources"),
            (report.renamed, "renamed to their key column's value"),
            (report.repaired, "repaired"),
            (report.pruned, "pruned"),
            (report.carried, "carried over"),
        )
        if count
    ]
    return f"{report.read:,} read: {', '.join(counts)}.{''.join(optional_counts)}"


def _format_skipped_files(report: IngestReport) -> str:
    from plait.formats.readers.base import SkipReason

    suffixes = [suffix or "no suffix" for suffix in report.unsupported_suffixes]
    if len(suffixes) > _MAX_PRINTED_SUFFIXES:
        suffixes[_MAX_PRINTED_SUFFIXES:] = ["…"]
    details = {SkipReason.UNSUPPORTED.value: f" ({', '.join(suffixes)})"}
    counts = (
        f"{count:,} {reason}{details.get(reason, '')}" for reason, count in report.skipped_by_reason.items()
    )
    return f"{report.skipped:,} skipped: {', '.join(counts)}."


def _print_warnings(report: IngestReport) -> None:
    for rejection in report.rejections[:_MAX_PRINTED_REJECTIONS]:
        print_message(f"Rejected {rejection.place}: {rejection.reason}")
    if report.rejected:
        print_message(f"All rejected records are listed in {report.rejections_file}.")
    if report.refused:
        print_message(report.refused)
    if report.waiting:
        print_message(
            "This partition is complete. The new generation is activated when every --shard partition "
            "has read the same sources."
        )
