"""Converts a ColBERT checkpoint."""

import numpy as np
import orjson
from sentence_transformers import MultiVectorEncoder

from plait.models.architectures.extraction import extract_weights
from plait.models.architectures.spec import UnknownArchitectureError
from plait.models.architectures.weights import extract_affine
from plait.models.conversion.calibration_data import PASSAGES, QUERIES
from plait.models.conversion.convert import (
    ConversionJob,
    create_torch_manifest,
    save_tokenizer,
    select_precision,
)
from plait.models.conversion.cpu_export import export_cpu_model
from plait.models.runtimes.base import Runtime
from plait.models.runtimes.cpu.runtime import CpuRuntime
from plait.models.runtimes.cpu.support import require_cpu_support
from plait.models.runtimes.max_sim import compute_max_sim
from plait.models.runtimes.torch.colbert import TorchColbert, load_colbert
from plait.models.storage.manifest import Manifest
from plait.models.tokenization.colbert import COLBERT_SETTINGS_FILE, ColbertSettings, ColbertTokenizer
from plait.utils.vectors import l2_normalize


def convert_colbert(job: ConversionJob) -> Manifest:
    """Write a checkpoint's tokenizer, settings and fast CPU path, and return its manifest."""
    model = load_colbert(job.name, job.revision)
    save_tokenizer(job, model.tokenizer)
    settings = _extract_settings(model)
    (job.output_directory / COLBERT_SETTINGS_FILE).write_bytes(orjson.dumps(settings._asdict()))
    manifest = create_torch_manifest(job, settings.max_tokens, dimension=model[1].out_features)
    try:
        head = [(extract_affine(model[1].linear), "Identity")]
        weights = extract_weights(model[0].auto_model, "none", head, masks_second_segment=True)
        require_cpu_support(weights.spec)
    except UnknownArchitectureError:
        return manifest
    tokenizer = ColbertTokenizer(job.output_directory)
    query_inputs = [window for query in QUERIES for window in tokenizer.encode_query(query)]
    passage_inputs = [window for passage in PASSAGES for window in tokenizer.encode_document(passage)]
    # The other half of the inputs shows whether the calibration generalizes.
    calibration_samples = (query_inputs + passage_inputs)[::2]

    def compute_outputs(runtime: Runtime) -> tuple[np.ndarray, list[float]]:
        queries = list(map(l2_normalize, runtime.run(query_inputs)))
        passages = list(map(l2_normalize, runtime.run(passage_inputs)))
        scores = [compute_max_sim(query, passage) for query in queries for passage in passages]
        return np.concatenate(queries + passages), scores

    expected_vectors, expected_scores = compute_outputs(TorchColbert(model))

    def export_and_measure(precision: str) -> float:
        export_cpu_model(weights, precision, job.fast_directory, calibration_samples)
        vectors, scores = compute_outputs(CpuRuntime(job.fast_directory, precision))
        mean_cosine = (vectors * expected_vectors).sum(axis=1).mean()
        return float(np.min([mean_cosine, np.corrcoef(scores, expected_scores)[0, 1]]))

    return select_precision(job, manifest, export_and_measure)


def _extract_settings(model: MultiVectorEncoder) -> ColbertSettings:
    convert_to_ids, expansion = model.tokenizer.convert_tokens_to_ids, model[0].query_expansion
    return ColbertSettings(
        query_marker=convert_to_ids(model.prompts["query"].strip()),
        document_marker=convert_to_ids(model.prompts["document"].strip()),
        padding=convert_to_ids(expansion["token"] or model.tokenizer.mask_token),
        attends_to_padding=expansion["attend"],
        query_length=expansion["length"],
        document_length=model[0].document_length or model.max_seq_length,
        max_tokens=model.max_seq_length,
        skipped=convert_to_ids(model[2].skiplist_words),
    )
