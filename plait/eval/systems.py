"""Names and classifies the systems of an evaluation: pipelines, runs and callables."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from plait.errors import InputError
from plait.formats.readers.base import InvalidFieldError
from plait.formats.schema.coercion import coerce_trec_id
from plait.formats.source_types import RunSource
from plait.search.ranking import Ranking, sort_by_score

if TYPE_CHECKING:
    from plait.search.stages.base import Stage

#: `retriever(query, k)`. It returns ids, `(id, score)` pairs or hits in rank order, or scores by id.
type RetrieverFunction = Callable[[str, int], Iterable[Any]]
#: A pipeline expression or stage, a run, or a callable.
type SystemSource = str | Stage | RunSource | RetrieverFunction
#: One pipeline, run file or callable; a list of systems; or systems by name.
type SystemsSource = SystemSource | Iterable[SystemSource] | Mapping[str, SystemSource]

#: A pipeline expression contains a dot or a slash only if it also contains parentheses.
_PATH_PATTERN = re.compile(r"[^()]*[./\\][^()]*")


def name_systems(systems: SystemsSource) -> dict[str, Any]:
    """Return the systems by name. A system in a list is named by its expression, path or function name."""
    if isinstance(systems, Mapping):
        systems_by_name = {str(name): system for name, system in systems.items()}
    else:
        sources = [systems] if isinstance(systems, str | os.PathLike) or callable(systems) else list(systems)
        systems_by_name = dict(zip(deduplicate_names(map(_get_default_name, sources)), sources, strict=True))
    if not systems_by_name:
        raise InputError("systems is empty, so there is nothing to evaluate; pass a run or a pipeline.")
    return systems_by_name


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Return `names` with a number appended to each duplicate, as in `run (2)`."""
    unique_names: list[str] = []
    for name in names:
        candidates = [name, *(f"{name} ({number})" for number in range(2, len(unique_names) + 2))]
        unique_names.append(next(candidate for candidate in candidates if candidate not in unique_names))
    return unique_names


def is_pipeline(system: object) -> bool:
    """Return whether `system` is a stage, or a string that is an expression rather than a path."""
    if isinstance(system, str):
        return system.isidentifier() or not (_PATH_PATTERN.fullmatch(system) or os.path.isfile(system))
    # Importing `Stage` for `isinstance` would slow down the scoring of runs.
    return hasattr(type(system), "expression")


def convert_to_ranking(hits: object, query_text: str) -> Ranking:
    """Convert a retriever's return value, keeping its order. A duplicate id counts at its first rank only."""
    try:
        if isinstance(hits, str | bytes | set | frozenset) or not isinstance(hits, Iterable):
            raise InvalidFieldError(f"got {ascii(hits)[:40]}")
        if isinstance(hits, Mapping):
            hits = sort_by_score(
                (coerce_trec_id(document_id, "document"), float(score)) for document_id, score in hits.items()
            )
        document_ids = dict.fromkeys(coerce_trec_id(_get_hit_id(hit), "document") for hit in hits)
    except InvalidFieldError as error:
        raise InputError(
            f"retriever must return a ranked list of ids; for the query {query_text!r}, {error}."
        ) from None
    return [(document_id, 1 / rank) for rank, document_id in enumerate(document_ids, 1)]


def _get_hit_id(hit: object) -> object:
    if isinstance(hit, Mapping):
        return hit.get("id")
    if hasattr(hit, "id"):
        return hit.id
    return hit[0] if isinstance(hit, Sequence) and not isinstance(hit, str | bytes) and hit else hit


def _get_default_name(system: object) -> str:
    if isinstance(system, os.PathLike | str) or is_pipeline(system):
        return str(system)
    return getattr(system, "__name__", type(system).__name__) if callable(system) else "run"
