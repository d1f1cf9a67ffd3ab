"""Queries, each with a passage that answers it, on which models are calibrated and validated."""

from functools import lru_cache
from statistics import median

import numpy as np

from plait.models.protocols import PairScorer

CALIBRATION_PAIRS = [
    (
        "why does bread dough rise",
        "Yeast feeds on the sugars in flour and gives off carbon dioxide. The gas is trapped by gluten, "
        "so the dough swells until the heat of the oven kills the yeast.",
    ),
    (
        "how long does a passport last",
        "An adult passport is valid for ten years from the day of issue; a child's lasts five.",
    ),
    (
        "Statins lower the risk of a second stroke.",
        "In a randomised trial of 4,120 patients with recent ischaemic stroke, daily statin therapy reduced "
        "recurrence by 16% over five years (hazard ratio 0.84; 95% CI 0.71-0.99). Haemorrhagic events were "
        "slightly more frequent in the treated group, and overall mortality did not differ.",
    ),
    (
        "python remove duplicates from list keep order",
        "To drop duplicates from a Python list and keep its order, call list(dict.fromkeys(items)). "
        "A set() also removes them, but forgets the order.",
    ),
    (
        "what is a bond's yield",
        "The yield of a bond is the yearly return that an investor earns on it, as a percentage of its "
        "price. When prices fall, yields rise.",
    ),
    (
        "Who built Machu Picchu?",
        "Machu Picchu was built by the Inca in the 15th century, probably as an estate for the emperor "
        "Pachacuti. It stands 2,430 metres up in the Andes of Perú and was abandoned a century later.",
    ),
    ("boiling point of water", "Water boils at 100 °C (212 °F) at sea level."),
    (
        "can I return an opened item",
        "RETURNS & REFUNDS. Opened items may be returned within 14 days if all parts are included. We refund "
        "the price to your original payment method, less a 10% restocking fee.",
    ),
    (
        "how do bees tell each other where flowers are",
        "A forager honey bee reports a patch of flowers with the waggle dance. The angle of her run across "
        "the comb gives the direction relative to the sun, and its length gives the distance.",
    ),
    (
        "offside rule",
        "A football player is offside when nearer to the goal line than both the ball and the second-last "
        "opponent at the moment that a team-mate passes. Nobody can be offside in their own half.",
    ),
]
QUERIES = [query for query, _ in CALIBRATION_PAIRS]
ANSWERS = [answer for _, answer in CALIBRATION_PAIRS]
#: The answers and one long text, which exercises the later positions.
PASSAGES = [*ANSWERS, " ".join(ANSWERS)]


@lru_cache(maxsize=16)
def compute_reference_score(reranker: PairScorer) -> float:
    """Return the median score of `reranker` on the calibration pairs: a typical score for an answer."""
    scores = (np.asarray(reranker.score(query, [answer])) for query, answer in CALIBRATION_PAIRS)
    return median(float(score[0]) for score in scores)
