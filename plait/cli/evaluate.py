"""The `plait eval` command."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from plait.cli.options import IndexOptions, JsonFlag, add_index_options
from plait.cli.output import (
    EXIT_INCOMPLETE,
    print_json,
    print_lines,
    print_message,
    show_progress,
)
from plait.errors import InputError

if TYPE_CHECKING:
    from plait.eval import Report

QrelsOption = Annotated[str, Option(help="The judgments: a file, a BEIR directory or an ir_datasets id.")]
QueryFieldOption = Annotated[
    list[str] | None,
    Option(help="The topic field or column to search with, such as description; repeatable."),
]
IgnoreIdenticalIdsOption = Annotated[
    bool | None, Option(help="Remove a hit that has its query's id. Default: only for a BEIR collection.")
]


class OutputFormat(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    CSV = "csv"


def _create_output_option(help: str, *names: str) -> Any:
    return Option(*names, help=help, rich_help_panel="Output")


@add_index_options
def evaluate_systems(
    index_options: IndexOptions,
    qrels: QrelsOption,
    runs: Annotated[list[str] | None, Argument(help="Run files. The first system is the baseline.")] = None,
    queries: Annotated[str | None, Option(help="Evaluate those of these queries that are judged.")] = None,
    pipeline: Annotated[
        list[str] | None, Option("--pipeline", "-p", help="A pipeline to run; repeat for more.")
    ] = None,
    measure: Annotated[
        list[str] | None, Option("--measure", "-m", help='Such as nDCG@10 or "AP(rel=2)"; repeat for more.')
    ] = None,
    limit: Annotated[int | None, Option(help="Hits from each pipeline (100, or the largest cutoff).")] = None,
    test: Annotated[str, Option(help="t, randomisation or wilcoxon.")] = "t",
    alpha: Annotated[float, Option(help="The significance level.")] = 0.05,
    gate: Annotated[str | None, Option(help="A saved run. Exit with 3 if significantly below it.")] = None,
    query_field: QueryFieldOption = None,
    ignore_identical_ids: IgnoreIdenticalIdsOption = None,
    json: JsonFlag = False,
    format: Annotated[OutputFormat, _create_output_option("How to print the scorecard.")] = OutputFormat.TEXT,
    html: Annotated[
        Path | None, _create_output_option("Write the report as one self-contained page.")
    ] = None,
    publish: Annotated[
        bool, _create_output_option("Write the results to the cluster, for Kibana.", "--publish")
    ] = False,
    per_query: Annotated[Path | None, _create_output_option("Write each query's values as CSV.")] = None,
    misses: Annotated[
        Path | None, _create_output_option("Write each missed relevant document and its cause as CSV.")
    ] = None,
) -> None:
    """Score run files and pipelines against judgments, and test their differences."""
    from plait.eval import evaluation
    from plait.eval.outputs import validate_outputs
    from plait.eval.rendering import tables
    from plait.eval.systems import deduplicate_names

    runs = runs or []
    pipelines = pipeline or (["default"] if queries and not runs else [])
    if not runs and not pipelines:
        raise InputError("There is nothing to evaluate; name a run file, or pass --queries and --pipeline.")
    run_paths = [gate, *runs] if gate else runs
    index = index_options.open_index(must_exist=bool(pipelines)) if pipelines or publish else None
    if index and publish:
        from plait.kibana.publish import require_cluster_backend

        require_cluster_backend(index)
    stages = [index.resolve_pipeline(expression) for expression in pipelines] if index else []
    outputs = {"--html": html, "--per-query": per_query, "--misses": misses}
    validate_outputs(outputs, [queries, qrels, *run_paths, index_options.ca_file], index, stages)
    systems = dict(
        zip(deduplicate_names([*run_paths, *pipelines]), [*map(Path, run_paths), *stages], strict=True)
    )
    with show_progress() as progress:
        report = evaluation.evaluate(
            index,
            queries,
            qrels,
            systems,
            measures=measure,
            limit=limit,
            test=test,
            alpha=alpha,
            sweeps=html is not None,
            query_field=query_field,
            ignore_identical_ids=ignore_identical_ids,
            progress=progress,
        )
    _print_report(report, json, format)
    if html:
        report.to_html(html)
    if index and publish:
        from plait.eval.publish import publish as publish_report

        print_message(f"Published as the evaluation {publish_report(report, index).evaluation}.")
    if per_query:
        _write_text(per_query, tables.render_csv(tables.build_per_query_rows(report)))
    if misses:
        _write_text(misses, tables.render_csv(tables.build_miss_rows(report), tables.MISS_COLUMNS))
    if gate:
        _apply_gate(report)


def _print_report(report: Report, as_json: bool, output_format: OutputFormat) -> None:
    if as_json:
        print_json(report.to_json())
    elif output_format is OutputFormat.MARKDOWN:
        print_lines(report.to_markdown())
    elif output_format is OutputFormat.CSV:
        print_lines(report.to_csv())
    else:
        print_lines(str(report))
    if as_json or output_format is OutputFormat.CSV:
        query_counts = ", ".join(f"{count:,} {name}" for name, count in report.counts.items())
        print_message(f"Queries: {query_counts}.")


def _write_text(path: Path, text: str) -> None:
    from plait.utils.atomic_write import open_atomic_writer

    with open_atomic_writer(path) as stream:
        stream.write(text)


def _apply_gate(report: Report) -> None:
    for regression in report.regressions:
        print_message(
            f"Gate failed: {regression.measure} of {regression.system} is {-regression.delta:.4f} "
            f"below {regression.baseline} (p = {regression.p:.2g})."
        )
    if report.regressions:
        raise Exit(EXIT_INCOMPLETE)
    print_message("Gate passed: no measure is significantly below the saved run.")
