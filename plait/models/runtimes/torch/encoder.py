"""Runs encoders and cross-encoders through sentence-transformers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from sentence_transformers import CrossEncoder, SentenceTransformer

from plait.errors import ModelError
from plait.models.storage.hub import get_hub_revision, wrap_model_load
from plait.models.tokenization.tokenizer import TokenizedInput
from plait.utils.fork import ForkSafeLock
from plait.utils.fork_barrier import delay_fork

_CPU_BATCH_SIZE, _GPU_BATCH_SIZE = 8, 128


class SentenceTransformersRuntime(ABC):
    """A `Runtime` whose `model` is loaded on the CPU in float32."""

    _model_class: type

    def __init__(self, name: str, revision: str) -> None:
        with wrap_model_load(name):
            model = self._model_class(name, revision=get_hub_revision(name, revision), device="cpu")
        self.model = model.float().eval()
        # The model's tokenizer changes its own settings on every call.
        self._lock = ForkSafeLock()

    def run(self, inputs: Sequence[TokenizedInput]) -> list[np.ndarray]:
        batch_size = _CPU_BATCH_SIZE if self.model.device.type == "cpu" else _GPU_BATCH_SIZE
        with self._lock, delay_fork():
            outputs = self._call_model(inputs, batch_size=batch_size, show_progress_bar=False)
        return list(np.asarray(outputs, np.float32).reshape(len(inputs), -1))

    @abstractmethod
    def _call_model(self, inputs: Sequence[TokenizedInput], **options: Any) -> ArrayLike: ...


class TorchEncoder(SentenceTransformersRuntime):
    """Returns one vector for each text."""

    _model_class = SentenceTransformer

    def _call_model(self, inputs: Sequence[TokenizedInput], **options: Any) -> ArrayLike:
        vectors = []
        for (role, prompt), group in groupby(inputs, attrgetter("role", "prompt")):
            encode = self.model.encode_query if role == "query" else self.model.encode_document
            vectors.extend(encode([sequence.texts[0] for sequence in group], prompt=prompt, **options))
        return vectors


class TorchReranker(SentenceTransformersRuntime):
    """Returns one logit for each pair."""

    _model_class = CrossEncoder

    def __init__(self, name: str, revision: str) -> None:
        super().__init__(name, revision)
        has_trained_head = any(
            architecture.endswith(("ForSequenceClassification", "ForCausalLM"))
            for architecture in self.model.model.config.architectures or []
        )
        if not has_trained_head or self.model.num_labels != 1:
            raise ModelError(f"The model {name!r} is not a cross-encoder with one relevance score.")

    def _call_model(self, inputs: Sequence[TokenizedInput], **options: Any) -> ArrayLike:
        pairs = [sequence.texts for sequence in inputs]
        return self.model.predict(pairs, activation_fn=torch.nn.Identity(), **options)
