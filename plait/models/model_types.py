"""One description for each type of model: its naming, its conversion and its runtimes.

Converters and runtimes are imported on use, because torch, Numba and ONNX Runtime are slow to import.
"""

import os
from abc import ABC, abstractmethod
from typing import ClassVar

from plait.models.conversion.convert import ConversionJob
from plait.models.runtimes.base import Decoder, Runtime
from plait.models.runtimes.cpu.cpu_features import list_precisions
from plait.models.storage.manifest import ConvertedModel, Manifest
from plait.models.storage.model_cache import FAST_DIRECTORY, canonicalize_model_name


class ModelType[R](ABC):
    """A type of model whose runtimes implement the protocol `R`."""

    #: The prefix of its directories in the cache.
    name: ClassVar[str]
    #: The hub prefix that sentence-transformers assumes for a name without an owner.
    default_name_prefix: ClassVar[str] = ""
    allows_int7x7: ClassVar[bool] = False
    #: The fraction of the validation tolerance that int7x7 may use. It is only slightly faster than int8,
    #: so it must lose almost no accuracy.
    int7x7_error_ratio: ClassVar[float] = 0.5

    def resolve_name(self, model: str | os.PathLike[str]) -> str:
        """Return the full hub name of `model`, or the absolute path of its directory."""
        name = canonicalize_model_name(model)
        return name if "/" in name or os.path.isabs(name) else self.default_name_prefix + name

    def list_precisions(self) -> list[str]:
        """Return the precisions to try on this CPU, fastest first."""
        return list_precisions(self.allows_int7x7)

    @abstractmethod
    def convert_model(self, job: ConversionJob) -> Manifest:
        """Write the tokenizer and the fastest CPU path that passes validation."""

    @abstractmethod
    def open_cpu_runtime(self, model: ConvertedModel) -> R:
        """Open the fast CPU path that `convert_model` wrote."""

    @abstractmethod
    def open_torch_runtime(self, model: ConvertedModel, device: str) -> R:
        """Load the reference model on `device`."""


class _EncoderOnlyType(ModelType[Runtime]):
    """A BERT-like transformer, which has no decoder."""

    def open_cpu_runtime(self, model: ConvertedModel) -> Runtime:
        from plait.models.runtimes.cpu.runtime import CpuRuntime

        return CpuRuntime(model.directory / FAST_DIRECTORY, model.manifest.precision)


class _EncoderType(_EncoderOnlyType):
    name = "encoder"
    allows_int7x7 = True
    default_name_prefix = "sentence-transformers/"

    def convert_model(self, job: ConversionJob) -> Manifest:
        from plait.models.conversion.encoder import convert_encoder

        return convert_encoder(job)

    def open_torch_runtime(self, model: ConvertedModel, device: str) -> Runtime:
        from plait.models.conversion.half_precision import open_validated_runtime
        from plait.models.conversion.validation import EncoderValidator
        from plait.models.runtimes.torch.encoder import TorchEncoder

        return open_validated_runtime(TorchEncoder, EncoderValidator, model, device)


class _RerankerType(_EncoderOnlyType):
    name = "reranker"
    allows_int7x7 = True
    default_name_prefix = "cross-encoder/"
    int7x7_error_ratio = 0.003  # a cross-encoder's scores decide the final order

    def convert_model(self, job: ConversionJob) -> Manifest:
        from plait.models.conversion.encoder import convert_reranker

        return convert_reranker(job)

    def open_torch_runtime(self, model: ConvertedModel, device: str) -> Runtime:
        from plait.models.conversion.half_precision import open_validated_runtime
        from plait.models.conversion.validation import RerankerValidator
        from plait.models.runtimes.torch.encoder import TorchReranker

        return open_validated_runtime(TorchReranker, RerankerValidator, model, device)


class _ColbertType(_EncoderOnlyType):
    name = "colbert"

    def convert_model(self, job: ConversionJob) -> Manifest:
        from plait.models.conversion.colbert import convert_colbert

        return convert_colbert(job)

    def open_torch_runtime(self, model: ConvertedModel, device: str) -> Runtime:
        from plait.models.runtimes.torch.colbert import TorchColbert, load_colbert

        return TorchColbert(load_colbert(model.name, model.manifest.revision, device))


class _GeneratorType(ModelType[Decoder]):
    name = "generator"

    def convert_model(self, job: ConversionJob) -> Manifest:
        from plait.models.conversion.t5 import convert_t5

        return convert_t5(job)

    def open_cpu_runtime(self, model: ConvertedModel) -> Decoder:
        from plait.models.runtimes.onnx.t5 import CpuDecoder

        return CpuDecoder(model.directory)

    def open_torch_runtime(self, model: ConvertedModel, device: str) -> Decoder:
        from plait.models.runtimes.torch.t5 import TorchDecoder, load_t5

        return TorchDecoder(load_t5(model.name, model.manifest.revision, device))


ENCODER_TYPE: ModelType[Runtime] = _EncoderType()
RERANKER_TYPE: ModelType[Runtime] = _RerankerType()
COLBERT_TYPE: ModelType[Runtime] = _ColbertType()
GENERATOR_TYPE: ModelType[Decoder] = _GeneratorType()
