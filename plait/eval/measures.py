"""Parses measure names, and computes the measures with trec_eval's code."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import pytrec_eval

from plait.errors import InputError
from plait.types import Qrels

DEFAULT_MEASURES = ("nDCG@10", "RR@10", "AP", "P@10", "R@100")


class _TrecNames(NamedTuple):
    """trec_eval's names for a measure. None marks an invalid form, and "" one that trec_eval lacks."""

    without_cutoff: str | None
    with_cutoff: str | None


_TREC_NAMES = {
    "nDCG": _TrecNames("ndcg", "ndcg_cut_{}"),
    # trec_eval has no cutoff for RR, so it receives a truncated ranking, as with its option -M.
    "RR": _TrecNames("recip_rank", "recip_rank"),
    "AP": _TrecNames("map", "map_cut_{}"),
    "P": _TrecNames("set_P", "P_{}"),
    "R": _TrecNames("set_recall", "recall_{}"),
    "Success": _TrecNames(None, "success_{}"),
    "Rprec": _TrecNames("Rprec", None),
    "Bpref": _TrecNames("bpref", None),
    "Judged": _TrecNames(None, ""),
}
_KINDS_BY_ALIAS = {"mrr": "RR", "map": "AP", "precision": "P", "recall": "R"} | {
    kind.lower(): kind for kind in _TREC_NAMES
}
_POSITIVE_INTEGER = r"[1-9]\d{0,6}"
# ir_measures 0.4.3 has a parser for this syntax, but it uses `ast.Num`, which Python 3.14 removed.
_NAME_PATTERN = re.compile(
    rf"(?P<alias>[a-z]+)(?:\(rel=(?P<rel>{_POSITIVE_INTEGER})\))?(?:@(?P<cutoff>{_POSITIVE_INTEGER}))?"
)
#: trec_eval allocates a counter for every grade up to the highest.
_MAX_GRADE = 100_000


@dataclass(frozen=True)
class Measure:
    """A measure and its parameters. `str(measure)` is its canonical name, such as `P(rel=2)@10`."""

    kind: str
    cutoff: int | None = None
    #: The lowest grade that counts as relevant.
    relevance_threshold: int = 1

    @classmethod
    def parse(cls, name: str | Measure) -> Self:
        """Parse a name such as `nDCG@10`, ignoring letter case and whitespace.

        Raises:
            InputError: `name` is not a supported measure, or its parameters are invalid for the measure.
        """
        match = _NAME_PATTERN.fullmatch("".join(str(name).lower().split()))
        if not match:
            raise InputError(
                f"measure must have the form NAME, NAME@CUTOFF or NAME(rel=GRADE)@CUTOFF, with integers "
                f"from 1 to 9999999, such as nDCG@10 or P(rel=2)@10, got {name!r}."
            )
        if match["alias"] not in _KINDS_BY_ALIAS:
            raise InputError(f"measure must be one of {', '.join(_TREC_NAMES)}, got {name!r}.")
        kind = _KINDS_BY_ALIAS[match["alias"]]
        measure = cls(kind, int(match["cutoff"]) if match["cutoff"] else None, int(match["rel"] or 1))
        if measure.cutoff and _TREC_NAMES[kind].with_cutoff is None:
            raise InputError(f"The measure {kind} takes no cutoff, got {name!r}.")
        if not measure.cutoff and _TREC_NAMES[kind].without_cutoff is None:
            raise InputError(f"The measure {kind} requires a cutoff, as in {measure}@10, got {name!r}.")
        if measure.relevance_threshold > 1 and kind in ("nDCG", "Judged"):
            raise InputError(f"The measure {kind} uses every grade and takes no rel=, got {name!r}.")
        return measure

    def __str__(self) -> str:
        threshold = f"(rel={self.relevance_threshold})" if self.relevance_threshold > 1 else ""
        cutoff = f"@{self.cutoff}" if self.cutoff else ""
        return f"{self.kind}{threshold}{cutoff}"

    @property
    def trec_name(self) -> str:
        """trec_eval's name for this measure, or "" if trec_eval lacks it."""
        names = _TREC_NAMES[self.kind]
        return str(names.with_cutoff if self.cutoff else names.without_cutoff).format(self.cutoff)


def parse_measures(names: str | Iterable[str | Measure] | None) -> list[Measure]:
    """Return the distinct measures in `names`, or `DEFAULT_MEASURES` if there are none."""
    requested_names = [names] if isinstance(names, str) else list(names or DEFAULT_MEASURES)
    return list(dict.fromkeys(map(Measure.parse, requested_names)))


class Scorer:
    """Computes one measure against one set of judgments. The ideal ranking uses all of the judgments.

    Raises:
        InputError: A grade in `qrels` is too large for trec_eval.
    """

    def __init__(self, measure: Measure, qrels: Qrels) -> None:
        self.measure = measure
        # trec_eval treats a negative grade as unjudged, and crashes on a query that has only those.
        self._qrels = {
            query_id: {document_id: grade for document_id, grade in grades.items() if grade >= 0}
            for query_id, grades in qrels.items()
        }
        for query_id, grades in self._qrels.items():
            if (max_grade := max(grades.values(), default=0)) > _MAX_GRADE:
                raise InputError(
                    f"Grades in qrels must be <= {_MAX_GRADE}, got {max_grade} for query {query_id!r}."
                )
        self._trec_name = measure.trec_name
        if self._trec_name:
            self._evaluator = pytrec_eval.RelevanceEvaluator(
                self._qrels, [self._trec_name], measure.relevance_threshold
            )

    def __call__(self, query_id: str, document_ids: Sequence[str]) -> float:
        """Return the measure's value for a judged query. `document_ids` are distinct and in rank order."""
        top_ids, grades = document_ids[: self.measure.cutoff], self._qrels[query_id]
        if not top_ids or not grades:
            return 0.0
        if self.measure.kind == "Judged":
            return sum(document_id in grades for document_id in top_ids) / len(top_ids)
        # Distinct scores make trec_eval keep the given order.
        run = {query_id: dict(zip(top_ids, range(len(top_ids), 0, -1), strict=True))}
        return self._evaluator.evaluate(run)[query_id][self._trec_name]
