"""The differences between Elasticsearch and OpenSearch: how vectors are mapped, encoded and searched."""

import base64
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from plait.backends.requests import KnnRequest
from plait.errors import BackendError

Json = dict[str, Any]
VECTOR_FIELD = "passages.vector"
#: A term in every document's `filters`. It cannot equal a metadata term, which contains "=".
DOCUMENT_TERM = "document"
_HNSW_PARAMETERS = {"m": 16, "ef_construction": 100}


@dataclass(frozen=True)
class Dialect(ABC):
    """The request dialect of one product and version."""

    version: tuple[int, ...]
    serverless: bool = False
    #: False on Amazon OpenSearch Serverless, where writes become searchable on the service's schedule.
    supports_refresh: bool = True
    #: False where the server hides its version, and `version` is a lower bound.
    is_version_exact: bool = True

    name: ClassVar[str]
    min_version: ClassVar[tuple[int, int]]
    quantizations: ClassVar[tuple[str, ...]]
    #: The mapping of `metadata` in format 1, which has no field for each key.
    metadata_mapping: ClassVar[Json]

    def __str__(self) -> str:
        return f"{self.name} {'.'.join(map(str, self.version))}{'' if self.is_version_exact else ' or later'}"

    @abstractmethod
    def build_vector_mapping(self, dimension: int, quantization: str) -> Json:
        """Return the vector field's mapping, with explicit type and similarity: defaults vary by version."""

    @abstractmethod
    def build_knn_search(self, request: KnnRequest, filter: Json | None) -> Json:
        """Return the part of a search body that finds the nearest documents among those matching `filter`."""

    def build_vector_settings(self) -> Json:
        """Return the index settings that a vector field requires."""
        return {}

    def encode_vector(self, vector: np.ndarray) -> np.ndarray | str:
        """Return `vector` in the most compact form that the engine accepts in a document."""
        return vector


class ElasticsearchDialect(Dialect):
    name = "Elasticsearch"
    min_version = (8, 12)
    quantizations = ("none", "int8", "int4", "bbq")
    metadata_mapping: ClassVar[Json] = {"type": "flattened", "ignore_above": 256, "depth_limit": 100}

    def build_vector_mapping(self, dimension: int, quantization: str) -> Json:
        index_type = "hnsw" if quantization == "none" else f"{quantization}_hnsw"
        return {
            "type": "dense_vector",
            "dims": dimension,
            "index": True,
            "similarity": "max_inner_product",
            "index_options": {"type": index_type, **_HNSW_PARAMETERS},
        }

    def build_knn_search(self, request: KnnRequest, filter: Json | None) -> Json:
        knn = {
            "field": VECTOR_FIELD,
            "query_vector": request.vector,
            "num_candidates": request.num_candidates,
        }
        # k keeps all candidates, so that ties at the cutoff are broken by ID and not by graph order.
        return {"knn": {**knn, "k": request.num_candidates, **({"filter": filter} if filter else {})}}

    def encode_vector(self, vector: np.ndarray) -> np.ndarray | str:
        return base64.b64encode(vector.astype(">f4").tobytes()).decode() if self.version >= (9, 3) else vector


class OpenSearchDialect(Dialect):
    name = "OpenSearch"
    min_version = (2, 19)
    quantizations = ("none", "int8")
    metadata_mapping: ClassVar[Json] = {"type": "object", "enabled": False}

    def build_vector_mapping(self, dimension: int, quantization: str) -> Json:
        # 7 bits is the default before 3.6, which requires the parameter.
        encoder = {"name": "sq", "parameters": {"bits": 7}}
        parameters = {**_HNSW_PARAMETERS, **({"encoder": encoder} if quantization == "int8" else {})}
        method = {"name": "hnsw", "engine": "lucene", "space_type": "innerproduct", "parameters": parameters}
        return {"type": "knn_vector", "dimension": dimension, "method": method}

    def build_knn_search(self, request: KnnRequest, filter: Json | None) -> Json:
        if filter and self.version < (3,):
            # OpenSearch 2 applies a kNN filter to the nested passages, unless it requires a term of the
            # parent document. A range or phrase would then match nothing, and a negation everything.
            filter = {"bool": {"filter": [{"term": {"filters": DOCUMENT_TERM}}, filter]}}
        knn = {
            "vector": request.vector,
            "k": request.num_candidates,
            **({"filter": filter} if filter else {}),
        }
        return {
            "query": {
                "nested": {"path": "passages", "score_mode": "max", "query": {"knn": {VECTOR_FIELD: knn}}}
            }
        }

    def build_vector_settings(self) -> Json:
        # Derived source would put the vectors back into every document that is fetched.
        return {"knn": True, **({"knn.derived_source.enabled": False} if self.version >= (3,) else {})}


#: It has no `GET /`, so it is sent the requests that every supported version accepts.
AMAZON_SERVERLESS = OpenSearchDialect(
    OpenSearchDialect.min_version, serverless=True, supports_refresh=False, is_version_exact=False
)
#: The first OpenSearch release on each Lucene version, newest first.
_OPENSEARCH_BY_LUCENE = {(10,): (3, 0), (9, 12, 1): (2, 19)}


def detect_dialect(cluster_info: Any, address: str) -> Dialect:
    """Return the engine that sent `cluster_info` in response to `GET /`.

    Raises:
        BackendError: The server at `address` is neither engine, or its version is not supported.
    """
    version = cluster_info.get("version") if isinstance(cluster_info, dict) else None
    if not isinstance(version, dict) or "number" not in version:
        raise BackendError(f"{address} is not Elasticsearch or OpenSearch; their usual port is 9200.")
    is_opensearch = version.get("distribution") == "opensearch" or "OpenSearch" in str(
        cluster_info.get("tagline")
    )
    version_number = _parse_version(version["number"])
    if is_opensearch and version_number == (7, 10, 2):
        return _identify_compatibility_mode(str(version.get("lucene_version")), address)
    engine_class = OpenSearchDialect if is_opensearch else ElasticsearchDialect
    dialect = engine_class(version_number, serverless=version.get("build_flavor") == "serverless")
    if version_number < dialect.min_version and not dialect.serverless:
        major, minor = dialect.min_version
        raise BackendError(f"{address} runs {dialect}; upgrade it to {major}.{minor} or later.")
    return dialect


def _identify_compatibility_mode(lucene_version: str, address: str) -> Dialect:
    """In compatibility mode OpenSearch reports itself as 7.10.2, but still reports its Lucene version."""
    for min_lucene_version, version in _OPENSEARCH_BY_LUCENE.items():
        if _parse_version(lucene_version) >= min_lucene_version:
            return OpenSearchDialect(version, is_version_exact=False)
    raise BackendError(f"{address} runs OpenSearch on Lucene {lucene_version}; upgrade it to 2.19 or later.")


def _parse_version(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:3]))


def convert_score_to_inner_product(score: float) -> float:
    """Invert the transform by which both engines map an inner product to a positive `score`."""
    return score - 1 if score >= 1 else 1 - 1 / score
