from itertools import product

import pytest

from plait.experiments.assignment import VARIANT_A, VARIANT_B
from plait.experiments.interleaving import interleave_team_draft


def test_team_draft_one_ranking_exhausted_gives_remaining_hits_no_team():
    hits = interleave_team_draft("abcde", "bfa", iter([VARIANT_A, VARIANT_B] * 3))
    assert [hit.id for hit in hits] == list("abfcde")
    assert [hit.team for hit in hits] == [VARIANT_A, VARIANT_B, VARIANT_B, VARIANT_A, None, None]


@pytest.mark.parametrize(
    ("ranking_a", "ranking_b"), [("abcd", "bdca"), ("abcdef", "ca"), ("abc", "abc"), ("ab", "")]
)
def test_team_draft_over_all_coin_flips_gives_each_rank_to_both_teams_equally(ranking_a, ranking_b):
    rankings = [
        interleave_team_draft(ranking_a, ranking_b, iter(coin_flips))
        for coin_flips in product((VARIANT_A, VARIANT_B), repeat=7)
    ]
    for hits_at_rank in zip(*rankings, strict=True):
        teams = [hit.team for hit in hits_at_rank]
        assert teams.count(VARIANT_A) == teams.count(VARIANT_B)
