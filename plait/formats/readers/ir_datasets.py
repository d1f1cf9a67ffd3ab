"""Reads one entity type of an `ir_datasets` dataset."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from plait.errors import InputError
from plait.formats.readers.base import Row, RowSource, SourceReadError, format_exception_line

DATASET_PREFIX = "ir_datasets:"


def get_dataset_name(dataset_id: str) -> str:
    """Return `dataset_id` with exactly one `DATASET_PREFIX`."""
    return DATASET_PREFIX + dataset_id.removeprefix(DATASET_PREFIX)


def open_dataset(
    dataset_id: str, entity_type: str, extract_fields: Callable[[Any], dict[str, Any]]
) -> RowSource:
    """Open the items of a dataset, without starting a download.

    Args:
        dataset_id: The id, with or without `DATASET_PREFIX`.
        entity_type: The library's name for the items, such as `docs`.
        extract_fields: Converts an item to the fields of a row.

    Raises:
        InputError: The id is unknown, or the dataset has no `entity_type`.
    """
    import ir_datasets

    name = get_dataset_name(dataset_id)
    try:
        dataset = ir_datasets.load(name.removeprefix(DATASET_PREFIX))
    except KeyError:
        raise InputError(
            f"{dataset_id}: no such file, directory or ir_datasets id; check the spelling"
        ) from None
    if not dataset.has(entity_type):
        raise InputError(
            f"{name} has no {entity_type}; name one of its subsets, as in msmarco-passage/dev/small"
        )

    def read_rows() -> Iterator[Row]:
        item_number = 1
        try:
            for item in getattr(dataset, f"{entity_type}_iter")():
                yield Row(f"{name}:{item_number}", extract_fields(item))
                item_number += 1
        except Exception as error:  # Each dataset has its own downloader and parser.
            raise SourceReadError(
                f"{name}:{item_number}", f"ir_datasets failed to read: {format_exception_line(error)}"
            ) from error

    row_count = None
    with suppress(KeyError, AttributeError):
        # Unlike `docs_count`, the published count never starts a download.
        row_count = dataset.metadata()[entity_type]["count"]
    return RowSource(read_rows, row_count)
