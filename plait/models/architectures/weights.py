"""A transformer's weights as float32 NumPy arrays, so that a runtime needs no torch."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from plait.models.architectures.spec import TransformerSpec


class Affine(NamedTuple):
    """A linear layer, whose `weight` has shape (outputs, inputs), or a layer normalization."""

    weight: np.ndarray
    bias: np.ndarray


class LayerWeights(NamedTuple):
    query_projection: Affine
    key_projection: Affine
    value_projection: Affine
    output_projection: Affine
    attention_norm: Affine
    up_projection: Affine
    down_projection: Affine
    feed_forward_norm: Affine


@dataclass(frozen=True, kw_only=True)
class TransformerWeights:
    """The arrays of the model that `spec` describes."""

    spec: TransformerSpec
    token_embeddings: np.ndarray
    position_embeddings: np.ndarray
    type_embeddings: np.ndarray
    embedding_norm: Affine
    layers: tuple[LayerWeights, ...]
    #: Shape (head_count, 2 * max_positions - 1), by key position minus query position in ascending order.
    relative_attention_bias: np.ndarray | None = None
    #: One linear layer for each of `spec.head_activations`.
    head: tuple[Affine, ...] = ()


def copy_to_numpy(tensor: Any) -> np.ndarray:
    return tensor.detach().float().cpu().numpy()


def extract_affine(module: Any) -> Affine:
    """Return the weight and bias of a torch `Linear` or `LayerNorm`; a missing bias is zero."""
    weight = copy_to_numpy(module.weight)
    bias = np.zeros(len(weight), np.float32) if module.bias is None else copy_to_numpy(module.bias)
    return Affine(weight, bias)
