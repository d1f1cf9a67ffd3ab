"""Converts a T5 query generator to ONNX graphs."""

from collections.abc import Sequence
from itertools import batched

import numpy as np
import torch
from transformers import AutoTokenizer, PreTrainedModel

from plait.models.conversion.calibration_data import PASSAGES, QUERIES
from plait.models.conversion.convert import (
    ConversionJob,
    create_torch_manifest,
    save_tokenizer,
    select_precision,
)
from plait.models.conversion.t5_export import ACTIVATIONS, export_t5_graphs
from plait.models.runtimes.base import Decoder
from plait.models.runtimes.onnx.t5 import MAX_PASSAGES_PER_STEP, CpuDecoder
from plait.models.runtimes.sampling import START_TOKEN_ID, compute_probabilities
from plait.models.runtimes.torch.t5 import TorchDecoder, load_t5
from plait.models.storage.hub import get_hub_revision, wrap_model_load
from plait.models.storage.manifest import Manifest
from plait.models.tokenization.tokenizer import Tokenizer

#: T5 has no hard limit, but it was trained on inputs of this length.
_MAX_TOKENS = 512

#: The token ids of a passage, and of the query that is fed to the decoder (teacher forcing).
type _Sample = tuple[list[int], list[int]]


def convert_t5(job: ConversionJob) -> Manifest:
    """Write a T5's tokenizer and its fastest graphs that pass validation, and return its manifest."""
    model = load_t5(job.name, job.revision)
    with wrap_model_load(job.name):
        hub_revision = get_hub_revision(job.name, job.revision)
        reference_tokenizer = AutoTokenizer.from_pretrained(job.name, revision=hub_revision)
    save_tokenizer(job, reference_tokenizer)
    max_tokens = min(reference_tokenizer.model_max_length, _MAX_TOKENS)
    manifest = create_torch_manifest(job, max_tokens)
    if model.config.dense_act_fn not in ACTIVATIONS:
        return manifest
    tokenizer = Tokenizer(job.output_directory, max_tokens)
    passages = [passage.ids for passage in tokenizer.encode_texts(PASSAGES)]
    samples = list(zip(passages, tokenizer.tokenize_to_ids([*QUERIES, " ".join(QUERIES[:3])]), strict=True))
    expected = _compute_token_probabilities(TorchDecoder(model), samples, model.config.vocab_size)
    # The other half of the samples shows whether the calibration generalizes.
    input_abs_max = _measure_input_abs_max(model, samples[::2])

    def export_and_measure(precision: str) -> float:
        export_t5_graphs(model, precision, job.output_directory, max_tokens, input_abs_max)
        decoder = CpuDecoder(job.output_directory)
        actual = _compute_token_probabilities(decoder, samples, model.config.vocab_size)
        return float(np.corrcoef(actual.ravel(), expected.ravel())[0, 1])

    return select_precision(job, manifest, export_and_measure)


def _compute_token_probabilities(
    decoder: Decoder, samples: Sequence[_Sample], vocabulary_size: int
) -> np.ndarray:
    """Return every token's sampling probability, with a row for each position of each sample's query."""
    step_probabilities = []
    for batch in batched(samples, MAX_PASSAGES_PER_STEP, strict=False):
        passages, queries = zip(*batch, strict=True)
        decode_step = decoder.start(passages)
        pending_ids = [[START_TOKEN_ID, *query] for query in queries]
        while kept_rows := [index for index, ids in enumerate(pending_ids) if ids]:
            pending_ids = [pending_ids[index] for index in kept_rows]
            token_ids = [ids.pop(0) for ids in pending_ids]
            logits, candidate_ids = decode_step(np.array(kept_rows), np.array(token_ids))
            probabilities = np.zeros((len(kept_rows), vocabulary_size), np.float32)
            np.put_along_axis(probabilities, candidate_ids, compute_probabilities(logits), axis=1)
            step_probabilities.append(probabilities)
    return np.concatenate(step_probabilities)


def _measure_input_abs_max(
    model: PreTrainedModel, samples: Sequence[_Sample]
) -> dict[torch.nn.Linear, np.ndarray]:
    """Return, for each linear layer, the largest absolute value of each input channel."""
    abs_max: dict[torch.nn.Linear, np.ndarray] = {}

    def record_inputs(layer: torch.nn.Linear, inputs: tuple[torch.Tensor, ...]) -> None:
        abs_max[layer] = np.maximum(abs_max.get(layer, 0), inputs[0].abs().amax(dim=(0, 1)).numpy())

    layers = [layer for layer in model.modules() if isinstance(layer, torch.nn.Linear)]
    hooks = [layer.register_forward_pre_hook(record_inputs) for layer in layers]
    for passage, query in samples:
        model(input_ids=torch.tensor([passage]), decoder_input_ids=torch.tensor([[START_TOKEN_ID, *query]]))
    for hook in hooks:
        hook.remove()
    return abs_max
