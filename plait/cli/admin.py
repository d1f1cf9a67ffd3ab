"""The `plait status` and `plait delete` commands."""

from contextlib import suppress
from typing import Annotated

from typer import Argument, Exit, Option

from plait.cli.options import IndexOptions, JsonFlag, add_index_options
from plait.cli.output import EXIT_INCOMPLETE, print_json, print_message, replace_control_characters
from plait.errors import InputError

_UPGRADE_MESSAGE = "An upgrade is available: plait ingest --rebuild changes the format and embeds nothing."
_RESUME_MESSAGE = (
    "An upgrade is available. Repeat the unfinished rebuild's command first, because plait ingest --rebuild "
    "with other sources or settings discards its work."
)


@add_index_options
def show_status(index_options: IndexOptions, json: JsonFlag = False) -> None:
    """Show the document count and settings of the index."""
    from plait.backends.settings import Settings

    status = index_options.open_index().status()
    is_upgradable = Settings.from_json(status["settings"]).is_upgradable
    if json:
        print_json(status | {"upgrade_available": is_upgradable})
        return
    settings = status.pop("settings")
    for name, value in {**status, **(settings.pop("embedding") or {"model": "none"}), **settings}.items():
        if value not in (None, ""):
            print(replace_control_characters(f"{name.replace('_', ' '):<20} {value}"))
    if is_upgradable:
        print(f"\n{_RESUME_MESSAGE if status['unfinished_rebuilds'] else _UPGRADE_MESSAGE}")


@add_index_options
def delete_documents(
    index_options: IndexOptions,
    ids: Annotated[list[str] | None, Argument(help="IDs of the documents to delete.")] = None,
    whole_index: Annotated[bool, Option("--whole-index", help="Delete the entire index.")] = False,
    json: JsonFlag = False,
) -> None:
    """Delete documents by ID, or delete the entire index."""
    if bool(ids) == whole_index:
        raise InputError("Pass either document IDs or --whole-index, but not both.")
    deleted_count = index_options.open_index().delete(ids) if ids else _drop_index(index_options)
    missing_count = len(set(ids)) - deleted_count if ids else 0
    if json:
        print_json({"deleted": deleted_count, "missing": missing_count})
    else:
        print(f"{deleted_count:,} deleted.")
    if missing_count:
        print_message(f"{missing_count:,} of the IDs were not in the index.")
        raise Exit(EXIT_INCOMPLETE)


def _drop_index(index_options: IndexOptions) -> int:
    """Return the number of documents deleted; 0 for a damaged index, which cannot be counted."""
    from plait.backends.embedded.files import DamagedIndexError

    document_count = 0
    with suppress(DamagedIndexError):
        document_count = index_options.open_index().count()
    index_options.create_index().drop()
    return document_count
