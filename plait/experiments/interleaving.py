"""Team-draft interleaving (Radlinski, Kurup and Joachims 2008)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple


class InterleavedHit(NamedTuple):
    id: str
    #: The variant that is credited with a click on this hit: 0 for A, 1 for B, None for neither.
    team: int | None


def interleave_team_draft(
    ranking_a: Sequence[str], ranking_b: Sequence[str], coin_flips: Iterator[int]
) -> list[InterleavedHit]:
    """Merge two rankings in rounds, in which each variant adds its best document that is not yet listed.

    After one ranking is exhausted, the other's documents get no team. Otherwise random clicks would favor
    the longer ranking.

    Args:
        ranking_a: Document IDs of variant A, best first.
        ranking_b: Document IDs of variant B, best first.
        coin_flips: For each round, the variant that picks first: 0 for A, 1 for B.

    Returns:
        The merged ranking, without duplicates.
    """
    teams: dict[str, int | None] = {}
    remaining_ids = [(id for id in ranking if id not in teams) for ranking in (ranking_a, ranking_b)]
    for first_variant in coin_flips:
        variants = [first_variant, 1 - first_variant]
        selected_ids = []
        for variant in variants:
            if (id := next(remaining_ids[variant], None)) is not None:
                teams[id] = None
                selected_ids.append(id)
        if not selected_ids:
            break
        if len(selected_ids) == len(variants):
            teams.update(zip(selected_ids, variants, strict=True))
    return [InterleavedHit(id, team) for id, team in teams.items()]
