"""Builds the tables of an evaluation, and renders them as text, Markdown or CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from plait.eval.results import Comparison, EvaluationResult, MissReason

type Row = dict[str, Any]
MISS_COLUMNS = ["system", "query_id", "query", "document", "grade", "cause", "ranks"]


class Table(NamedTuple):
    caption: str
    rows: list[dict[str, str]]
    #: The number of leading columns that hold text. The others hold numbers and are right-aligned.
    text_column_count: int = 1


#: A table or a paragraph.
type Block = Table | str


def build_scorecard(result: EvaluationResult, comparisons: Sequence[Comparison]) -> Iterator[Block]:
    """Yield the means, the resolved pipelines, the comparisons and the counts of missed documents."""
    systems, counts = result.systems.values(), result.counts
    supplied = f"{counts['supplied']:,} supplied, " if "supplied" in counts else ""
    yield Table(
        f"Queries: {counts['evaluated']:,} evaluated ({supplied}{counts['judged']:,} judged)",
        [
            {"system": system.name}
            | {measure: f"{mean:.4f}" for measure, mean in system.means.items()}
            | {name.replace("_", " "): f"{latency_ms:,.1f}" for name, latency_ms in system.latency.items()}
            for system in systems
        ],
    )
    for system in systems:
        if system.pipeline and system.pipeline.replace(" ", "") != system.name.replace(" ", ""):
            yield f"{system.name} = {system.pipeline}"
    if comparisons:
        yield Table(
            f"Against {comparisons[0].baseline} (paired {result.test} test, Holm's correction; "
            f"* marks p < {result.alpha:g})",
            [
                {"system": comparison.system, "measure": comparison.measure}
                | format_comparison_cells(comparison, result.alpha)
                for comparison in comparisons
            ],
            text_column_count=2,
        )
    if counts_by_system := {system.name: system.miss_counts for system in systems if system.misses}:
        observed_reasons = set().union(*counts_by_system.values())
        reasons = [reason for reason in MissReason if reason in observed_reasons]
        yield Table(
            f"Relevant documents that {result.measures[0]} missed",
            [
                {"system": name} | {reason: f"{miss_counts.get(reason, 0):,}" for reason in reasons}
                for name, miss_counts in counts_by_system.items()
            ],
        )


def format_comparison_cells(comparison: Comparison, alpha: float) -> dict[str, str]:
    """Return the formatted cells of a comparison, by column heading."""
    p_value = f"{comparison.p:.4f}" if comparison.p >= 0.0001 else "<0.0001"
    return {
        "delta": f"{comparison.delta:+.4f}",
        f"{100 - 100 * alpha:g}% interval": f"{comparison.low:+.4f} to {comparison.high:+.4f}",
        "p": p_value + ("*" if comparison.significant else " "),
        "wins/ties/losses": f"{comparison.wins}/{comparison.ties}/{comparison.losses}",
    }


def build_system_rows(result: EvaluationResult, comparisons: Sequence[Comparison]) -> list[Row]:
    rows = {
        name: {"system": name, "pipeline": system.pipeline, **system.means, **system.latency}
        for name, system in result.systems.items()
    }
    for comparison in comparisons:
        for field in ("delta", "low", "high", "p"):
            rows[comparison.system][f"{comparison.measure} {field}"] = getattr(comparison, field)
    return list(rows.values())


def build_per_query_rows(result: EvaluationResult) -> list[Row]:
    return [
        {"system": name, "query_id": query_id, "query": result.queries.get(query_id)}
        | {measure: values[query_id] for measure, values in system.values.items()}
        | ({"ms": system.latency_seconds[query_id] * 1000} if system.latency_seconds else {})
        for name, system in result.systems.items()
        for query_id in result.qrels
    ]


def build_miss_rows(result: EvaluationResult) -> list[Row]:
    """Return a row with the keys `MISS_COLUMNS` for each relevant document that a pipeline missed."""
    return [
        {
            "system": name,
            "query_id": miss.query,
            "query": result.queries[miss.query],
            "document": miss.document,
            "grade": miss.grade,
            "cause": miss.cause.value,
            "ranks": miss.ranks,
        }
        for name, system in result.systems.items()
        for miss in system.misses
    ]


def render_text(blocks: Iterable[Block]) -> str:
    return "\n\n".join(block if isinstance(block, str) else _render_text_table(block) for block in blocks)


def render_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(
        _escape_markdown(block) if isinstance(block, str) else _render_markdown_table(block)
        for block in blocks
    )


def render_csv(rows: Sequence[Row], columns: Sequence[str] = ()) -> str:
    """Return `rows` as CSV text. `columns` defaults to every key, in order of first appearance."""
    stream = io.StringIO()
    writer = csv.DictWriter(stream, columns or _list_columns(rows), lineterminator="\n")
    writer.writeheader()
    writer.writerows({column: _escape_formula(value) for column, value in row.items()} for row in rows)
    return stream.getvalue()


def _list_columns(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row))


def _build_cell_grid(table: Table) -> list[list[str]]:
    """Return the header and the rows, with each cell on one line."""
    columns = _list_columns(table.rows)
    rows = ([" ".join(row.get(column, "").splitlines()) for column in columns] for row in table.rows)
    return [columns, *rows]


def _render_text_table(table: Table) -> str:
    grid = _build_cell_grid(table)
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    format_specs = [
        f"{'<' if index < table.text_column_count else '>'}{width}" for index, width in enumerate(widths)
    ]
    lines = ("  ".join(map(format, row, format_specs, strict=True)).rstrip() for row in grid)
    return "\n".join([table.caption, *lines])


def _render_markdown_table(table: Table) -> str:
    header, *rows = ([_escape_markdown(cell.strip()) for cell in row] for row in _build_cell_grid(table))
    delimiter_row = ["---" if index < table.text_column_count else "--:" for index in range(len(header))]
    lines = (f"| {' | '.join(row)} |" for row in (header, delimiter_row, *rows))
    return "\n".join([_escape_markdown(table.caption), "", *lines])


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\|*_`<\[])", r"\\\1", text)


def _escape_formula(value: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would execute as a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
