"""Deletes documents: by id, or because they have left their source."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from plait.backends.base import IndexGeneration, IndexWriter
from plait.backends.documents import DocumentVersion
from plait.errors import format_option
from plait.formats import Corpus
from plait.ingest.id_tracker import DocumentIdTracker

#: Returns the ids to delete among one batch of a generation's documents.
type IdSelector = Callable[[Sequence[DocumentVersion]], set[str]]


def delete_documents(writer: IndexWriter, active: IndexGeneration, ids: Iterable[str]) -> int:
    """Delete `ids` from every generation. Returns how many of them the active one held."""
    distinct_ids = list(dict.fromkeys(ids))
    deleted_count = _delete_existing(active, distinct_ids)
    # Otherwise an unfinished rebuild would restore the documents.
    for pending in writer.list_pending_generations():
        _delete_existing(pending, distinct_ids)
    return deleted_count


def prune_generation(generation: IndexGeneration, select_ids: IdSelector) -> int:
    """Delete the documents that `select_ids` selects, and return their number."""
    deleted_count = 0
    generation.commit()
    for versions in generation.scan_versions():
        if ids := sorted(select_ids(versions)):
            generation.delete_documents(ids)
            deleted_count += len(ids)
    generation.commit()
    return deleted_count


def explain_unsafe_prune(
    corpora: Sequence[Corpus], empty_corpora: Sequence[Corpus], tracker: DocumentIdTracker
) -> str | None:
    """Return why a document that was not read may still be in its source, or None if a prune is safe."""
    if tracker.has_unknown_ids:
        return "Nothing was pruned, because a rejected record's id could not be read."
    for corpus in corpora:
        if corpus.partial_reason:
            return f"Nothing was pruned, because {corpus.partial_reason}."
        if corpus.ambiguous_location:
            return f"Nothing was pruned, because the record at {corpus.ambiguous_location} may hide ids."
    if empty_corpora:
        return f"Nothing was pruned, because {empty_corpora[0].path or empty_corpora[0].name} is empty."
    return None


def explain_enclosed_row(
    active: IndexGeneration, find_stale_ids: IdSelector, tracker: DocumentIdTracker
) -> str | None:
    """Describe a document that a prune would delete although its row is inside a quoted cell, if any.

    Two stray quotes are valid CSV, so only the index can show that the lines between them were rows.
    """
    for locations in tracker.scan_enclosed_ids():
        if ids := find_stale_ids(list(active.get_versions(list(locations)).values())):
            id = min(ids)
            return (
                f"Nothing was pruned, because quotes at {locations[id]} appear to enclose the row of {id!r}."
            )
    return None


def explain_moved_sources(
    active: IndexGeneration, moved_sources: Collection[str], tracker: DocumentIdTracker
) -> str | None:
    """Describe the documents that remain under a missing source's name, or return None if there are none.

    A renamed source cannot be told from an unrelated one that was deleted, so it is never pruned implicitly.
    """
    counts: Counter[str] = Counter()
    for versions in active.scan_versions() if moved_sources else ():
        owners = {version.id: version.source for version in versions if version.source in moved_sources}
        counts.update(owners[id] for id in tracker.find_unread_ids(owners))
    if not counts:
        return None
    [(owner, document_count)] = counts.most_common(1)
    option = format_option(f"source_name={owner!r}", f"--source-name {owner!r}")
    return (
        f"{document_count:,} documents of {owner}, which no longer exists, were not pruned. If it was "
        f"renamed to this source, prune once more with {option}."
    )


def _delete_existing(generation: IndexGeneration, ids: Sequence[str]) -> int:
    existing_ids = list(generation.get_versions(ids))
    generation.delete_documents(existing_ids)
    generation.commit()
    return len(existing_ids)
