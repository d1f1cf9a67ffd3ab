"""Real Elasticsearch and OpenSearch nodes for tests, without Docker.

    with Node("opensearch3") as node:
        print(node.url)

`python -m tools.nodes start ENGINE` leaves one running. Engines are installed on first use, with
`micromamba` and `mvn`, into the directory that `PLAIT_TEST_NODES` names or else a default cache.
"""

from .cluster import Cluster
from .engines import ENGINES
from .errors import MissingToolError, NodeError
from .node import Node

__all__ = ["ENGINES", "Cluster", "MissingToolError", "Node", "NodeError"]
