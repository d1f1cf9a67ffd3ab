"""Runs a search that is part of an experiment."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from plait.errors import BackendError, InputError
from plait.experiments import ExperimentLog
from plait.search.results import Hits
from plait.serve.schemas import SearchRequest


def joins_experiment(request: SearchRequest) -> bool:
    """Return whether `request` is part of a running experiment. One that no pipeline orders is not.

    Raises:
        InputError: It would be, but has an option whose result depends on the variant.
    """
    if not request.user or request.pipeline is not None or request.query is None or request.sort is not None:
        return False
    # An impression lists distinct documents, and passages may share one.
    if request.passages:
        return False
    # The variants' match sets and score scales differ, and interleaving would repeat a collapsed group.
    options = {"facets": request.facets or None, "collapse": request.collapse, "min_score": request.min_score}
    for name, value in options.items():
        if value is not None:
            raise InputError(
                f"{name} cannot be used in the running experiment; "
                "omit user or give pipeline to search outside it."
            )
    return True


def run_experiment_search(
    log: ExperimentLog,
    pipelines: tuple[str, str],
    request: SearchRequest,
    search_top_hits: Callable[[str, int], Hits],
) -> dict[str, Any]:
    """Search with the user's variant, or interleave both variants, and log the impression.

    Args:
        log: The running experiment's log.
        pipelines: The resolved expressions of variants A and B.
        request: A request for which `joins_experiment` is true.
        search_top_hits: Takes a pipeline expression and a limit, and returns that many top hits.

    Returns:
        The page as JSON data, with `impression` unless the log could not be written.
    """
    assert request.user is not None
    assert request.query is not None
    end = request.offset + request.limit
    variant_hits: list[Hits] = []

    def get_ranking(variant: int) -> list[str]:
        variant_hits.append(hits := search_top_hits(pipelines[variant], end))
        return [hit.id for hit in hits]

    shown_hits = log.experiment.build_ranking(request.user, request.query, get_ranking)[request.offset : end]
    page = _build_page(variant_hits, [hit.id for hit in shown_hits], request).to_json()
    try:
        page["impression"] = log.add_impression(request.user, request.query, shown_hits, request.offset)
    except BackendError as error:
        # A failed write, such as on a full disk, loses the impression but must not fail the search.
        logging.getLogger("plait").warning("%s", error)
    return page


def _build_page(variant_hits: list[Hits], document_ids: list[str], request: SearchRequest) -> Hits:
    page = []
    for rank, document_id in enumerate(document_ids, request.offset + 1):
        matches = [hit for hits in variant_hits for hit in hits if hit.id == document_id]
        stages = {name: stage_rank for hit in matches for name, stage_rank in hit.stages.items()}
        # The scores of two pipelines are not comparable, and scores must not increase with rank.
        score = matches[0].score if len(variant_hits) == 1 else 1 / rank
        page.append(replace(matches[0], stages=stages, score=score))
    timings: Counter[str] = Counter()
    for hits in variant_hits:
        timings.update(hits.seconds)
    pipeline = " | ".join(hits.pipeline for hits in variant_hits)
    notes = dict.fromkeys(note for hits in variant_hits for note in hits.notes)
    return Hits(
        page,
        pipeline,
        seconds=dict(timings),
        ended=len(page) < request.limit,
        offset=request.offset,
        notes=notes,
    )
