"""A collection small enough that every expected value can be computed by hand."""

import plait

DOCUMENTS = [
    {"id": "apple", "title": "Apple", "text": "red apple"},
    {"id": "cherry", "title": "Cherry", "text": "red cherry stone"},
    {"id": "lime", "title": "Lime", "text": "green lime"},
]
QUERIES = {"q1": "apple", "q2": "green"}
QRELS = {"q1": {"apple": 2, "cherry": 1}, "q2": {"lime": 1, "pear": 1}}
#: Its RR values are 1/2 and 0. Those of bm25 are 1 and 1.
RUN = {"q1": {"lime": 2.0, "apple": 1.0}, "q2": {"cherry": 1.0}}


def evaluate_systems(index, systems=None):
    systems = systems or {"bm25": "bm25", "saved": RUN}
    return plait.evaluate(index, QUERIES, QRELS, systems, measures=["RR@10", "R@10"])
