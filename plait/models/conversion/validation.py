"""Measures the agreement between a fast runtime and the reference model."""

from abc import ABC, abstractmethod

import numpy as np

from plait.models.conversion.calibration_data import PASSAGES, QUERIES
from plait.models.runtimes.base import Runtime
from plait.models.storage.manifest import ConvertedModel, Manifest
from plait.models.tokenization.tokenizer import TokenizedInput, Tokenizer
from plait.utils.vectors import l2_normalize

#: The minimum cosine with the reference's vectors, and the minimum correlation with its scores.
MIN_AGREEMENT = 0.99
_PASSAGES_PER_QUERY = 3


def get_min_agreement(precision: str, int7x7_error_ratio: float) -> float:
    """Return the agreement that `precision` must reach."""
    return 1 - int7x7_error_ratio * (1 - MIN_AGREEMENT) if precision == "int7x7" else MIN_AGREEMENT


class ParityValidator(ABC):
    """Compares runtimes with the outputs that `reference` gives for the calibration data at construction."""

    def __init__(self, model: ConvertedModel, reference: Runtime) -> None:
        tokenizer = Tokenizer(model.directory, model.manifest.max_tokens)
        self._input_groups = self._create_input_groups(tokenizer, model.manifest)
        #: Half of the inputs, to calibrate quantization. The other half shows whether it generalizes.
        self.calibration_samples = [sample for inputs in self._input_groups for sample in inputs[::2]]
        self._expected_vectors, self._expected_scores = self._compute_outputs(reference)

    def measure_agreement(self, runtime: Runtime) -> float:
        """Return the minimum of the cosines and the score correlation; NaN, which fails, on overflow."""
        vectors, scores = self._compute_outputs(runtime)
        cosines = (vectors * self._expected_vectors).sum(axis=1)
        return float(np.min([*cosines, np.corrcoef(scores, self._expected_scores)[0, 1]]))

    @abstractmethod
    def _create_input_groups(self, tokenizer: Tokenizer, manifest: Manifest) -> list[list[TokenizedInput]]:
        """Return the calibration data as inputs, in one list for each call of the runtime."""

    @abstractmethod
    def _compute_outputs(self, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
        """Return the unit vectors of the inputs, if the model has any, and the query-passage scores."""


class EncoderValidator(ParityValidator):
    """Compares the vectors of queries and passages, and their dot products."""

    def _create_input_groups(self, tokenizer: Tokenizer, manifest: Manifest) -> list[list[TokenizedInput]]:
        return [
            tokenizer.encode_texts(QUERIES, manifest.query_prompt, "query"),
            tokenizer.encode_texts(PASSAGES, manifest.document_prompt, "document"),
        ]

    def _compute_outputs(self, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
        queries, passages = (l2_normalize(np.stack(runtime.run(inputs))) for inputs in self._input_groups)
        return np.concatenate([queries, passages]), (queries @ passages.T).ravel()


class RerankerValidator(ParityValidator):
    """Compares the logits of each query with its answer and with other passages."""

    def _create_input_groups(self, tokenizer: Tokenizer, manifest: Manifest) -> list[list[TokenizedInput]]:
        pairs = []
        for index, query in enumerate(QUERIES):
            pairs += tokenizer.encode_pairs(query, PASSAGES[index : index + _PASSAGES_PER_QUERY])
        return [pairs]

    def _compute_outputs(self, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
        [pairs] = self._input_groups
        return np.empty((0, 1)), np.stack(runtime.run(pairs)).ravel()
