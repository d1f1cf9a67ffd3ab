"""MPNet: BERT's computation with a relative attention bias that all layers share."""

from dataclasses import replace
from typing import Any

from plait.models.architectures.family import ModelFamily, extract_post_norm_backbone
from plait.models.architectures.weights import TransformerWeights, copy_to_numpy

_LAYER_PATHS = {
    "query_projection": "attention.attn.q",
    "key_projection": "attention.attn.k",
    "value_projection": "attention.attn.v",
    "output_projection": "attention.attn.o",
    "attention_norm": "attention.LayerNorm",
    "up_projection": "intermediate.dense",
    "down_projection": "output.dense",
    "feed_forward_norm": "output.LayerNorm",
}


def _extract_backbone(model: Any) -> TransformerWeights:
    import torch

    weights = extract_post_norm_backbone(model, model.encoder.layer, _LAYER_PATHS, model.config.hidden_act)
    max_positions = weights.spec.max_positions
    buckets = model.encoder.relative_position_bucket(torch.arange(1 - max_positions, max_positions))
    return replace(
        weights,
        spec=replace(weights.spec, attention_bias="relative"),
        relative_attention_bias=copy_to_numpy(model.encoder.relative_attention_bias(buckets)).T.copy(),
    )


MPNET = ModelFamily(_extract_backbone, (("classifier.dense", "Tanh"), ("classifier.out_proj", "Identity")))
