"""Several nodes that form one cluster."""

from typing import Self

from .node import Node
from .service import Service
from .system import LOOPBACK


class Cluster(Service):
    """Every node holds data and may be elected, so three of them survive the loss of any one."""

    def __init__(self, engine: str, size: int = 3, *, heap: str = "512m") -> None:
        self.nodes = [Node(engine, heap=heap) for _ in range(size)]
        self.urls = [node.url for node in self.nodes]
        names = [f"node-{number}" for number in range(size)]
        for name, node in zip(names, self.nodes, strict=True):
            leader = "master" if node.engine.product == "elasticsearch" else "cluster_manager"
            node.settings = {
                "node.name": name,
                "discovery.type": None,
                "discovery.seed_hosts": [f"{LOOPBACK}:{peer.transport_port}" for peer in self.nodes],
                f"cluster.initial_{leader}_nodes": names,
            }

    def start(self) -> Self:
        # No node is healthy until a majority is up.
        for node in self.nodes:
            node.launch()
        for node in self.nodes:
            node.wait_until_healthy(nodes=len(self.nodes))
        return self

    def close(self) -> None:
        for node in self.nodes:
            node.close()
