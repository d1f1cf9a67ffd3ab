"""Evaluates one retriever function on a list of test cases."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from plait.errors import InputError
from plait.eval.evaluation import evaluate
from plait.eval.systems import RetrieverFunction

if TYPE_CHECKING:
    from pandas import DataFrame


def evaluate_retrieval(
    eval_set: Iterable[Mapping[str, Any]] | DataFrame, retriever: RetrieverFunction, k: int = 5
) -> dict[str, Any]:
    """Score the first `k` results that `retriever` returns for each case.

    Args:
        eval_set: Cases such as `{"query": "refund policy", "relevant": {"d_refund"}}`, or a DataFrame with
            those columns. `relevant` may also map ids to grades.
        retriever: Called as `retriever(query, k)`. It returns ids, `(id, score)` pairs or hits, best first.
        k: The cutoff of every measure.

    Returns:
        `mean_precision_at_k`, `mean_recall_at_k`, `mrr` and `mean_ndcg_at_k`, rounded to four decimals;
        `per_query`, a DataFrame; and `failures`, the queries with no relevant result in the first `k`.

    Raises:
        InputError: An argument, a case or a return value of `retriever` is invalid.
    """
    import pandas as pd

    if not isinstance(k, int) or isinstance(k, bool) or k < 1:
        raise InputError(f"k must be an integer >= 1, got {k!r}.")
    if not callable(retriever):
        raise InputError(f"retriever must be a callable retriever(query, k), got {type(retriever).__name__}.")
    if isinstance(eval_set, pd.DataFrame):
        eval_set = eval_set.to_dict("records")
    queries, qrels = {}, {}
    for case_number, case in enumerate(eval_set, 1):
        query_id = f"case {case_number}"
        queries[query_id], qrels[query_id] = _parse_case(case_number, case)
    if not queries:
        raise InputError("eval_set is empty; it must contain at least one case.")
    measures = {
        "precision_at_k": f"P@{k}",
        "recall_at_k": f"R@{k}",
        "rr": f"RR@{k}",
        "ndcg_at_k": f"nDCG@{k}",
    }
    report = evaluate(None, queries, qrels, {"the retriever": retriever}, measures=measures.values(), limit=k)
    [system] = report.systems.values()
    retrieved_ids = [[document_id for document_id, _ in system.rankings[query_id]] for query_id in queries]
    per_query = pd.DataFrame(
        {"query": list(queries.values())}
        | {column: report.get_values(system.name, measure) for column, measure in measures.items()}
        | {"retrieved": retrieved_ids}
    )
    means = {
        "mrr" if column == "rr" else f"mean_{column}": round(system.means[measure], 4)
        for column, measure in measures.items()
    }
    return {**means, "per_query": per_query, "failures": per_query["query"][per_query["rr"] == 0].tolist()}


def _parse_case(case_number: int, case: object) -> tuple[str, Mapping[Any, int]]:
    """Return a case's query text and its grades by document id."""
    if not isinstance(case, Mapping) or not {"query", "relevant"} <= case.keys():
        raise InputError(
            f'Case {case_number} of eval_set must be a mapping with the keys "query" and "relevant", '
            f"got {ascii(case)[:80]}."
        )
    relevant = case["relevant"]
    if not isinstance(relevant, Mapping):
        is_single_id = isinstance(relevant, str) or not isinstance(relevant, Iterable)
        relevant = dict.fromkeys([relevant] if is_single_id else relevant, 1)
    # A case with no relevant document counts as 0. Without a placeholder judgment it would be skipped.
    return case["query"], relevant or {"(nothing)": 0}
