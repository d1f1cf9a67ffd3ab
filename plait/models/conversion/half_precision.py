"""Converts a sentence-transformers model to half precision on a GPU, if that passes validation."""

from plait.errors import ModelError
from plait.models.conversion.validation import MIN_AGREEMENT, ParityValidator
from plait.models.runtimes.torch.encoder import SentenceTransformersRuntime
from plait.models.storage.manifest import ConvertedModel


def open_validated_runtime(
    runtime_class: type[SentenceTransformersRuntime],
    validator_class: type[ParityValidator],
    model: ConvertedModel,
    device: str,
) -> SentenceTransformersRuntime:
    """Load `model` on `device`: in float16 on a GPU if that passes validation, and otherwise in float32.

    Raises:
        ModelError: The model cannot be loaded, or `device` is not available.
    """
    runtime = _load_on_device(runtime_class, model, device)
    if device == "cpu" or convert_to_half_precision(runtime, validator_class(model, runtime)):
        return runtime
    return _load_on_device(runtime_class, model, device)


def convert_to_half_precision(runtime: SentenceTransformersRuntime, validator: ParityValidator) -> bool:
    """Round the weights of `runtime` to float16 in place, and return whether it passes validation."""
    runtime.model.half()
    return validator.measure_agreement(runtime) >= MIN_AGREEMENT


def _load_on_device(
    runtime_class: type[SentenceTransformersRuntime], model: ConvertedModel, device: str
) -> SentenceTransformersRuntime:
    runtime = runtime_class(model.name, model.manifest.revision)
    try:
        runtime.model.to(device)
    except (RuntimeError, AssertionError) as error:
        cause = str(error).splitlines()[0]
        raise ModelError(f"Cannot use device={device!r} ({cause}); set PLAIT_DEVICE=cpu.") from error
    return runtime
