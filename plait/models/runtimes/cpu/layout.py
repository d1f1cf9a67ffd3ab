"""The file names and array keys of a model that `export_cpu_model` writes and `CpuTransformer` reads.

A change to any of them needs a new layout version in `storage/model_cache.py`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from plait.models.architectures.spec import TransformerSpec

TOKEN_EMBEDDINGS_FILE = "words.npy"
#: In the directory of a precision, beside one ONNX graph for each linear layer.
ARRAYS_FILE = "arrays.npz"

# A linear layer is stored under "<layer index>.<name>".
#: Queries, keys and values; or keys and values only, in a layer that has a `CLS_QUERY_PROJECTION`.
QKV_PROJECTION = "project"
#: In the last layer of a model with "cls" pooling, which computes only each sequence's first token.
CLS_QUERY_PROJECTION = "first_query"
OUTPUT_PROJECTION = "attended"
UP_PROJECTION = "expand"
DOWN_PROJECTION = "contract"


def serialize_spec(spec: TransformerSpec) -> dict[str, Any]:
    """Return the entries of `ARRAYS_FILE` for the fields of `spec` that the weights do not imply."""
    return {
        "heads": spec.head_count,
        "width": spec.hidden_size,
        "epsilon": spec.norm_epsilon,
        "pooling": spec.pooling,
        "hides_second_segment": spec.masks_second_segment,
        "activations": np.array(spec.head_activations, str),
    }


def deserialize_spec(arrays: Mapping[str, np.ndarray]) -> TransformerSpec:
    """Return the spec of `ARRAYS_FILE`. A field of which the runtime supports one value is not stored."""
    return TransformerSpec(
        hidden_size=int(arrays["width"]),
        layer_count=len(arrays["norms"]) // 2,
        head_count=int(arrays["heads"]),
        max_positions=len(arrays["positions"]),
        norm_epsilon=float(arrays["epsilon"]),
        attention_bias="relative" if "distance_bias" in arrays else "none",
        pooling=str(arrays["pooling"]),
        head_activations=tuple(arrays["activations"].tolist()),
        masks_second_segment=bool(arrays["hides_second_segment"]),
    )
