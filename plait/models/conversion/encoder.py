"""Converts a sentence-transformers encoder or cross-encoder."""

import logging
import re
from collections.abc import Callable
from dataclasses import replace

from sentence_transformers import CrossEncoder, SentenceTransformer

from plait.models.architectures.extraction import extract_encoder_weights, extract_reranker_weights
from plait.models.architectures.spec import UnknownArchitectureError
from plait.models.architectures.weights import TransformerWeights
from plait.models.conversion.convert import (
    ConversionJob,
    create_torch_manifest,
    save_tokenizer,
    select_precision,
)
from plait.models.conversion.cpu_export import export_cpu_model
from plait.models.conversion.validation import EncoderValidator, ParityValidator, RerankerValidator
from plait.models.runtimes.cpu.runtime import CpuRuntime
from plait.models.runtimes.cpu.support import require_cpu_support
from plait.models.runtimes.torch.encoder import SentenceTransformersRuntime, TorchEncoder, TorchReranker
from plait.models.storage.manifest import ConvertedModel, Manifest

#: Query and document prompts by name pattern, for models that state them only in their model cards.
_MODEL_CARD_PROMPTS = {
    r"e5[-_](small|base|large)(?!.*instruct)": ("query: ", "passage: "),
    r"bge-(small|base|large)-en": ("Represent this sentence for searching relevant passages: ", ""),
}
#: The upper bound of `max_tokens`, and its value for a model without a limit, such as a static embedding.
_MAX_TOKENS = 8192

_logger = logging.getLogger("plait")


def convert_encoder(job: ConversionJob) -> Manifest:
    """Write an encoder's tokenizer and fast CPU path, and return its manifest."""
    reference = TorchEncoder(job.name, job.revision)
    model = reference.model
    save_tokenizer(job, model.tokenizer)
    query_prompt, document_prompt = _get_prompts(model, job.name)
    has_unit_length = type(model[-1]).__name__ == "Normalize" and model.truncate_dim is None
    manifest = replace(
        create_torch_manifest(job, _get_max_tokens(model)),
        dimension=len(model.encode("a", show_progress_bar=False)),
        # For a model trained on the dot product, the length of a vector affects its score.
        normalized=model.similarity_fn_name != "dot" or has_unit_length,
        query_prompt=query_prompt,
        document_prompt=document_prompt,
    )
    return _export_fast_path(
        job, manifest, reference, extract_weights=extract_encoder_weights, validator_class=EncoderValidator
    )


def convert_reranker(job: ConversionJob) -> Manifest:
    """Write a cross-encoder's tokenizer and fast CPU path, and return its manifest."""
    reference = TorchReranker(job.name, job.revision)
    save_tokenizer(job, reference.model.tokenizer)
    manifest = create_torch_manifest(job, _get_max_tokens(reference.model))
    return _export_fast_path(
        job, manifest, reference, extract_weights=extract_reranker_weights, validator_class=RerankerValidator
    )


def _export_fast_path(
    job: ConversionJob,
    manifest: Manifest,
    reference: SentenceTransformersRuntime,
    *,
    extract_weights: Callable[[SentenceTransformer | CrossEncoder], TransformerWeights],
    validator_class: type[ParityValidator],
) -> Manifest:
    try:
        weights = extract_weights(reference.model)
        require_cpu_support(weights.spec)
    except UnknownArchitectureError as error:
        _logger.info("%s (%s) has no fast CPU path, so torch runs it.", job.name, error)
        return manifest
    manifest = replace(manifest, max_tokens=min(manifest.max_tokens, weights.spec.max_positions))
    validator = validator_class(ConvertedModel(job.name, job.output_directory, manifest), reference)

    def export_and_measure(precision: str) -> float:
        export_cpu_model(weights, precision, job.fast_directory, validator.calibration_samples)
        return validator.measure_agreement(CpuRuntime(job.fast_directory, precision))

    return select_precision(job, manifest, export_and_measure)


def _get_max_tokens(model: SentenceTransformer | CrossEncoder) -> int:
    return int(min(model.max_seq_length or _MAX_TOKENS, _MAX_TOKENS))


def _get_prompts(model: SentenceTransformer, name: str) -> tuple[str, str]:
    """Return the query prompt and the document prompt."""
    prompts = model.prompts
    default = prompts.get(model.default_prompt_name) or ""
    query_prompt = prompts.get("query") or default
    document_prompt = prompts.get("document") or prompts.get("passage") or prompts.get("corpus") or default
    if query_prompt or document_prompt:
        return query_prompt, document_prompt
    matches = (pair for pattern, pair in _MODEL_CARD_PROMPTS.items() if re.search(pattern, name.lower()))
    return next(matches, ("", ""))
