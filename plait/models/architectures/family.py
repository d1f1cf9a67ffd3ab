"""What a model family provides, and the extraction that the BERT-like families share."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from plait.models.architectures.spec import TransformerSpec
from plait.models.architectures.weights import LayerWeights, TransformerWeights, copy_to_numpy, extract_affine


class ModelFamily(NamedTuple):
    """Reads the `transformers` models of one architecture."""

    #: Takes the base model, and returns its spec and weights, with no pooling and no head.
    extract_backbone: Callable[[Any], TransformerWeights]
    #: The sequence classifier's linear layers over the first token, as (submodule path, activation).
    classifier_layers: tuple[tuple[str, str], ...]


def extract_post_norm_backbone(
    base_model: Any, layers: Iterable[Any], layer_paths: Mapping[str, str], activation: str
) -> TransformerWeights:
    """Extract a post-norm encoder with absolute position embeddings.

    Args:
        base_model: A `transformers` model with BERT's `embeddings` submodule.
        layers: Its transformer layers.
        layer_paths: For each field of `LayerWeights`, the submodule's path in a layer.
        activation: The name of the feed-forward activation.
    """
    embeddings = base_model.embeddings
    token_embeddings = copy_to_numpy(embeddings.word_embeddings.weight)
    # RoBERTa and MPNet number positions from `padding_idx + 1`.
    first_position = getattr(embeddings, "padding_idx", -1) + 1
    position_embeddings = copy_to_numpy(embeddings.position_embeddings.weight)[first_position:]
    if hasattr(embeddings, "token_type_embeddings"):
        type_embeddings = copy_to_numpy(embeddings.token_type_embeddings.weight)
    else:
        type_embeddings = np.zeros_like(token_embeddings[:1])
    layer_weights = tuple(
        LayerWeights(
            **{name: extract_affine(layer.get_submodule(path)) for name, path in layer_paths.items()}
        )
        for layer in layers
    )
    return TransformerWeights(
        spec=TransformerSpec(
            hidden_size=token_embeddings.shape[1],
            layer_count=len(layer_weights),
            head_count=base_model.config.num_attention_heads,
            max_positions=len(position_embeddings),
            norm_epsilon=embeddings.LayerNorm.eps,
            norm_placement="post",
            activation=activation,
            position_encoding="absolute",
        ),
        token_embeddings=token_embeddings,
        position_embeddings=position_embeddings,
        type_embeddings=type_embeddings,
        embedding_norm=extract_affine(embeddings.LayerNorm),
        layers=layer_weights,
    )
