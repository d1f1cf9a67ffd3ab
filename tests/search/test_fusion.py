from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait.search.pipelines import bm25, dense, interpolate, ql, rrf
from plait.search.ranking import append_unscored, sort_by_score

scores = st.floats(-1e6, 1e6, width=32) | st.sampled_from([0.0, 1.0])
rankings = st.dictionaries(st.sampled_from("abcdefghij"), scores).map(
    lambda hits: sort_by_score(hits.items())
)


def fuse_rankings(stage, *inputs):
    return stage.compute_ranking(None, inputs, 100).ranking


def is_in_trec_order(ranking):
    keys = [(np.float32(score), id) for id, score in ranking]
    return all(a > b for a, b in pairwise(keys))


def test_sort_by_score_float32_tie_orders_by_id_descending():
    assert [id for id, _ in sort_by_score([("10", 1.0 + 1e-9), ("9", 1.0), ("a", 0.5)])] == ["9", "10", "a"]


@given(rankings, rankings, st.integers(0, 100), st.floats(0.1, 5), st.floats(0.1, 5))
def test_rrf_any_rankings_matches_formula(first, second, k, first_weight, second_weight):
    def get_reciprocal_rank(ranking, id):
        ids = [ranked_id for ranked_id, _ in ranking]
        return 1 / (k + ids.index(id) + 1) if id in ids else 0

    fused = fuse_rankings(rrf(bm25, dense, k=k, weights=[first_weight, second_weight]), first, second)
    expected = {
        id: first_weight * get_reciprocal_rank(first, id) + second_weight * get_reciprocal_rank(second, id)
        for id, _ in first + second
    }
    assert dict(fused) == pytest.approx(expected)
    assert is_in_trec_order(fused)


@given(st.lists(rankings, min_size=3, max_size=3))
def test_rrf_reversed_inputs_returns_same_ranking(inputs):
    assert fuse_rankings(rrf(bm25, dense, ql), *inputs) == fuse_rankings(
        rrf(bm25, dense, ql), *reversed(inputs)
    )


@given(rankings, rankings)
def test_rrf_zero_weight_or_empty_input_keeps_other_order(first, second):
    ids = [id for id, _ in first]
    assert [id for id, _ in fuse_rankings(rrf(bm25, dense, weights=[1, 0]), first, second)] == ids
    assert [id for id, _ in fuse_rankings(rrf(bm25, dense), [], first)] == ids


@given(rankings, rankings, st.floats(0.01, 0.99))
def test_interpolate_any_rankings_scores_every_document_in_unit_range(first, second, alpha):
    fused = fuse_rankings(interpolate(bm25, dense, alpha=alpha), first, second)
    assert dict(fused).keys() == dict(first + second).keys()
    assert all(0 <= score <= 1 for _, score in fused)
    assert is_in_trec_order(fused)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([("a", 9), ("b", 5), ("c", 1)], [("c", 0.8), ("b", 0.4)], {"a": 0.25, "b": 0.125, "c": 0.75}),
        ([], [("a", 0.8), ("b", 0.4)], {"a": 0.75, "b": 0}),
        ([("a", 3)], [("b", -0.1), ("a", -0.2)], {"a": 0.25, "b": 0.75}),
        ([("b", 2), ("a", 2)], [], {"a": 0.25, "b": 0.25}),
        ([], [], {}),
    ],
)
def test_interpolate_empty_single_or_tied_input_matches_formula(first, second, expected):
    assert dict(fuse_rankings(interpolate(bm25, dense, alpha=0.25), first, second)) == pytest.approx(expected)


@given(rankings, st.permutations("klmnop"))
def test_append_unscored_any_ranking_keeps_given_order(head, tail):
    ranking = append_unscored(head, tail)
    assert [id for id, _ in ranking] == [id for id, _ in head] + tail
    assert is_in_trec_order(ranking)
