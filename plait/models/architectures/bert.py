"""BERT, and RoBERTa and XLM-RoBERTa, which have BERT's layers and another classifier."""

from typing import Any

from plait.models.architectures.family import ModelFamily, extract_post_norm_backbone
from plait.models.architectures.weights import TransformerWeights

_LAYER_PATHS = {
    "query_projection": "attention.self.query",
    "key_projection": "attention.self.key",
    "value_projection": "attention.self.value",
    "output_projection": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "up_projection": "intermediate.dense",
    "down_projection": "output.dense",
    "feed_forward_norm": "output.LayerNorm",
}


def _extract_backbone(model: Any) -> TransformerWeights:
    return extract_post_norm_backbone(model, model.encoder.layer, _LAYER_PATHS, model.config.hidden_act)


BERT = ModelFamily(_extract_backbone, (("bert.pooler.dense", "Tanh"), ("classifier", "Identity")))
ROBERTA = ModelFamily(_extract_backbone, (("classifier.dense", "Tanh"), ("classifier.out_proj", "Identity")))
