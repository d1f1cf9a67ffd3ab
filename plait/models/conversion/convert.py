"""The steps that every conversion shares: saving the tokenizer, and selecting a precision."""

import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from plait.errors import ModelError
from plait.models.conversion.validation import get_min_agreement
from plait.models.storage.manifest import TORCH_PRECISION, Manifest
from plait.models.storage.model_cache import FAST_DIRECTORY
from plait.models.tokenization.tokenizer import TOKENIZER_FILE

_logger = logging.getLogger("plait")


@dataclass(frozen=True, kw_only=True)
class ConversionJob:
    """One revision of a model to convert."""

    name: str
    revision: str
    output_directory: Path
    #: The precisions to try, fastest first.
    precisions: Sequence[str]
    #: The fraction of the validation tolerance that int7x7 may use.
    int7x7_error_ratio: float

    @property
    def fast_directory(self) -> Path:
        return self.output_directory / FAST_DIRECTORY


def create_torch_manifest(job: ConversionJob, max_tokens: int, dimension: int = 1) -> Manifest:
    """Return the manifest of a model that has no fast CPU path."""
    return Manifest(job.revision, TORCH_PRECISION, agreement=1.0, max_tokens=max_tokens, dimension=dimension)


def save_tokenizer(job: ConversionJob, tokenizer: object) -> None:
    """Write the definition of a transformers or `tokenizers` tokenizer.

    Raises:
        ModelError: It is not a fast tokenizer.
    """
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if not hasattr(backend, "to_str"):
        raise ModelError(
            f"The model {job.name!r} has no fast tokenizer; use another model, or wrap it in a custom object."
        )
    # `backend.save` reports a full disk as a bare Exception.
    (job.output_directory / TOKENIZER_FILE).write_bytes(backend.to_str(pretty=True).encode())


def select_precision(
    job: ConversionJob, manifest: Manifest, export_and_measure: Callable[[str], float]
) -> Manifest:
    """Keep the files of the fastest precision that passes validation.

    Args:
        job: The conversion.
        manifest: The manifest without a fast path.
        export_and_measure: Writes `job.fast_directory` at the given precision, and returns its agreement
            with the reference model.

    Returns:
        `manifest` with the precision and its agreement, or unchanged if none passes.
    """
    for precision in job.precisions:
        job.fast_directory.mkdir()
        agreement = export_and_measure(precision)
        if agreement >= get_min_agreement(precision, job.int7x7_error_ratio):
            return replace(manifest, precision=precision, agreement=agreement)
        _logger.info(
            "%s failed validation in %s (agreement %.3f); using a more exact path.",
            job.name,
            precision,
            agreement,
        )
        shutil.rmtree(job.fast_directory)
    return manifest
