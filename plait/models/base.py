"""The base class of Plait's models."""

import os
from collections.abc import Sequence
from functools import cached_property
from itertools import batched

import numpy as np

from plait.errors import InputError
from plait.models.loading import load_or_convert_model, load_runtime, load_tokenizer
from plait.models.model_types import ModelType
from plait.models.runtimes.base import Runtime
from plait.models.runtimes.devices import select_device
from plait.models.runtimes.native_threads import register_fork_hooks
from plait.models.tokenization.tokenizer import TokenizedInput, Tokenizer

#: Defined here, so that importing it does not import ONNX Runtime.
DEFAULT_GENERATOR = "doc2query/msmarco-t5-base-v1"

register_fork_hooks()


class Model[R]:
    """A converted model. Its tokenizer and its runtime, of type `R`, are loaded on first use."""

    def __init__(
        self,
        model_type: ModelType[R],
        model: str | os.PathLike[str],
        revision: str | None,
        device: str | None,
    ) -> None:
        self.name = model_type.resolve_name(model)
        self.device = device
        self._model_type = model_type
        self._converted_model = load_or_convert_model(model_type, self.name, revision)
        self.manifest = self._converted_model.manifest
        self.revision = self.manifest.revision

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return load_tokenizer(self._model_type, self._converted_model)

    def _get_runtime(self) -> R:
        return load_runtime(self._model_type, self._converted_model, select_device(self.device))


class PooledModel(Model[Runtime]):
    """A model with one output vector for each input: an encoder or a cross-encoder."""

    @property
    def identity(self) -> str:
        """The model's name and revision."""
        return f"{self.name}@{self.revision}"

    def _run_inputs(self, inputs: Sequence[TokenizedInput]) -> np.ndarray:
        if not inputs:
            return np.empty((0, self.manifest.dimension), np.float32)
        return np.asarray(self._get_runtime().run(inputs))


def split_into_batches(texts: Sequence[str], batch_size: int = 2048) -> list[tuple[str, ...]]:
    """Split `texts` so that only one batch's tokens are in memory at a time. No texts give one empty batch.

    Raises:
        InputError: `texts` is a string.
    """
    if isinstance(texts, str):
        raise InputError(f"texts must be a list of texts, got the string {texts[:40]!r}.")
    return list(batched(texts, batch_size, strict=False)) or [()]
