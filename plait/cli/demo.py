"""The `plait demo` command."""

from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option

from plait.cli.ingest import format_ingest_summary
from plait.cli.options import JsonFlag
from plait.cli.output import print_json, print_lines, print_message, show_progress
from plait.cli.search import print_hits

_QUERY = "fix a flat bike tire"
_PIPELINES = ("bm25", "dense", "rrf(bm25, dense)", "default")
_DISCLAIMER = (
    "The documents and queries are model-written, and the judgments model-labelled. "
    "A collection this small shows the workflow and does not measure quality."
)
_MEASURES = ("nDCG@10", "RR@10", "R@10")
_NEXT_COMMANDS = (
    "plait ingest corpus.jsonl    # or a CSV, TSV or Parquet file, or a directory of text files",
    'plait search "your question" --explain',
    "plait eval --queries queries.tsv --qrels qrels.txt -p bm25 -p default --html report.html",
)


def run_demo(
    html: Annotated[Path | None, Option(help="Also write the full report to this HTML file.")] = None,
    json: JsonFlag = False,
) -> None:
    """Ingest, search and evaluate a small bundled corpus in a temporary directory."""
    from plait.eval import evaluate
    from plait.eval.outputs import validate_outputs
    from plait.index import Index

    with (
        TemporaryDirectory(prefix="plait-demo-", ignore_cleanup_errors=True) as index_directory,
        resources.as_file(resources.files("plait.cli") / "demo_data") as data_directory,
        show_progress() as progress,
    ):
        validate_outputs({"--html": html}, data_directory.iterdir())
        # An explicit `dir` keeps the index embedded even if PLAIT_URL is set.
        index = Index("demo", dir=index_directory)
        print_message(f"Index {index.name}: {index.backend.location}")
        ingest_report = index.ingest(data_directory / "corpus.jsonl", progress=progress)
        hits = index.search(_QUERY)
        report = evaluate(
            index,
            data_directory / "queries.tsv",
            data_directory / "qrels.txt",
            _PIPELINES,
            measures=_MEASURES,
            sweeps=bool(html),
            progress=progress,
        )
        if html:
            report.warnings.append(_DISCLAIMER)
            report.to_html(html)
    if json:
        search = {"query": _QUERY, **hits.to_json()}
        print_json(
            {"note": _DISCLAIMER, "ingest": ingest_report.to_json(), "search": search, **report.to_json()}
        )
        return
    print(f"== Ingest\n{format_ingest_summary(ingest_report)}\n\n== Search: {_QUERY}")
    print_hits(hits)
    print_lines(f"\n== Evaluate\n{report}\n\n{_DISCLAIMER}\n\n== Next, with your own files")
    print(*_NEXT_COMMANDS, sep="\n")
