"""Extracts the spec and weights of a loaded model through the table of model families."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from plait.models.architectures.bert import BERT, ROBERTA
from plait.models.architectures.distilbert import DISTILBERT
from plait.models.architectures.family import ModelFamily
from plait.models.architectures.mpnet import MPNET
from plait.models.architectures.spec import UnknownArchitectureError
from plait.models.architectures.weights import Affine, TransformerWeights, extract_affine

#: By the `model_type` of a `transformers` configuration.
MODEL_FAMILIES: dict[str, ModelFamily] = {
    "bert": BERT,
    "roberta": ROBERTA,
    "xlm-roberta": ROBERTA,
    "distilbert": DISTILBERT,
    "mpnet": MPNET,
}


def extract_weights(
    model: Any, pooling: str, head: Sequence[tuple[Affine, str]], *, masks_second_segment: bool = False
) -> TransformerWeights:
    """Extract the spec and weights of a `transformers` model.

    Args:
        model: A base model, or a model that contains one.
        pooling: See `TransformerSpec.pooling`.
        head: The linear layers after pooling, each with its activation.
        masks_second_segment: See `TransformerSpec.masks_second_segment`.

    Raises:
        UnknownArchitectureError: The `model_type` is not in `MODEL_FAMILIES`.
    """
    backbone = _get_family(model).extract_backbone(model.base_model)
    spec = replace(
        backbone.spec,
        pooling=pooling,
        head_activations=tuple(activation for _, activation in head),
        masks_second_segment=masks_second_segment,
    )
    return replace(backbone, spec=spec, head=tuple(linear for linear, _ in head))


def extract_encoder_weights(model: Any) -> TransformerWeights:
    """Extract a `SentenceTransformer` that consists of a transformer, pooling, then any linear layers.

    Raises:
        UnknownArchitectureError: It has other modules, its pooling excludes the prompt, or its
            `model_type` is not in `MODEL_FAMILIES`.
    """
    module_types = [type(module).__name__ for module in model]
    while module_types[-1] == "Normalize":
        module_types.pop()
    if module_types[:2] != ["Transformer", "Pooling"] or set(module_types[2:]) - {"Dense"}:
        raise UnknownArchitectureError(f"modules={' + '.join(module_types)}")
    if not model[1].include_prompt:
        raise UnknownArchitectureError("include_prompt=False")
    head = [
        (extract_affine(dense.linear), type(dense.activation_function).__name__.capitalize())
        for dense in list(model)[2 : len(module_types)]
    ]
    if model.truncate_dim is not None:
        width = len(head[-1][0].bias) if head else model[0].auto_model.config.hidden_size
        # sentence-transformers truncates after its last module, so the norm is that of the full vector.
        if len(module_types) < len(model):
            head.append((_create_truncation(width, width), "Normalize"))
        head.append((_create_truncation(width, min(width, model.truncate_dim)), "Identity"))
    return extract_weights(model[0].auto_model, model[1].pooling_mode, head)


def extract_reranker_weights(model: Any) -> TransformerWeights:
    """Extract a `CrossEncoder`, whose classifier reads the first token.

    Raises:
        UnknownArchitectureError: The `model_type` is not in `MODEL_FAMILIES`.
    """
    classifier = model.model
    head = [
        (extract_affine(classifier.get_submodule(path)), activation)
        for path, activation in _get_family(classifier).classifier_layers
    ]
    return extract_weights(classifier, "cls", head)


def _get_family(model: Any) -> ModelFamily:
    model_type = model.config.model_type
    if model_type not in MODEL_FAMILIES:
        raise UnknownArchitectureError(f"model_type={model_type!r}")
    return MODEL_FAMILIES[model_type]


def _create_truncation(input_width: int, output_width: int) -> Affine:
    """Return the linear layer that keeps the first `output_width` components."""
    return Affine(np.eye(output_width, input_width, dtype=np.float32), np.zeros(output_width, np.float32))
