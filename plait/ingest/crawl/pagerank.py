"""PageRank of a link graph."""

from collections.abc import Sequence

import numpy as np

from plait.utils.fork_barrier import delay_fork

DAMPING_FACTOR = 0.85
#: With more digits, one new link would change the stored value of most pages.
SIGNIFICANT_DIGITS = 2


def compute_pageranks(links: Sequence[Sequence[int]]) -> list[float]:
    """Return each node's PageRank, scaled to a mean of 1 and rounded.

    Args:
        links: The distinct targets of each node, as indexes into `links`.
    """
    with delay_fork(may_block=True):
        from scipy import sparse
        from scipy.sparse.linalg import gmres

    if not (node_count := len(links)):
        return []
    out_degrees = np.array([len(targets) for targets in links])
    transitions = sparse.csc_array(
        (
            np.repeat(1 / np.maximum(out_degrees, 1), out_degrees),
            np.concatenate([np.asarray(targets, np.int32) for targets in links]),
            np.concatenate([[0], np.cumsum(out_degrees)]),
        ),
        shape=(node_count, node_count),
    )
    # Normalizing the solution is equivalent to linking each dangling node to all nodes.
    system = sparse.eye_array(node_count) - DAMPING_FACTOR * transitions
    scores, _ = gmres(system, np.ones(node_count), rtol=1e-10)
    return [float(f"{score:.{SIGNIFICANT_DIGITS}g}") for score in scores / scores.mean()]
