"""trec_eval's measures, computed from their definitions without Plait or pytrec_eval.

The slow suite checks this module against trec_eval's own output.
"""

import math

import numpy as np

CUTOFFS = (5, 10, 100, 1000)


def rank_documents(scores):
    """Orders document ids as trec_eval does: by float32 score, then by id, both descending."""
    return sorted(scores, key=lambda id: (np.float32(scores[id]), id), reverse=True)


def compute_dcg(grades):
    return sum(max(grade, 0) / math.log2(rank + 1) for rank, grade in enumerate(grades, 1))


def compute_ndcg(grades, ranking, cutoff=None):
    ideal_dcg = compute_dcg(sorted(grades.values(), reverse=True)[:cutoff])
    return divide_or_zero(compute_dcg(grades.get(id, 0) for id in ranking[:cutoff]), ideal_dcg)


def compute_bpref(relevant_ids, nonrelevant_ids, ranking):
    total, nonrelevant_count = 0.0, 0
    limit = min(len(relevant_ids), len(nonrelevant_ids))
    for id in ranking:
        if id in relevant_ids:
            total += 1 - divide_or_zero(min(nonrelevant_count, limit), limit)
        nonrelevant_count += id in nonrelevant_ids
    return divide_or_zero(total, len(relevant_ids))


def divide_or_zero(numerator, denominator):
    return numerator / denominator if denominator else 0.0


def compute_measures(grades, scores, level=1):
    """Returns one query's values under Plait's measure names; `level` is the lowest relevant grade."""
    ranking = rank_documents(scores)
    relevant_ids = {id for id, grade in grades.items() if grade >= level}
    nonrelevant_ids = {id for id, grade in grades.items() if 0 <= grade < level}
    relevant_count = len(relevant_ids)
    rel = f"(rel={level})" if level > 1 else ""
    values = {}
    for cutoff in (None, *CUTOFFS):
        rank_index = f"@{cutoff}" if cutoff else ""
        ranks = [rank for rank, id in enumerate(ranking[:cutoff], 1) if id in relevant_ids]
        precision_sum = sum(count / rank for count, rank in enumerate(ranks, 1))
        values |= {
            f"nDCG{rank_index}": compute_ndcg(grades, ranking, cutoff),
            f"AP{rel}{rank_index}": divide_or_zero(precision_sum, relevant_count),
            f"RR{rel}{rank_index}": 1 / ranks[0] if ranks else 0.0,
            f"P{rel}{rank_index}": divide_or_zero(len(ranks), cutoff or len(ranking)),
            f"R{rel}{rank_index}": divide_or_zero(len(ranks), relevant_count),
        }
    return values | {
        f"Success{rel}@5": float(not relevant_ids.isdisjoint(ranking[:5])),
        f"Rprec{rel}": divide_or_zero(len(relevant_ids & set(ranking[:relevant_count])), relevant_count),
        f"Bpref{rel}": compute_bpref(relevant_ids, nonrelevant_ids, ranking),
    }
