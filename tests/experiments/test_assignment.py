import pytest

from plait.experiments import Experiment

PIPELINES = ("bm25", "ql")


def test_assign_variant_different_salts_gives_even_independent_splits():
    first, second = (Experiment("ab", PIPELINES, salt) for salt in "12")
    users = list(map(str, range(4000)))
    agreement_count = sum(first.assign_variant(user) == second.assign_variant(user) for user in users)
    assert sum(map(first.assign_variant, users)) == pytest.approx(2000, abs=100)
    assert agreement_count == pytest.approx(2000, abs=100)


def test_experiment_same_salt_matches_hashes_of_release_0_1_0():
    ab_test, interleaving = (Experiment(design, PIPELINES, "salt") for design in ("ab", "interleave"))
    variants = "".join(str(ab_test.assign_variant(str(user))) for user in range(32))
    hits = interleaving.build_ranking("zoë", "rain", ["abcdefgh", "ABCDEFGH"].__getitem__)
    assert ab_test.pseudonymize_user("zoë") == "c4f477d458c0fe1ba9603d7dd2fab85f"
    assert variants == "10001111011011101000110101000010"
    assert "".join(hit.id for hit in hits) == "aAbBcCdDeEFfGghH"
