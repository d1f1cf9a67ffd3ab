"""DistilBERT: BERT's computation under other module names, with no token types."""

from typing import Any

from plait.models.architectures.family import ModelFamily, extract_post_norm_backbone
from plait.models.architectures.weights import TransformerWeights

_LAYER_PATHS = {
    "query_projection": "attention.q_lin",
    "key_projection": "attention.k_lin",
    "value_projection": "attention.v_lin",
    "output_projection": "attention.out_lin",
    "attention_norm": "sa_layer_norm",
    "up_projection": "ffn.lin1",
    "down_projection": "ffn.lin2",
    "feed_forward_norm": "output_layer_norm",
}


def _extract_backbone(model: Any) -> TransformerWeights:
    return extract_post_norm_backbone(model, model.transformer.layer, _LAYER_PATHS, model.config.activation)


DISTILBERT = ModelFamily(_extract_backbone, (("pre_classifier", "Relu"), ("classifier", "Identity")))
