"""The engine versions that the tests run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Engine:
    product: str
    version: str
    has_x_pack: bool = False  # Elasticsearch's licensing and security


ENGINES = {
    "elasticsearch8": Engine("elasticsearch", "8.19.21", has_x_pack=True),
    "elasticsearch9": Engine("elasticsearch", "9.5.3"),
    "opensearch2": Engine("opensearch", "2.19.1"),
    "opensearch3": Engine("opensearch", "3.5.0"),
}
