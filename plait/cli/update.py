"""The `plait update` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from plait.cli.options import IndexOptions, JsonFlag, add_index_options
from plait.cli.output import EXIT_INCOMPLETE, print_json, print_message, show_progress

_MAX_PRINTED_REJECTIONS = 5


@add_index_options
def update_metadata(
    index_options: IndexOptions,
    file: Annotated[Path, Argument(help="CSV, TSV, JSON, JSONL or Parquet file with an ID column.")],
    id_column: Annotated[str | None, Option(help="Column of document IDs.")] = None,
    id_prefix: Annotated[str, Option(help="Prefix for every document ID, as given to ingest.")] = "",
    title_column: Annotated[
        str | None, Option(help="Title column at ingest, so that a column such as name is metadata.")
    ] = None,
    text_column: Annotated[
        list[str] | None, Option(help="Text column at ingest, so that a column such as summary is metadata.")
    ] = None,
    json_key: Annotated[str | None, Option(help="Key of the record array in a JSON file.")] = None,
    rejections: Annotated[Path | None, Option(help="Output file for rejected records.")] = None,
    json: JsonFlag = False,
) -> None:
    """Merge a file's columns into the metadata of existing documents. Nothing is embedded."""
    from plait.formats import Columns
    from plait.formats.output_paths import require_not_input

    if rejections:
        require_not_input("rejections", rejections, [index_options.ca_file])
    columns = Columns(id=id_column, title=title_column, text=text_column, key=json_key)
    index = index_options.open_index()
    with show_progress() as progress:
        report = index.update_metadata(
            file, columns=columns, id_prefix=id_prefix, rejections=rejections, progress=progress
        )
    if json:
        print_json(report.to_json())
    else:
        counts = [f"{getattr(report, name):,} {name}" for name in ("updated", "unchanged", "rejected")]
        print(f"{report.read:,} read: {', '.join(counts)}.")
    for rejection in report.rejections[:_MAX_PRINTED_REJECTIONS]:
        print_message(f"Rejected {rejection.place}: {rejection.reason}")
    if report.rejected:
        print_message(f"All rejected records are listed in {report.rejections_file}.")
        raise Exit(EXIT_INCOMPLETE)
